// Stores how far the clocks of keys' TTLs have come, so that an agent which starts later need not count from zero.
#pragma once

#include "agent/core/keys/expiry_table.h"
#include "agent/core/sync/agent_monitor.h"

namespace muster::core {

/// While any key has a TTL, the leader writes the marker twice a minute, and when an agent has joined. That is one
/// small record however many keys there are.
class ClockRecorder : private Common {
 public:
  ClockRecorder(const Common& common, const ExpiryTable& table, const AgentMonitor& monitor);

  /// Writes the marker now. An agent that is stopping calls this, since it may be the last.
  void record();

 private:
  void record_if_due();

  const ExpiryTable& table_;
  const AgentMonitor& monitor_;
  Instant recorded_at_;
  bool was_leader_ = false;
  std::ptrdiff_t peers_ = 0;
  Subscription subscription_;
};

}  // namespace muster::core
