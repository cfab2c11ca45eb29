// What the core is given when it starts.
#pragma once

#include <functional>
#include <string>

#include "agent/core/support/types.h"

namespace muster::core {

struct Settings {
  /// Each run of the process has a new id. The live agent with the lowest id leads, so older agents should be lower.
  AgentId agent{};
  std::string host;
  /// Agents with the same number run on one boot of one machine, and so read the same clock. 0 means unknown.
  std::int64_t boot = 0;
  std::int64_t uid = 0;
  std::int64_t pid = 0;
  std::string namespace_name = "default";
  std::string database;  ///< It describes the database for people, and has no secret in it.
  Duration event_retention = 2h;

  std::size_t max_keys = 2'000'000;
  std::size_t max_bytes = 1024 * kMiB;
  std::size_t max_log_bytes = 4096 * kMiB;  ///< The space that the namespace's log may take in the database.
  std::size_t memory_bytes = 4096 * kMiB;   ///< What the process may really use.
  std::size_t max_connections = 16'384;
  std::size_t max_watches = 16'384;   ///< For each client.
  std::size_t max_requests = 16'384;  ///< In flight, for each client.

  std::string zookeeper_root = "/zk";
  std::chrono::milliseconds zookeeper_max_timeout = 40s;
  Duration zookeeper_container_delay = 60s;  ///< How long a container must have been empty before it goes.

  // These trade memory against round trips, and change no result.
  std::size_t batch_bytes = 2 * kMiB;
  std::size_t recent_event_bytes = 4 * kMiB;
  std::size_t output_window_bytes = 64 * kKiB;

  /// The memory for the namespace's records. A reload holds them twice, and the rest of the memory is for buffers.
  std::size_t capacity_bytes() const { return memory_bytes / 8 * 3; }
  /// The memory for each kind of buffer that clients can fill: unfinished messages, unread replies, and listings.
  /// Requests in flight have twice as much.
  std::size_t buffer_bytes() const { return std::min(memory_bytes / 32, 128 * kMiB); }
};

/// All that the core takes from the outside world, other than the time, requests and the store's answers.
struct Environment {
  std::function<std::uint64_t()> random;  ///< It must be unpredictable, since secrets are made from it.
  std::function<void(const std::string&)> warn;

  template <class Id>
  Id make_id() const {
    return static_cast<Id>(std::max<std::uint64_t>(random() >> 1U, 1));
  }
};

}  // namespace muster::core
