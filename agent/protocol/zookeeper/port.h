// What the connections of one ZooKeeper port have in common.
#pragma once

#include <algorithm>

#include "agent/core/support/types.h"

namespace muster::protocol::zookeeper {

inline constexpr std::chrono::milliseconds kMinTimeout = std::chrono::seconds(4);

/// How long requests have waited for their answers.
struct Latencies {
  void add(core::Duration latency) {
    least = count == 0 ? latency : std::min(least, latency);
    most = std::max(most, latency);
    total += latency;
    ++count;
  }

  core::Duration least{};
  core::Duration most{};
  core::Duration total{};
  std::size_t count = 0;
};

struct Port {
  std::uint16_t number = 0;
  core::Instant opened_at;
  std::size_t received = 0;  ///< In frames, as is `sent`.
  std::size_t sent = 0;
  Latencies latencies;
  std::size_t unread_event_bytes = 0;  ///< In events that wait behind a client's other output.
  core::Instant next_warning_at;
};

}  // namespace muster::protocol::zookeeper
