// How a place in a lock's queue is written as a record. This is a stored format: add to it, and never change it.
//
// The key is the lock's key, a space, the owner in 16 hex digits and the handle in 16 more. The value is what the
// holder publishes. The detail is JSON with the member "limit".
#pragma once

#include <string>

#include "agent/core/model/record.h"

namespace muster::core {

inline constexpr std::size_t kLockIdDigits = 16;
/// The size of what follows the lock's own key in a record's key.
inline constexpr std::size_t kLockSuffixBytes = 1 + 2 * kLockIdDigits;

/// The limit of a contender whose record this agent cannot read.
inline constexpr std::int64_t kUnknownLimit = 0;

/// What the keys of a lock's records start with. Other locks' keys may too, since a key can hold a space.
std::string lock_prefix(std::string_view lock);
std::string lock_record_key(std::string_view lock, SessionId session, LockHandle handle);
std::string lock_detail(std::int64_t limit);

std::string_view lock_of(const Record& record);
LockHandle handle_of(const Record& record);
std::int64_t limit_of(const Record& record);

}  // namespace muster::core
