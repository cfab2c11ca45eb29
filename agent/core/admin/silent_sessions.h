// Which sessions have fallen silent, and when they will end. It is only for people to read: nothing ends because of it.
#pragma once

#include "agent/core/sessions/sessions.h"

namespace muster::core {

/// Heartbeats are at most a second apart, so an agent whose last one is this old has missed two.
inline constexpr std::int64_t kStaleHeartbeatMs = 3000;

/// Whether a session is on its way to its end. It is all zeros for one that is being renewed.
struct Outlook {
  std::int64_t silent_ms = 0;  ///< How long its client or its agent has been silent.
  bool evicted = false;
  /// About how long it has left unless it is heard from or lets go. It is 0 while the database is away.
  std::int64_t ends_in_ms = 0;
};

/// An agent's silence shows in its row. A client's silence shows only to its own agent, which therefore keeps a marker
/// for as long as it lasts. The session does not own the marker, so a failover that loses one costs the session
/// nothing.
class SilentSessions : private Common {
 public:
  SilentSessions(const Common& common, const AgentMonitor& monitor, Heartbeats& heartbeats, const Sessions& sessions);

  /// Call it before a read, so that `outlook` knows of the other agents when that read is served.
  void refresh();
  Outlook outlook(SessionId session) const;
  /// The agents that have stopped without saying so, or have left sessions behind. Only the leader counts them.
  std::size_t silent_agents() const;

 private:
  /// A marker's key and its new version, which is null if it should go.
  using Change = std::pair<std::string, Record>;

  void update_markers();
  std::vector<Change> changes() const;
  bool is_silent(const Session& session) const;
  std::int64_t heard_ms(const Session& session) const;
  bool is_current(const Record& marker) const;
  std::optional<Outlook> outlook_by_agent(const SessionDetail& detail) const;

  const AgentMonitor& monitor_;
  Heartbeats& heartbeats_;
  const Sessions& sessions_;
  Instant next_update_;  ///< It is never while an update is in the pipeline.
  Subscription subscription_;
};

}  // namespace muster::core
