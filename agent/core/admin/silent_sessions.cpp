#include "agent/core/admin/silent_sessions.h"

#include <algorithm>

namespace muster::core {
namespace {

constexpr Duration kUpdateInterval = 250ms;
/// A roster that is younger than this serves again, so a client that polls adds few heartbeats.
constexpr Duration kFreshRoster = 500ms;

std::string marker_key(SessionId session) { return std::string(kSilentPrefix) + session_key(session); }
SessionId session_of(const Record& marker) { return SessionId{from_hex(marker.key().substr(kSilentPrefix.size()))}; }
AgentId agent_of(const Record& marker) { return AgentId{marker_number(marker, "agent")}; }

/// libmuster pings every T/12, and ZooKeeper's clients every T/3.
Duration silent_after(const Session& session) { return session.detail.timeout / (session.detail.zookeeper ? 2 : 4); }

}  // namespace

SilentSessions::SilentSessions(const Common& common, const AgentMonitor& monitor, Heartbeats& heartbeats,
                               const Sessions& sessions)
    : Common(common),
      monitor_(monitor),
      heartbeats_(heartbeats),
      sessions_(sessions),
      subscription_(monitor.observed.subscribe([this] { update_markers(); })) {}

/// This follows a heartbeat. So if it was the agent that stood still, it has since read the pings that were waiting.
void SilentSessions::update_markers() {
  if (timers_.now() < next_update_) return;
  next_update_ = timers_.now() + kUpdateInterval;
  if (changes().empty()) return;
  next_update_ = kNever;
  pipeline_.submit(
      [this](Draft& draft) {
        for (auto& [key, marker] : changes()) {
          const Record previous = draft.get(Kind::kMarker, key);
          if (marker) {
            draft.put(std::move(marker), previous);
          } else if (previous) {
            draft.erase(previous, self_);
          }
        }
      },
      [this] { next_update_ = timers_.now() + kUpdateInterval; });
}

std::vector<SilentSessions::Change> SilentSessions::changes() const {
  std::vector<Change> found;
  for (const Record& marker : replica_.records().with_prefix(Kind::kMarker, kSilentPrefix)) {
    // The leader clears up after agents that have gone.
    const bool ours = agent_of(marker) == settings_.agent || monitor_.is_leader();
    if (ours && !is_current(marker)) found.emplace_back(marker.key(), Record());
  }
  for (const auto& [id, session] : sessions_.all()) {
    if (!is_silent(*session) || replica_.records().find(Kind::kMarker, marker_key(id))) continue;
    found.emplace_back(marker_key(id), make_marker(marker_key(id), self_,
                                                   {{"agent", static_cast<std::int64_t>(settings_.agent)},
                                                    {"heard_ms", heard_ms(*session)}}));
  }
  return found;
}

/// A closed session's client is not listened to, so nothing is known of it.
bool SilentSessions::is_silent(const Session& session) const {
  return session.open && session.stored == Session::Stored::kYes &&
         timers_.now() - session.heard_at >= silent_after(session);
}

std::int64_t SilentSessions::heard_ms(const Session& session) const {
  return database_.now_ms() - to_ms(timers_.now() - session.heard_at);
}

/// Whether the marker still holds, as far as this agent can tell.
bool SilentSessions::is_current(const Record& marker) const {
  const SessionDetail* detail = session_table_.find(session_of(marker));
  if (detail == nullptr || detail->agent != agent_of(marker)) return false;
  const SessionPtr session = sessions_.find(session_of(marker));
  // A client that has spoken since did so at least `silent_after` later. The margin is for the database's clock.
  return !session || heard_ms(*session) - marker_number(marker, "heard_ms") < to_ms(silent_after(*session)) / 2;
}

void SilentSessions::refresh() {
  const auto& agents = session_table_.by_agent();
  const bool others_have_sessions = agents.size() > (agents.contains(settings_.agent) ? 1 : 0);
  if (others_have_sessions && timers_.now() >= heartbeats_.roster().asked_at + kFreshRoster) {
    heartbeats_.refresh_roster();
  }
}

Outlook SilentSessions::outlook(SessionId session) const {
  const SessionDetail* detail = session_table_.find(session);
  if (detail == nullptr) return {};
  const Record record = replica_.records().find(Kind::kSession, session_key(session));
  const Record marker = replica_.records().find(Kind::kMarker, marker_key(session));
  const std::int64_t timeout_ms = detail->timeout.count();

  Outlook outlook;
  if (const std::optional<Outlook> orphaned = outlook_by_agent(*detail)) {
    outlook = *orphaned;
  } else if (marker && is_current(marker)) {
    outlook.silent_ms = std::max<std::int64_t>(database_.now_ms() - marker_number(marker, "heard_ms"), 1);
    outlook.ends_in_ms = timeout_ms - outlook.silent_ms;
  } else if (detail->evicted) {
    // The eviction was the last write of the session's record.
    outlook.ends_in_ms = record.time_ms() + timeout_ms - database_.now_ms();
  } else {
    return {};
  }
  outlook.evicted = detail->evicted;
  outlook.ends_in_ms = database_.in_touch() ? std::max<std::int64_t>(outlook.ends_in_ms, 1) : 0;
  return outlook;
}

/// Gives nothing unless a recent roster shows that the session's agent is silent.
std::optional<Outlook> SilentSessions::outlook_by_agent(const SessionDetail& detail) const {
  const Roster& roster = heartbeats_.roster();
  if (detail.agent == settings_.agent || timers_.now() >= roster.asked_at + kOutOfTouchAfter) return std::nullopt;
  const auto row = std::ranges::find(roster.agents, detail.agent, &AgentRow::agent);
  if (row == roster.agents.end() || roster.now_ms - row->heartbeat_ms <= kStaleHeartbeatMs) return std::nullopt;
  const std::int64_t silent_ms = database_.now_ms() - row->heartbeat_ms;
  // The reaper goes by the silence that the leader has recorded, which leaves out outages.
  const std::int64_t counted_ms = row->silence.duration_ms > 0 ? row->silence.duration_ms : silent_ms;
  return Outlook{.silent_ms = silent_ms, .ends_in_ms = detail.timeout.count() - counted_ms};
}

std::size_t SilentSessions::silent_agents() const {
  if (!monitor_.is_leader()) return 0;
  return std::ranges::count_if(monitor_.observations(), [&](const auto& entry) {
    const auto& [agent, seen] = entry;
    return to_ms(monitor_.silence(seen)) > kStaleHeartbeatMs &&
           (seen.serving || session_table_.by_agent().contains(agent));
  });
}

}  // namespace muster::core
