#include "agent/core/sessions/reaper.h"

#include <algorithm>

#include "agent/core/sessions/session_changes.h"

namespace muster::core {

SessionReaper::SessionReaper(const Common& common, const AgentMonitor& monitor)
    : Common(common), monitor_(monitor), subscription_(monitor.observed.subscribe([this] { look_for_expired(); })) {}

void SessionReaper::look_for_expired() {
  const auto has_expired = [&](const auto& entry) { return !expired_sessions(entry.first).empty(); };
  if (reaping_ || std::ranges::none_of(monitor_.observations(), has_expired)) return;
  reaping_ = true;
  pipeline_.submit([this](Draft& draft) { plan(draft); }, [this] { reaping_ = false; });
}

std::vector<SessionId> SessionReaper::expired_sessions(AgentId agent) const {
  std::vector<SessionId> expired;
  const Duration silence = monitor_.silence(monitor_.observations().at(agent));
  const auto sessions = session_table_.by_agent().find(agent);
  if (silence < base::kMinSessionTimeout || sessions == session_table_.by_agent().end()) return expired;
  for (const SessionId session : sessions->second) {
    if (silence >= session_table_.find(session)->timeout) expired.push_back(session);
  }
  return expired;
}

void SessionReaper::plan(Draft& draft) const {
  for (const auto& [agent, observation] : monitor_.observations()) {
    const std::vector<SessionId> expired = expired_sessions(agent);
    if (!expired.empty()) draft.expect_heartbeat({agent, observation.heartbeat_count});
    for (const SessionId session : expired) {
      const std::optional<SessionDetail> detail = read_session(draft, session_table_, session);
      if (detail && detail->agent == agent) end_session(draft, lock_table_, session, self_, Cause::kExpired);
    }
  }
}

}  // namespace muster::core
