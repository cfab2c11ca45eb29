// The vocabulary that messages share.
//
// Requests own their text. Replies and notifications only view theirs: in the sender's records, or in the receiver's
// input buffer.
#pragma once

#include <cstdint>
#include <string_view>

#include "libclient/wire/codec.h"

namespace muster::wire {

/// The number of one change in a namespace's log. Revisions rise in commit order, and start at 1.
using Revision = std::int64_t;

// Ids are positive, and 0 stands for none.
enum class SessionId : std::int64_t {};
enum class AgentId : std::int64_t {};
enum class BatchId : std::int64_t {};     ///< One commit.
enum class RegistryId : std::int64_t {};  ///< One namespace in one database.
enum class LockHandle : std::int64_t {};  ///< Chosen by the client, and unique in its session.
enum class WatchId : std::int64_t {};     ///< Chosen by the client, and unique on its connection.
enum class CursorId : std::int64_t {};

/// A place in the log. The batch tells this history from another one that reached the same revision.
struct Position {
  Revision revision = 0;
  BatchId batch{};

  bool operator==(const Position&) const = default;

  static void fields(auto& self, auto&& field) {
    field("revision", self.revision);
    field("batch", self.batch);
  }
};

struct Author {
  std::string_view name;
  std::string_view host;
  std::int64_t uid = 0;
  std::int64_t pid = 0;

  static void fields(auto& self, auto&& field) {
    field("name", self.name);
    field("host", self.host);
    field("uid", self.uid);
    field("pid", self.pid);
  }
};

struct Entry {
  std::string_view key;
  std::string_view value;
  Revision revision = 0;
  SessionId session{};       ///< The owner of an ephemeral key.
  std::int64_t time_ms = 0;  ///< Since 1970, on the database's clock.
  Author author;

  static void fields(auto& self, auto&& field) {
    field("key", self.key);
    field("value", binary(self.value));
    field("revision", self.revision);
    field("session", self.session);
    field("time_ms", self.time_ms);
    field("author", self.author);
  }
};

struct Empty {
  static void fields(auto& /*self*/, auto&& /*field*/) {}
};

}  // namespace muster::wire
