// Ends the sessions of agents whose heartbeats have stopped.
#pragma once

#include "agent/core/commit/pipeline.h"
#include "agent/core/sync/agent_monitor.h"

namespace muster::core {

/// A session is reaped once its agent has been silent for the session's whole timeout. The commit checks that the
/// agent's heartbeat count has still not moved, so a reap and a heartbeat cannot both win.
class SessionReaper {
 public:
  SessionReaper(const SessionTable& sessions, Pipeline& pipeline, const AgentMonitor& monitor, AuthorPtr self);

 private:
  void look_for_expired();
  std::vector<SessionId> expired_sessions(AgentId agent) const;
  void plan(Draft& draft) const;

  const SessionTable& sessions_;
  Pipeline& pipeline_;
  const AgentMonitor& monitor_;
  AuthorPtr self_;
  bool reaping_ = false;
  Subscription subscription_;
};

}  // namespace muster::core
