// The messages of ZooKeeper 3.8's client protocol. A std::string_view in one points into the frame that it came in.
#pragma once

#include "agent/core/nodes/node_planner.h"
#include "agent/core/nodes/node_reads.h"
#include "agent/protocol/zookeeper/jute.h"

namespace muster::protocol::zookeeper {

/// ZooKeeper's own default limit on a request.
inline constexpr std::size_t kMaxFrameBytes = 0xfffff;
inline constexpr std::size_t kPasswordBytes = 16;

enum class Opcode : std::int32_t {
  kCloseSession = -11,
  kError = -1,
  kCreate = 1,
  kDelete = 2,
  kExists = 3,
  kGetData = 4,
  kSetData = 5,
  kGetAcl = 6,
  kSetAcl = 7,
  kGetChildren = 8,
  kSync = 9,
  kPing = 11,
  kGetChildren2 = 12,
  kCheck = 13,
  kMulti = 14,
  kCreate2 = 15,
  kReconfig = 16,
  kCheckWatches = 17,
  kRemoveWatches = 18,
  kCreateContainer = 19,
  kCreateTtl = 21,
  kMultiRead = 22,
  kAuth = 100,
  kSetWatches = 101,
  kSasl = 102,
  kGetEphemerals = 103,
  kGetAllChildrenNumber = 104,
  kSetWatches2 = 105,
  kAddWatch = 106,
  kWhoAmI = 107,
};

/// A client numbers its requests upwards from 1, apart from a few that have fixed numbers.
using Xid = std::int32_t;
inline constexpr Xid kEventXid = -1;
inline constexpr Xid kPingXid = -2;
inline constexpr Xid kAuthXid = -4;

/// Newer clients add a byte that says whether a read-only server would do, and expect one in the response.
struct ConnectRequest {
  std::int32_t protocol = 0;
  base::Revision seen = 0;
  std::int32_t timeout_ms = 0;
  base::SessionId session{};
  std::string password;

  MUSTER_FIELDS(protocol, seen, timeout_ms, session, password);
};

/// A timeout of 0 says that the session has expired.
struct ConnectResponse {
  std::int32_t protocol = 0;
  std::int32_t timeout_ms = 0;
  base::SessionId session{};
  std::string password = std::string(kPasswordBytes, '\0');

  MUSTER_FIELDS(protocol, timeout_ms, session, password);
};

struct RequestHeader {
  Xid xid = 0;
  Opcode opcode = Opcode::kPing;

  MUSTER_FIELDS(xid, opcode);
};

/// A body follows only if there is no error.
struct ReplyHeader {
  Xid xid = 0;
  base::Revision zxid = 0;
  core::NodeError error = core::NodeError::kNone;

  MUSTER_FIELDS(xid, zxid, error);
};

/// It comes before each step of a multi and of its reply. The default one ends the list.
struct MultiHeader {
  Opcode opcode = Opcode::kError;
  bool done = true;
  std::int32_t error = -1;

  MUSTER_FIELDS(opcode, done, error);
};

struct Empty {
  MUSTER_FIELDS();
};

struct PathOnly {
  std::string path;

  MUSTER_FIELDS(path);
};

struct PathAndWatch {
  std::string path;
  bool watch = false;

  MUSTER_FIELDS(path, watch);
};

/// The number is a kind of watch, which addWatch numbers differently from checkWatches and removeWatches.
struct PathAndKind {
  std::string path;
  std::int32_t kind = 0;

  MUSTER_FIELDS(path, kind);
};

struct AuthRequest {
  std::int32_t type = 0;
  std::string_view scheme;
  std::string_view secret;

  MUSTER_FIELDS(type, scheme, secret);
};

struct WatcherEvent {
  static constexpr std::int32_t kConnected = 3;

  core::NodeChange change = core::NodeChange::kCreated;
  std::int32_t state = kConnected;
  std::string path;

  MUSTER_FIELDS(change, state, path);
};

struct Identity {
  std::string scheme;
  std::string user;

  MUSTER_FIELDS(scheme, user);
};

/// Calls `field` with each part of the request for a write, in order. Gives nothing if the opcode is not a write's.
template <class Write>
std::optional<core::NodeWrite::Verb> write_fields(Opcode opcode, Write& write, auto&& field) {
  using Verb = core::NodeWrite::Verb;
  const auto has = [&](Verb verb, auto&... fields) {
    (field(fields), ...);
    return verb;
  };
  switch (opcode) {
    case Opcode::kCreate:
    case Opcode::kCreate2:
    case Opcode::kCreateContainer:
      return has(Verb::kCreate, write.path, write.data, write.acl, write.mode);
    case Opcode::kCreateTtl:
      return has(Verb::kCreate, write.path, write.data, write.acl, write.mode, write.ttl_ms);
    case Opcode::kDelete:
      return has(Verb::kDelete, write.path, write.version);
    case Opcode::kSetData:
      return has(Verb::kSetData, write.path, write.data, write.version);
    case Opcode::kSetAcl:
      return has(Verb::kSetAcl, write.path, write.acl, write.version);
    case Opcode::kCheck:
      return has(Verb::kCheck, write.path, write.version);
    default:
      return std::nullopt;
  }
}

}  // namespace muster::protocol::zookeeper
