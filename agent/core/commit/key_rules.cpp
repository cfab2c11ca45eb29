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

}  // namespace muster::core
