// How sessions and locks are written as records. This is a stored format: add to it, and never change it.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "agent/core/model/record.h"

namespace muster::core {

inline constexpr std::string_view kRewoundKey = "rewound";

struct SessionDetail {
  AgentId agent{};  ///< The only agent that may renew or write for the session.
  std::chrono::milliseconds timeout{};
  std::string secret;
  bool evicted = false;
  std::int64_t attempt = 0;  ///< Of the latest resumption. An earlier one that comes late must not take the session.
};

std::string session_key(SessionId session);
Record make_session_record(SessionId session, const SessionDetail& detail, AuthorPtr author);
SessionDetail session_detail(const Record& record);

/// What the keys of a lock's records start with. Other locks' may too, since a key can hold a space.
std::string lock_prefix(std::string_view lock);
std::string lock_record_key(std::string_view lock, SessionId session, base::LockHandle handle);
std::string lock_detail(std::int64_t limit);
std::string_view lock_of(const Record& record);
base::LockHandle handle_of(const Record& record);
std::int64_t limit_of(const Record& record);

}  // namespace muster::core
