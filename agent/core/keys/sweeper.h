// Deletes the keys whose TTL has passed.
#pragma once

#include "agent/core/keys/expiry_table.h"
#include "agent/core/sync/agent_monitor.h"

namespace muster::core {

/// Each agent sweeps the keys that are counted on its own clock, since it knows exactly when they are due. The leader
/// sweeps all others a little later, in case their agent has gone.
class Sweeper : private Common {
 public:
  Sweeper(const Common& common, const ExpiryTable& table, const AgentMonitor& monitor);

  /// Begins no more sweeps, so that the agent can finish.
  void stop() { rest_until_ = kNever; }

 private:
  Instant sweep_at(AgentId agent, const ExpiryTable::Clock& clock, std::int64_t due_ms) const;
  void schedule(AgentId agent, const ExpiryTable::Clock& clock);
  void schedule_all();
  void sweep();
  std::vector<Record> due_keys() const;
  void plan(Draft& draft) const;

  const ExpiryTable& table_;
  const AgentMonitor& monitor_;
  Timer timer_;
  /// It stays in the past during a sweep, so that no other is scheduled.
  Instant next_sweep_ = kNever;
  Instant rest_until_;
  Subscriptions subscriptions_;
};

}  // namespace muster::core
