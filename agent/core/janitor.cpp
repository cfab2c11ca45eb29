#include "agent/core/janitor.h"

#include <algorithm>

namespace muster::core {
namespace {

/// A heartbeat this much later than its interval still counts in full.
constexpr Duration kOnTimeSlack = 250ms;
/// A longer gap between this agent's own heartbeats starts every count again.
constexpr Duration kBrokenService = 3s;
/// More than the longest heartbeat interval.
constexpr Duration kSeniorSilence = 1500ms;
/// How long the row of a dead agent with no sessions stays, for operators to see.
constexpr Duration kForgetAfter = 60s;
constexpr Duration kTidyInterval = 1s;
constexpr Duration kIdleTidyInterval = 30s;
constexpr Duration kTidyRetry = 5s;
/// A count that no row has.
constexpr std::int64_t kUnseen = -1;

}  // namespace

void Janitor::heard(const HeartbeatResult& result, AgentId only, Duration interval) {
  advance_clocks(result.log.now_ms, interval);
  recount(result.agents, only);
  choose_senior();
  const auto has_expired = [&](const auto& entry) { return !expired_sessions(entry.first).empty(); };
  if (!reaping_ && std::ranges::any_of(counts_, has_expired)) {
    reaping_ = true;
    pipeline_.submit([this](Draft& draft) { reap(draft); }, [this] { reaping_ = false; });
  }
}

void Janitor::interrupted() {
  counts_.clear();
  senior_ = {};
}

void Janitor::advance_clocks(std::int64_t database_ms, Duration interval) {
  const Duration gap = context_.now - last_heard_.value_or(context_.now);
  last_heard_ = context_.now;
  if (gap > kBrokenService) interrupted();
  service_ += std::min(gap, interval + kOnTimeSlack);

  // The extra hundredth lets it catch up with a clock that is merely a little fast.
  const std::int64_t allowed_ms = to_ms(gap + gap / 100) + 1;
  steady_database_ms_ = std::min(database_ms, steady_database_ms_.value_or(database_ms) + allowed_ms);
}

void Janitor::recount(const std::vector<AgentRow>& rows, AgentId only) {
  // An agent with no row has count 0.
  absl::btree_map<AgentId, std::int64_t> beats;
  if (only != AgentId{}) {
    beats[only] = 0;
  } else {
    for (const auto& [agent, sessions] : sessions_.by_agent()) beats[agent] = 0;
  }
  for (const AgentRow& row : rows) beats[row.agent] = row.heartbeat_count;
  beats.erase(context_.settings.agent);

  absl::btree_map<AgentId, Count> counts;
  for (const auto& [agent, beat] : beats) {
    const auto known = counts_.find(agent);
    if (known != counts_.end() && known->second.beat == beat) {
      counts[agent] = known->second;
    } else {
      counts[agent] = {beat, service_, known != counts_.end() && known->second.beat != kUnseen && beat != 0};
    }
  }
  counts_ = std::move(counts);
}

void Janitor::choose_senior() {
  const auto senior = std::ranges::find_if(counts_, [&](const auto& entry) {
    return (entry.second.moved || entry.first == senior_) && silence(entry.second) < kSeniorSilence;
  });
  senior_ = senior != counts_.end() && senior->first < context_.settings.agent ? senior->first : AgentId{};
}

std::vector<SessionId> Janitor::expired_sessions(AgentId agent) const {
  std::vector<SessionId> expired;
  const Duration silent = silence(counts_.at(agent));
  const auto sessions = sessions_.by_agent().find(agent);
  if (silent < base::kMinSessionTimeout || sessions == sessions_.by_agent().end()) return expired;
  for (const SessionId session : sessions->second) {
    if (silent >= sessions_.find(session)->timeout) expired.push_back(session);
  }
  return expired;
}

void Janitor::reap(Draft& draft) {
  for (const auto& [agent, count] : counts_) {
    const std::vector<SessionId> expired = expired_sessions(agent);
    if (!expired.empty()) draft.expect_heartbeat({agent, count.beat});
    for (const SessionId session : expired) {
      const std::optional<SessionDetail> detail = sessions_.read(draft, session);
      if (detail && detail->agent == agent) end_session(draft, session, context_.self);
    }
  }
}

void Janitor::applied(const Event& event, const Record& /*previous*/) {
  // A session that has just moved can still hold a lease from its last agent, so its new agent's count starts again,
  // from the next heartbeat.
  if (event.record.kind() != Kind::kSession) return;
  const SessionDetail* detail = sessions_.find(event.record.owner());
  if (detail == nullptr || detail->evicted) return;
  if (const auto count = counts_.find(detail->agent); count != counts_.end()) {
    count->second.beat = kUnseen;
    count->second.since = service_;
  }
}

Instant Janitor::tidy_due() const {
  if (senior_ != AgentId{} || !steady_database_ms_) return kNever;
  if (tidy_more_) return tidy_earliest_;
  const bool written = tidied_revision_ != context_.replica.revision();
  const Duration idle = std::clamp(context_.settings.event_retention / 4, kTidyInterval, kIdleTidyInterval);
  return std::max(tidy_earliest_, tidy_began_ + (written ? kTidyInterval : idle));
}

Compact Janitor::begin_tidy() {
  tidy_began_ = context_.now;
  // Stands only if the call fails.
  tidy_earliest_ = context_.now + kTidyRetry;
  tidied_revision_ = context_.replica.revision();
  Compact tidy{.cutoff_ms = *steady_database_ms_ - to_ms(context_.settings.event_retention)};
  for (const auto& [agent, count] : counts_) {
    if (silence(count) >= kForgetAfter && !sessions_.by_agent().contains(agent)) {
      tidy.forget.push_back({agent, count.beat});
    }
  }
  return tidy;
}

void Janitor::tidied(bool more) {
  tidy_more_ = more;
  // With a backlog it takes two thirds of the connection's time, and clients' writes slow until it has caught up.
  tidy_earliest_ = context_.now + (context_.now - tidy_began_) / 2;
}

}  // namespace muster::core
