#include "agent/core/commit/key_rules.h"

#include <fmt/format.h>

#include "libclient/base/path.h"

namespace muster::core {

std::optional<Error> check_value(std::string_view key, std::string_view value) {
  if (value.size() <= base::kMaxValueBytes) return std::nullopt;
  return Error{Code::kLimit,
               fmt::format("the value for {} has {} bytes; the limit is 1 MiB", base::quote(key), value.size())};
}

std::optional<Error> check_ttl(std::string_view key, std::int64_t ttl_ms) {
  if (ttl_ms >= 0 && ttl_ms <= base::kMaxTtl.count()) return std::nullopt;
  return Error{ttl_ms < 0 ? Code::kInvalid : Code::kLimit,
               fmt::format("the TTL for {} is {} ms; the limit is from 1 ms to 3,650 days", base::quote(key), ttl_ms)};
}

ClockReading read_clock(const Common& common) {
  return {common.settings_.agent, to_ms(common.timers_.now().time_since_epoch()), common.settings_.boot};
}

Ttl start_ttl(const Common& common, std::int64_t length_ms) {
  return {length_ms, read_clock(common), common.database_.now_ms() + length_ms};
}

std::optional<Error> check_ownership(const Record& record, const Record& previous) {
  if (!previous || previous.owner() == record.owner()) return std::nullopt;
  const std::string key = base::quote(record.key());
  if (previous.owner() == SessionId{}) {
    return Error{Code::kOwnership, fmt::format("the key {} is persistent; delete it to make it ephemeral", key)};
  }
  const Author& owner = *previous.author();
  return Error{Code::kOwnership, fmt::format("the key {} is ephemeral, and belongs to {} (pid {} on {})", key,
                                             base::quote(owner.name), owner.pid, base::quote(owner.host))};
}

}  // namespace muster::core
