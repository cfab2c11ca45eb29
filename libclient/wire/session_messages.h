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
  /// The revision in the first try's `seen`, if that has moved since. A later one could hide that it was lost.
  std::optional<base::Revision> first_seen;

  MUSTER_FIELDS(session, binary(secret), owns, locks, registry, seen, attempt, first_seen);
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

  MUSTER_FIELDS(version, session, binary(secret), session_timeout_ms, lease_ms, in_touch, resumed, rewound, locks,
                registry, flat(at));
};

struct Hello {
  static constexpr std::string_view kMethod = "hello";
  using Reply = HelloReply;

  int version = base::kProtocolVersion;
  std::string name;
  std::int64_t session_timeout_ms = base::kDefaultSessionTimeout.count();
  std::optional<Resume> resume;

  MUSTER_FIELDS(version, name, session_timeout_ms, resume);
};

struct PingReply {
  std::int64_t lease_ms = 0;
  bool in_touch = false;
  base::Revision progress = 0;
  base::RegistryId registry{};
  base::Position at;

  MUSTER_FIELDS(lease_ms, in_touch, progress, registry, flat(at));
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

  MUSTER_FIELDS(timeout_ms);
};

/// The session is over, or will be as soon as its client lets go of it.
struct Ended {
  static constexpr std::string_view kMethod = "ended";

  base::SessionId session{};
  std::string_view reason;
  bool rewound = false;

  MUSTER_FIELDS(session, reason, rewound);
};

/// The agent has lost or regained the database. A ping tells what that means for the lease.
struct Touch {
  static constexpr std::string_view kMethod = "touch";

  bool in_touch = false;

  MUSTER_FIELDS(in_touch);
};

/// The agent's last message on a connection. Requests that it has not answered took no effect, locks aside.
struct Goodbye {
  static constexpr std::string_view kMethod = "goodbye";

  std::string_view reason;

  MUSTER_FIELDS(reason);
};

}  // namespace muster::wire
