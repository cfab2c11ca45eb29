// The structs that several messages share.
//
// Requests own their text. Replies and notifications only view theirs: in the sender's records, or in the receiver's
// input buffer. A job's summary is the exception, and owns its text.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "libclient/base/ids.h"
#include "libclient/base/msgpack.h"

namespace muster::wire {

struct Author {
  std::string_view name;
  std::string_view host;
  std::int64_t uid = 0;
  std::int64_t pid = 0;
  std::optional<std::string_view> job;   ///< The label of the job that made the write.
  std::optional<std::string_view> user;  ///< The name that the uid has on that host.

  MUSTER_FIELDS(name, host, uid, pid, job, user);
};

/// Whether a session is on its way to its end.
struct Outlook {
  std::int64_t silent_ms = 0;
  bool evicted = false;
  std::int64_t ends_in_ms = 0;

  MUSTER_FIELDS(silent_ms, evicted, ends_in_ms);
};

struct Entry {
  std::string_view key;
  std::string_view value;
  base::Revision revision = 0;
  base::SessionId session{};  ///< The owner of an ephemeral key.
  std::int64_t time_ms = 0;   ///< Since 1970, on the database's clock.
  Author author;
  // The agent leaves these three out of change events and contenders.
  std::optional<base::Revision> created;  ///< The revision that added the key.
  std::optional<std::int64_t> created_ms;
  std::optional<std::int64_t> version;  ///< 1 when the key is added, and one more for each update.
  std::optional<std::int64_t> ttl_ms;
  std::optional<std::int64_t> expires_in_ms;  ///< Only in a get or a listing.

  MUSTER_FIELDS(key, binary(value), revision, session, time_ms, author, created, created_ms, version, ttl_ms,
                expires_in_ms);
};

struct Empty {
  MUSTER_FIELDS();
};

}  // namespace muster::wire
