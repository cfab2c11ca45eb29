// How a place in a lock's queue is written as a record. This is a stored format: add to it, and never change it.
//
// The key is the lock's key, a space, the owner in 16 hex digits and the handle in 16 more. The value is what the
// holder publishes. The detail is JSON with the member "limit", and for a shared holder, "shared": true.
//
// A delete has the contender as its author, whoever removed it. Its detail has a Cause, and a Tenure in the members
// "token", "joined_ms", "held" and "granted_ms". In schema 1 it has neither.
#pragma once

#include <optional>
#include <string>

#include "agent/core/model/record.h"

namespace muster::core {

inline constexpr std::size_t kLockIdDigits = 16;
/// The size of what follows the lock's own key in a record's key.
inline constexpr std::size_t kLockSuffixBytes = 1 + 2 * kLockIdDigits;

/// The limit of a contender whose record this agent cannot read.
inline constexpr std::int64_t kUnknownLimit = 0;

/// A contender's time in a lock's queue. It ends at the time of the delete that has it.
struct Tenure {
  Revision token = 0;
  std::int64_t joined_ms = 0;
  bool held = false;
  std::int64_t granted_ms = 0;  ///< 0 if it never held the lock, or the agent that removed it did not see the grant.
};

/// How a contender wants to hold its lock.
struct LockMode {
  std::int64_t limit = 1;
  bool shared = false;  ///< Any number of shared contenders hold it together, as if they were one.

  bool operator==(const LockMode&) const = default;
};

/// What the keys of a lock's records start with. Other locks' keys may too, since a key can hold a space.
std::string lock_prefix(std::string_view lock);
/// The same for one session's records.
std::string lock_prefix(std::string_view lock, SessionId session);
std::string lock_record_key(std::string_view lock, SessionId session, LockHandle handle);
std::string lock_detail(LockMode mode);
std::string departure_detail(const Cause& cause, const Tenure& tenure);

std::string_view lock_of(const Record& record);
LockHandle handle_of(const Record& record);
LockMode mode_of(const Record& record);
/// Gives nothing unless the record is that of a delete which has one.
std::optional<Tenure> tenure_of(const Record& record);

}  // namespace muster::core
