#include "agent/core/sync/agent_monitor.h"

#include <algorithm>

namespace muster::core {
namespace {

/// A heartbeat that is this much later than its interval still counts in full.
constexpr Duration kOnTimeSlack = 250ms;
/// After a longer gap between this agent's own heartbeats, every measurement starts again.
constexpr Duration kBrokenService = 3s;
/// The leader is given up after this long, which is more than the longest heartbeat interval.
constexpr Duration kLeaderSilence = 1500ms;
/// No row has this count, so the next one that is seen starts a new measurement.
constexpr std::int64_t kUnseen = -1;

}  // namespace

AgentMonitor::AgentMonitor(const Common& common, const Connector& connector)
    : Common(common),
      subscriptions_{connector.disconnected.subscribe([this] { forget_all(); }),
                     replica_.committed.subscribe(std::bind_front(&AgentMonitor::sessions_moved, this)),
                     replica_.reloaded.subscribe([this] { observations_.clear(); })} {}

void AgentMonitor::observe(const std::vector<AgentRow>& rows, AgentId only, Duration interval) {
  const Duration gap = timers_.now() - last_observed_.value_or(timers_.now());
  last_observed_ = timers_.now();
  if (gap > kBrokenService) forget_all();
  service_time_ += std::min(gap, interval + kOnTimeSlack);
  update_counts(rows, only);
  choose_leader();
  observed.emit();
}

/// This agent was out of service, and the others may have been too, so their silence until now means nothing.
void AgentMonitor::forget_all() {
  observations_.clear();
  leader_ = {};
}

void AgentMonitor::update_counts(const std::vector<AgentRow>& rows, AgentId only) {
  // An agent with no row has count 0.
  absl::btree_map<AgentId, std::int64_t> counts;
  if (only != AgentId{}) {
    counts[only] = 0;
  } else {
    for (const auto& [agent, sessions] : session_table_.by_agent()) counts[agent] = 0;
  }
  for (const AgentRow& row : rows) counts[row.agent] = row.heartbeat_count;
  counts.erase(settings_.agent);

  absl::erase_if(observations_, [&](const auto& entry) { return !counts.contains(entry.first); });
  for (const auto& [agent, count] : counts) {
    Observation& known = observations_.try_emplace(agent, Observation{kUnseen}).first->second;
    const bool changed = known.heartbeat_count != count;
    if (changed || known.restart)
      known = {count, service_time_, changed && known.heartbeat_count != kUnseen && count != 0};
  }
  for (const AgentRow& row : rows) {
    if (row.agent == settings_.agent) continue;
    observations_.at(row.agent).serving = row.applied != kNotServing;
    adopt_silence(row, observations_.at(row.agent));
  }
}

/// A recorded silence counts unless it may have begun before one of the agent's sessions came to it.
void AgentMonitor::adopt_silence(const AgentRow& row, Observation& observation) const {
  const Duration recorded = std::chrono::milliseconds(row.silence.duration_ms);
  const auto sessions = session_table_.by_agent().find(row.agent);
  if (recorded <= silence(observation) || sessions == session_table_.by_agent().end()) return;
  const auto is_covered = [&](SessionId session) {
    return replica_.records().find(Kind::kSession, session_key(session)).revision() <= row.silence.as_of;
  };
  if (std::ranges::all_of(sessions->second, is_covered)) observation.since = service_time_ - recorded;
}

std::vector<Heartbeat::SilentAgent> AgentMonitor::silences_to_record() const {
  std::vector<Heartbeat::SilentAgent> silent;
  for (const auto& [agent, observation] : observations_) {
    if (!is_leader() || silence(observation) < kLeaderSilence || !session_table_.by_agent().contains(agent)) continue;
    silent.push_back({agent, observation.heartbeat_count, {to_ms(silence(observation)), replica_.revision()}});
  }
  return silent;
}

void AgentMonitor::choose_leader() {
  const auto lowest_alive = std::ranges::find_if(observations_, [&](const auto& entry) {
    const auto& [agent, seen] = entry;
    return seen.serving && (seen.moved || agent == leader_) && silence(seen) < kLeaderSilence;
  });
  leader_ =
      lowest_alive != observations_.end() && lowest_alive->first < settings_.agent ? lowest_alive->first : AgentId{};
}

/// A session that has just moved can still hold a lease from its last agent. So its new agent's silence is measured
/// again, from the next heartbeat.
void AgentMonitor::sessions_moved(std::span<const Event> transaction) {
  for (const Event& event : transaction) {
    const SessionDetail* detail =
        event.record.kind() == Kind::kSession ? session_table_.find(event.record.owner()) : nullptr;
    if (detail == nullptr || detail->evicted) continue;
    if (const auto known = observations_.find(detail->agent); known != observations_.end()) {
      known->second.restart = true;
      known->second.since = service_time_;
    }
  }
}

}  // namespace muster::core
