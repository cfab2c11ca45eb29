#include "agent/core/commit/quota.h"

#include <fmt/format.h>

namespace muster::core {

std::size_t Quota::capacity_bytes() const {
  const std::size_t own = settings_.capacity_bytes();
  return database_.least_capacity_bytes != 0 ? std::min(own, database_.least_capacity_bytes) : own;
}

std::optional<Error> Quota::check(const Draft& draft, Use use) const {
  constexpr std::size_t kSmallWriteBytes = 4 * kKiB;
  constexpr std::size_t kLeastLockReserve = kMiB;
  const auto exceeds = [&](std::size_t Usage::* measure, std::size_t limit) {
    if (use == Use::kLock) limit += std::max(limit / 8, kLeastLockReserve);
    return draft.usage().*measure > std::max(limit, draft.usage_before().*measure);
  };
  const auto refusal = [](std::string_view text, std::size_t limit) {
    return Error{Code::kLimit, fmt::format(fmt::runtime(text), limit)};
  };

  if (exceeds(&Usage::allotted_keys, settings_.max_keys)) {
    return refusal("the namespace is limited to {} keys (max-keys)", settings_.max_keys);
  }
  if (exceeds(&Usage::bytes, settings_.max_bytes)) {
    return refusal("the namespace is limited to {} bytes of keys, locks and jobs (max-bytes)", settings_.max_bytes);
  }
  if (exceeds(&Usage::memory, capacity_bytes())) {
    return refusal(
        "the namespace is limited to {} bytes of memory, which is what its smallest agent has room for; "
        "delete keys, or give the agents more memory",
        capacity_bytes());
  }
  if (database_.log_bytes >= settings_.max_log_bytes &&
      draft.put_bytes() > (use == Use::kData ? 0 : kSmallWriteBytes)) {
    return refusal(
        "the log has reached its limit of {} bytes in the database (max-log-bytes); writes go on once the "
        "database has freed the space of pruned events",
        settings_.max_log_bytes);
  }
  return std::nullopt;
}

}  // namespace muster::core
