// How often the agent must send a heartbeat.
#pragma once

#include <absl/container/btree_set.h>

#include "agent/core/support/types.h"

namespace muster::core {

/// The interval is a second, or a sixth of the shortest timeout among the agent's sessions if that is less.
class HeartbeatInterval {
 public:
  Duration get() const { return timeouts_.empty() ? 1s : std::min<Duration>(1s, *timeouts_.begin() / 6); }
  void add(Duration timeout) { timeouts_.insert(timeout); }
  void remove(Duration timeout) { timeouts_.erase(timeouts_.find(timeout)); }

 private:
  absl::btree_multiset<Duration> timeouts_;
};

}  // namespace muster::core
