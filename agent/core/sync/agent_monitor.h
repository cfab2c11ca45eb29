// Watches the other agents' heartbeats, to learn how long each has been silent and which one leads.
#pragma once

#include <absl/container/btree_map.h>

#include <optional>

#include "agent/core/commit/common.h"
#include "agent/core/sync/connector.h"

namespace muster::core {

/// An agent that serves nobody reports this as the revision that it has applied, so that nobody waits for it.
inline constexpr Revision kNotServing = INT64_MAX;

/// The leader is the live agent with the lowest id. It reads every agent's row, reaps and compacts. The others read
/// only the leader's row, so idle load grows linearly with the fleet, and they take over when that row stands still.
/// Several leaders at once waste work, but harm nothing.
///
/// Silence is measured on a service clock, which runs only while this agent's own heartbeats commit on time. So an
/// outage of the database makes nobody look dead. The leader records long silences in the store, where every agent sees
/// them and counts on, so no time is lost when the leader changes.
class AgentMonitor : private Common {
 public:
  struct Observation {
    std::int64_t heartbeat_count = 0;
    Duration since{};      ///< When this count was first seen, on the service clock.
    bool moved = false;    ///< Whether the count has been seen to change, which shows that the agent was alive.
    bool serving = true;   ///< It is not while it loads its first replica, nor once it is stopping.
    bool restart = false;  ///< Whether the next look starts the measurement again, even if the count is the same.
  };

  AgentMonitor(const Common& common, const Connector& connector);

  bool is_leader() const { return leader_ == AgentId{}; }
  /// The other agent that is trusted to lead, or none if this one does.
  AgentId other_leader() const { return leader_; }
  const absl::btree_map<AgentId, Observation>& observations() const { return observations_; }
  Duration silence(const Observation& observation) const { return service_time_ - observation.since; }

  /// The silences that this agent should record with its next heartbeat.
  std::vector<Heartbeat::SilentAgent> silences_to_record() const;
  /// Takes the rows from a heartbeat that asked for the row of `only`, and that was due `interval` after the last.
  void observe(const std::vector<AgentRow>& rows, AgentId only, Duration interval);

  Signal<> observed;

 private:
  void forget_all();
  void update_counts(const std::vector<AgentRow>& rows, AgentId only);
  void adopt_silence(const AgentRow& row, Observation& observation) const;
  void choose_leader();
  void sessions_moved(std::span<const Event> transaction);

  Duration service_time_{};
  std::optional<Instant> last_observed_;
  absl::btree_map<AgentId, Observation> observations_;
  AgentId leader_{};
  Subscriptions subscriptions_;
};

}  // namespace muster::core
