// Messages for operators. docs/protocol.md says what each field means.
#pragma once

#include <optional>
#include <vector>

#include "libclient/wire/types.h"

namespace muster::wire {

struct StatusReply {
  bool ready = false;
  std::string_view problem;
  std::string_view version;
  std::string_view database;
  std::string_view space;
  std::string_view host;
  base::RegistryId registry{};
  base::AgentId agent{};
  base::Revision revision = 0;
  std::int64_t keys = 0;
  std::int64_t bytes = 0;
  std::int64_t clients = 0;
  std::int64_t heartbeat_age_ms = 0;
  std::int64_t time_ms = 0;
  std::vector<std::string_view> accepted_risks;
  /// How much longer the agent grants no lock, because the database failed over and may have lost commits. Usually 0.
  std::int64_t grants_resume_in_ms = 0;
  std::int64_t log_bytes = 0;
  std::int64_t max_log_bytes = 0;

  MUSTER_FIELDS(ready, problem, version, database, named("namespace", space), host, registry, agent, revision, keys,
                bytes, clients, heartbeat_age_ms, time_ms, accepted_risks, grants_resume_in_ms, log_bytes,
                max_log_bytes);
};

struct Status : Empty {
  static constexpr std::string_view kMethod = "status";
  using Reply = StatusReply;
};

struct SessionInfo {
  base::SessionId session{};
  Author client;
  base::AgentId agent{};
  std::int64_t session_timeout_ms = 0;
  std::int64_t time_ms = 0;
  std::int64_t keys = 0;
  std::int64_t locks = 0;
  Outlook outlook;

  MUSTER_FIELDS(session, client, agent, session_timeout_ms, time_ms, keys, locks, flat(outlook));
};

struct SessionsReply {
  std::vector<SessionInfo> sessions;

  MUSTER_FIELDS(sessions);
};

struct Sessions {
  static constexpr std::string_view kMethod = "sessions";
  using Reply = SessionsReply;

  std::optional<std::int64_t> timeout_ms;

  MUSTER_FIELDS(timeout_ms);
};

struct AgentInfo {
  base::AgentId agent{};
  std::string_view host;
  std::int64_t pid = 0;
  std::string_view version;
  std::int64_t started_ms = 0;
  std::int64_t heartbeat_age_ms = 0;
  base::Revision revision = 0;
  std::int64_t sessions = 0;
  bool alive = false;

  MUSTER_FIELDS(agent, host, pid, version, started_ms, heartbeat_age_ms, revision, sessions, alive);
};

struct AgentsReply {
  std::vector<AgentInfo> agents;

  MUSTER_FIELDS(agents);
};

struct Agents {
  static constexpr std::string_view kMethod = "agents";
  using Reply = AgentsReply;

  std::optional<std::int64_t> timeout_ms;

  MUSTER_FIELDS(timeout_ms);
};

struct Evict {
  static constexpr std::string_view kMethod = "evict";
  using Reply = base::Position;

  base::SessionId session{};
  std::optional<std::int64_t> timeout_ms;

  MUSTER_FIELDS(session, timeout_ms);
};

}  // namespace muster::wire
