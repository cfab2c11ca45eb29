// What operators ask for: status, sessions, agents, locks, and eviction.
#pragma once

#include "agent/core/admin/silent_sessions.h"

namespace muster::core {

/// What changes while the agent runs. The rest of an agent's status is in its Settings.
struct Status {
  std::string problem;  ///< Why the agent cannot serve writes. It is empty if the agent is ready.
  RegistryId registry{};
  Revision revision = 0;
  std::size_t keys = 0;
  std::size_t bytes = 0;
  std::size_t clients = 0;
  std::int64_t heartbeat_age_ms = 0;
  std::int64_t time_ms = 0;  ///< The database's clock.
  std::vector<std::string> accepted_risks;
  std::size_t log_bytes = 0;
  std::size_t memory_used_bytes = 0;      ///< By the records.
  std::size_t memory_capacity_bytes = 0;  ///< For records, on the live agent that has the least.
  std::int64_t grants_resume_in_ms = 0;   ///< How much longer no lock is granted, after a failover.

  bool ready() const { return problem.empty(); }
};

struct SessionSummary {
  Record record;
  SessionDetail detail;
  std::int64_t keys = 0;
  std::int64_t locks = 0;
  Outlook outlook;
};

struct LockListing {
  std::vector<std::pair<Contender, Outlook>> contenders;
  Position at;  ///< Only a cached listing has it.
};

struct AgentSummary {
  AgentRow row;
  std::int64_t heartbeat_age_ms = 0;
  std::int64_t sessions = 0;
  bool alive = false;
};

class Admin : private Common {
 public:
  Admin(const Common& common, const FailoverGuard& guard, Heartbeats& heartbeats, SilentSessions& silent,
        const Clients& clients)
      : Common(common), guard_(guard), heartbeats_(heartbeats), silent_(silent), clients_(clients) {}

  Status status() const;
  void sessions(Request<std::vector<SessionSummary>> request);
  void agents(Request<std::vector<AgentSummary>> request);
  /// The holders and waiters of the locks at or below `path`.
  void locks(Request<LockListing> request, std::string path, Consistency consistency);
  /// Marks the session, which then ends when its client lets go of it or its timeout passes.
  void evict(Request<Position> request, SessionId session);

 private:
  const FailoverGuard& guard_;
  Heartbeats& heartbeats_;
  SilentSessions& silent_;
  const Clients& clients_;
};

}  // namespace muster::core
