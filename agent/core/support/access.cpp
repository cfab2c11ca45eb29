#include "agent/core/support/access.h"

#include <fmt/format.h>

#include <algorithm>

#include "libclient/base/msgpack.h"
#include "libclient/base/path.h"

namespace muster::core {

bool Principal::may(Right right, std::string_view path) const {
  return rules_.empty() || std::ranges::any_of(rules_, [&](const Rule& rule) {
           const bool applies = rule.uid == peer_.uid || (rule.gid && std::ranges::count(peer_.gids, *rule.gid) > 0);
           return applies && rule.right >= right && base::within(path, rule.path);
         });
}

std::vector<std::string> Principal::subtrees(Right right, std::string_view path) const {
  if (may(right, path)) return {std::string(path)};
  std::vector<std::string> found;
  for (const Rule& rule : rules_) {
    if (base::within(rule.path, path) && may(right, rule.path)) found.push_back(rule.path);
  }
  return found;
}

std::optional<Error> Principal::authorize(Right right, std::string& path) const {
  if (auto error = base::normalize(path)) return error;
  if (may(right, path)) return std::nullopt;
  return denial(right, path);
}

Error Principal::denial(Right right, std::string_view path) const {
  return {Code::kDenied, fmt::format("no rule in the agent's configuration gives uid {} {} access to {}", peer_.uid,
                                     base::name_of(right), base::quote(path))};
}

}  // namespace muster::core
