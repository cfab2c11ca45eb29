// Ends the sessions of agents whose heartbeats have stopped.
#pragma once

#include "agent/core/sync/agent_monitor.h"

namespace muster::core {

/// A session is reaped once its agent has been silent for the session's whole timeout. The commit checks that the
/// agent's heartbeat count has still not moved, so a reap and a heartbeat cannot both win.
class SessionReaper : private Common {
 public:
  SessionReaper(const Common& common, const AgentMonitor& monitor);

 private:
  void look_for_expired();
  std::vector<SessionId> expired_sessions(AgentId agent) const;
  void plan(Draft& draft) const;

  const AgentMonitor& monitor_;
  bool reaping_ = false;
  Subscription subscription_;
};

}  // namespace muster::core
