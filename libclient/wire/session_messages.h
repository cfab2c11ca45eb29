// Messages that open, keep and end a session. docs/protocol.md says what each field means.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "libclient/base/limits.h"
#include "libclient/wire/types.h"

namespace muster::wire {

/// What a client knows of the session that it wants back.
struct Resume {
  base::SessionId session{};
  std::string secret;
  bool owns = false;
  std::vector<base::LockHandle> locks;
  base::RegistryId registry{};
  base::Position seen;
  std::int64_t attempt = 0;

  static void fields(auto& self, auto&& field) {
    field("session", self.session);
    field("secret", base::binary(self.secret));
    field("owns", self.owns);
    field("locks", self.locks);
    field("registry", self.registry);
    field("seen", self.seen);
    field("attempt", self.attempt);
  }
};

struct HelloReply {
  int version = base::kProtocolVersion;
  base::SessionId session{};
  std::string_view secret;
  std::int64_t session_timeout_ms = 0;
  std::int64_t lease_ms = 0;
  bool in_touch = false;
  bool resumed = false;
  bool rewound = false;
  std::vector<base::LockHandle> locks;
  base::RegistryId registry{};
  base::Position at;

  static void fields(auto& self, auto&& field) {
    field("version", self.version);
    field("session", self.session);
    field("secret", base::binary(self.secret));
    field("session_timeout_ms", self.session_timeout_ms);
    field("lease_ms", self.lease_ms);
    field("in_touch", self.in_touch);
    field("resumed", self.resumed);
    field("rewound", self.rewound);
    field("locks", self.locks);
    field("registry", self.registry);
    base::Position::fields(self.at, field);
  }
};

struct Hello {
  static constexpr std::string_view kMethod = "hello";
  using Reply = HelloReply;

  int version = base::kProtocolVersion;
  std::string name;
  std::int64_t session_timeout_ms = base::kDefaultSessionTimeout.count();
  std::optional<Resume> resume;

  static void fields(auto& self, auto&& field) {
    field("version", self.version);
    field("name", self.name);
    field("session_timeout_ms", self.session_timeout_ms);
    field("resume", self.resume);
  }
};

struct PingReply {
  std::int64_t lease_ms = 0;
  bool in_touch = false;
  base::Revision progress = 0;
  base::RegistryId registry{};
  base::Position at;

  static void fields(auto& self, auto&& field) {
    field("lease_ms", self.lease_ms);
    field("in_touch", self.in_touch);
    field("progress", self.progress);
    field("registry", self.registry);
    base::Position::fields(self.at, field);
  }
};

struct Ping : Empty {
  static constexpr std::string_view kMethod = "ping";
  using Reply = PingReply;
};

/// The client is about to end its session, so an agent that is stopping should wait for it.
struct Closing : Empty {
  static constexpr std::string_view kMethod = "closing";
  using Reply = Empty;
};

struct End {
  static constexpr std::string_view kMethod = "end";
  using Reply = Empty;

  std::optional<std::int64_t> timeout_ms;

  static void fields(auto& self, auto&& field) { field("timeout_ms", self.timeout_ms); }
};

/// The session is over, or will be as soon as its client lets go of it.
struct Ended {
  static constexpr std::string_view kMethod = "ended";

  base::SessionId session{};
  std::string_view reason;
  bool rewound = false;

  static void fields(auto& self, auto&& field) {
    field("session", self.session);
    field("reason", self.reason);
    field("rewound", self.rewound);
  }
};

/// The agent has lost or regained the database. A ping tells what that means for the lease.
struct Touch {
  static constexpr std::string_view kMethod = "touch";

  bool in_touch = false;

  static void fields(auto& self, auto&& field) { field("in_touch", self.in_touch); }
};

/// The agent's last message on a connection. Requests that it has not answered took no effect, locks aside.
struct Goodbye {
  static constexpr std::string_view kMethod = "goodbye";

  std::string_view reason;

  static void fields(auto& self, auto&& field) { field("reason", self.reason); }
};

}  // namespace muster::wire
