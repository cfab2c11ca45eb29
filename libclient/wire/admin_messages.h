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

  static void fields(auto& self, auto&& field) {
    field("ready", self.ready);
    field("problem", self.problem);
    field("version", self.version);
    field("database", self.database);
    field("namespace", self.space);
    field("host", self.host);
    field("registry", self.registry);
    field("agent", self.agent);
    field("revision", self.revision);
    field("keys", self.keys);
    field("bytes", self.bytes);
    field("clients", self.clients);
    field("heartbeat_age_ms", self.heartbeat_age_ms);
    field("time_ms", self.time_ms);
    field("accepted_risks", self.accepted_risks);
  }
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
  bool evicted = false;

  static void fields(auto& self, auto&& field) {
    field("session", self.session);
    field("client", self.client);
    field("agent", self.agent);
    field("session_timeout_ms", self.session_timeout_ms);
    field("time_ms", self.time_ms);
    field("keys", self.keys);
    field("locks", self.locks);
    field("evicted", self.evicted);
  }
};

struct SessionsReply {
  std::vector<SessionInfo> sessions;

  static void fields(auto& self, auto&& field) { field("sessions", self.sessions); }
};

struct Sessions {
  static constexpr std::string_view kMethod = "sessions";
  using Reply = SessionsReply;

  std::optional<std::int64_t> timeout_ms;

  static void fields(auto& self, auto&& field) { field("timeout_ms", self.timeout_ms); }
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

  static void fields(auto& self, auto&& field) {
    field("agent", self.agent);
    field("host", self.host);
    field("pid", self.pid);
    field("version", self.version);
    field("started_ms", self.started_ms);
    field("heartbeat_age_ms", self.heartbeat_age_ms);
    field("revision", self.revision);
    field("sessions", self.sessions);
    field("alive", self.alive);
  }
};

struct AgentsReply {
  std::vector<AgentInfo> agents;

  static void fields(auto& self, auto&& field) { field("agents", self.agents); }
};

struct Agents {
  static constexpr std::string_view kMethod = "agents";
  using Reply = AgentsReply;

  std::optional<std::int64_t> timeout_ms;

  static void fields(auto& self, auto&& field) { field("timeout_ms", self.timeout_ms); }
};

struct Evict {
  static constexpr std::string_view kMethod = "evict";
  using Reply = base::Position;

  base::SessionId session{};
  std::optional<std::int64_t> timeout_ms;

  static void fields(auto& self, auto&& field) {
    field("session", self.session);
    field("timeout_ms", self.timeout_ms);
  }
};

}  // namespace muster::wire
