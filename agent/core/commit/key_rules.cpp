#include "agent/core/commit/key_rules.h"

#include <fmt/format.h>

#include "libclient/base/path.h"

namespace muster::core {

std::optional<Error> check_value(std::string_view key, std::string_view value) {
  if (value.size() <= base::kMaxValueBytes) return std::nullopt;
  return Error{Code::kLimit,
               fmt::format("the value for {} has {} bytes; the limit is 1 MiB", base::quote(key), value.size())};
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

std::optional<Error> check_growth(const Settings& settings, Draft::Usage before, Draft::Usage after) {
  if (after.keys > settings.max_keys && after.keys > before.keys) {
    return Error{Code::kLimit, fmt::format("the namespace is limited to {} keys (max-keys)", settings.max_keys)};
  }
  if (after.bytes > settings.max_bytes && after.bytes > before.bytes) {
    return Error{Code::kLimit, fmt::format("the namespace is limited to {} bytes (max-bytes)", settings.max_bytes)};
  }
  return std::nullopt;
}

}  // namespace muster::core
