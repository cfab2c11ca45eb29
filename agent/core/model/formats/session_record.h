// How a session is written as a record. This is a stored format: add to it, and never change it.
//
// The key is the session's id in 16 hex digits, and the session owns its own record. The detail is JSON with the
// members "agent", "timeout_ms", "secret_sha256", "evicted" and "attempt", and "zookeeper" if that is true. An evicted
// session also has the members of a Cause. Schema 1 has the plain "secret" in place of its hash, and no cause.
#pragma once

#include <optional>
#include <string>

#include "agent/core/model/record.h"

namespace muster::core {

struct SessionDetail {
  AgentId agent{};  ///< The only agent that may renew the session or write for it.
  std::chrono::milliseconds timeout{};
  std::string secret_hash;  ///< Whoever reads the tables or a backup must not be able to resume the session.
  bool evicted = false;
  std::int64_t attempt = 0;  ///< The number of the latest resumption. An earlier one that comes late is refused.
  bool zookeeper = false;    ///< Whether its client speaks ZooKeeper's protocol, and so may move between agents.
  Cause eviction;            ///< It has a name if the session is evicted.
};

std::string session_key(SessionId session);
std::string hash_secret(std::string_view secret);
Record make_session_record(SessionId session, const SessionDetail& detail, AuthorPtr author);
/// Gives nothing if this agent cannot read the record.
std::optional<SessionDetail> session_detail(const Record& record);

}  // namespace muster::core
