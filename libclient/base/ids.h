// The numbers that name things: revisions, and the ids of sessions, agents and the rest.
#pragma once

#include <cstdint>

#include "libclient/base/fields.h"

namespace muster::base {

/// The number of one change in a namespace's log. Revisions rise in commit order, and start at 1.
using Revision = std::int64_t;

// Ids are positive, and 0 stands for none.
enum class SessionId : std::int64_t {};
enum class AgentId : std::int64_t {};
enum class BatchId : std::int64_t {};     ///< One commit.
enum class RegistryId : std::int64_t {};  ///< One namespace in one database.
enum class LockHandle : std::int64_t {};  ///< Chosen by the client, and unique in its session.
enum class WatchId : std::int64_t {};     ///< Chosen by the client, and unique on its connection.
enum class CursorId : std::int64_t {};    ///< An unfinished listing.
enum class JobId : std::int64_t {};

/// A place in the log. The batch tells this history from another one that reached the same revision.
struct Position {
  Revision revision = 0;
  BatchId batch{};

  bool operator==(const Position&) const = default;

  MUSTER_FIELDS(revision, batch);
};

}  // namespace muster::base
