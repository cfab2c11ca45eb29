// Messages for locks and elections. docs/protocol.md says what each field means.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "libclient/wire/types.h"

namespace muster::wire {

struct LockReply {
  base::Revision token = 0;
  base::Position at;

  MUSTER_FIELDS(token, flat(at));
};

struct Lock {
  static constexpr std::string_view kMethod = "lock";
  using Reply = LockReply;

  base::LockHandle handle{};
  std::string key;
  std::string value;
  std::int64_t limit = 1;
  std::optional<std::int64_t> wait_ms;
  std::optional<std::int64_t> timeout_ms;
  bool shared = false;

  MUSTER_FIELDS(handle, key, binary(value), limit, wait_ms, timeout_ms, essential(shared));
};

struct Unlock {
  static constexpr std::string_view kMethod = "unlock";
  using Reply = base::Position;

  base::LockHandle handle{};

  MUSTER_FIELDS(handle);
};

/// One place in a lock's queue. The entry has the lock's key, the published value, and the token as its revision.
struct Contender {
  Entry entry;
  std::int64_t limit = 1;
  bool held = false;
  std::int64_t since_ms = 0;  ///< When it was granted, or if it waits, when it joined.
  bool shared = false;
  // The agent fills the rest only in a list of locks.
  bool election = false;      ///< Whether it has a value.
  bool grant_unseen = false;  ///< Whether it holds, and `since_ms` is only when it joined.
  Outlook outlook;

  MUSTER_FIELDS(flat(entry), limit, held, since_ms, shared, election, grant_unseen, flat(outlook));
};

struct LeaderReply {
  std::optional<Contender> leader;
  base::Position at;

  MUSTER_FIELDS(leader, flat(at));
};

struct Leader {
  static constexpr std::string_view kMethod = "leader";
  using Reply = LeaderReply;

  std::string key;
  base::WatchId follow{};
  std::optional<std::int64_t> timeout_ms;

  MUSTER_FIELDS(key, follow, timeout_ms);
};

struct LeaderChanged {
  static constexpr std::string_view kMethod = "leader";

  base::WatchId watch{};
  LeaderReply now;

  MUSTER_FIELDS(watch, flat(now));
};

struct LocksReply {
  std::vector<Contender> locks;
  base::Position at;  ///< Only for a cached request.

  MUSTER_FIELDS(locks, flat(at));
};

struct Locks {
  static constexpr std::string_view kMethod = "locks";
  using Reply = LocksReply;

  std::string path = "/";
  std::optional<std::int64_t> timeout_ms;
  bool cached = false;

  MUSTER_FIELDS(path, timeout_ms, cached);
};

}  // namespace muster::wire
