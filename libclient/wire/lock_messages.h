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

  static void fields(auto& self, auto&& field) {
    field("token", self.token);
    base::Position::fields(self.at, field);
  }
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

  static void fields(auto& self, auto&& field) {
    field("handle", self.handle);
    field("key", self.key);
    field("value", base::binary(self.value));
    field("limit", self.limit);
    field("wait_ms", self.wait_ms);
    field("timeout_ms", self.timeout_ms);
  }
};

struct Unlock {
  static constexpr std::string_view kMethod = "unlock";
  using Reply = base::Position;

  base::LockHandle handle{};

  static void fields(auto& self, auto&& field) { field("handle", self.handle); }
};

/// One place in a lock's queue. The entry has the lock's key, the published value, and the token as its revision.
struct Contender {
  Entry entry;
  std::int64_t limit = 1;
  bool held = false;
  std::int64_t since_ms = 0;  ///< When it was granted, or if it waits, when it joined.

  static void fields(auto& self, auto&& field) {
    Entry::fields(self.entry, field);
    field("limit", self.limit);
    field("held", self.held);
    field("since_ms", self.since_ms);
  }
};

struct LeaderReply {
  std::optional<Contender> leader;
  base::Position at;

  static void fields(auto& self, auto&& field) {
    field("leader", self.leader);
    base::Position::fields(self.at, field);
  }
};

struct Leader {
  static constexpr std::string_view kMethod = "leader";
  using Reply = LeaderReply;

  std::string key;
  base::WatchId follow{};
  std::optional<std::int64_t> timeout_ms;

  static void fields(auto& self, auto&& field) {
    field("key", self.key);
    field("follow", self.follow);
    field("timeout_ms", self.timeout_ms);
  }
};

struct LeaderChanged {
  static constexpr std::string_view kMethod = "leader";

  base::WatchId watch{};
  LeaderReply now;

  static void fields(auto& self, auto&& field) {
    field("watch", self.watch);
    LeaderReply::fields(self.now, field);
  }
};

struct LocksReply {
  std::vector<Contender> locks;

  static void fields(auto& self, auto&& field) { field("locks", self.locks); }
};

struct Locks {
  static constexpr std::string_view kMethod = "locks";
  using Reply = LocksReply;

  std::string path = "/";
  std::optional<std::int64_t> timeout_ms;

  static void fields(auto& self, auto&& field) {
    field("path", self.path);
    field("timeout_ms", self.timeout_ms);
  }
};

}  // namespace muster::wire
