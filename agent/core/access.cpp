#include "agent/core/access.h"

#include <fmt/format.h>

#include <algorithm>

#include "libclient/base/msgpack.h"
#include "libclient/base/path.h"

namespace muster::core {

bool Access::allows(const Peer& peer, Right right, std::string_view path) const {
  return rules_.empty() || std::ranges::any_of(rules_, [&](const Rule& rule) {
           const bool applies = rule.uid == peer.uid || (rule.gid && std::ranges::count(peer.gids, *rule.gid) > 0);
           return applies && rule.right >= right && base::within(path, rule.path);
         });
}

std::vector<std::string> Access::subtrees(const Peer& peer, Right right, std::string_view path) const {
  if (allows(peer, right, path)) return {std::string(path)};
  std::vector<std::string> found;
  for (const Rule& rule : rules_) {
    if (base::within(rule.path, path) && allows(peer, right, rule.path)) found.push_back(rule.path);
  }
  return found;
}

std::optional<base::Error> Access::admit(const Peer& peer, Right right, std::string& path) const {
  if (auto error = base::normalize(path)) return error;
  if (allows(peer, right, path)) return std::nullopt;
  return denial(peer, right, path);
}

base::Error Access::denial(const Peer& peer, Right right, std::string_view path) {
  return {base::Code::kDenied, fmt::format("no rule in the agent's configuration gives uid {} {} access to {}",
                                           peer.uid, base::name_of(right), base::quote(path))};
}

}  // namespace muster::core
