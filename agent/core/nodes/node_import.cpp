#include "agent/core/nodes/node_import.h"

#include <fmt/format.h>

#include "agent/core/commit/key_rules.h"
#include "agent/core/nodes/node_planner.h"
#include "agent/core/sync/rewind.h"
#include "libclient/base/path.h"

namespace muster::core {
namespace {

/// JSON's readers count exactly up to twice this. A ZooKeeper gets here only after a million elections.
constexpr Revision kMaxImportedZxid = Revision{1} << 52U;

Error refusal(const ImportedNode& node, std::string_view reason) {
  return {Code::kInvalid, fmt::format("the node {} {}", base::quote(node.path), reason)};
}

std::optional<Error> add_key(Draft& draft, const std::string& key, const ImportedNode& node, const AuthorPtr& author) {
  const bool is_root = node.path == "/";
  if (!is_node_path(node.path) || key.size() > base::kMaxKeyBytes) {
    return refusal(node, "cannot be a key, which is printable and has at most 1,024 bytes with the root");
  }
  if (auto error = check_value(key, node.data.value_or(""))) return error;
  const Record previous = draft.peek(Kind::kData, key);
  if (previous || (!is_root && draft.peek(Kind::kNode, key))) {
    return refusal(node, fmt::format("exists here already, as {}; delete the root's keys first, or choose another root",
                                     base::quote(key)));
  }
  draft.put(
      Record(
          {.key = key, .value = node.data.value_or(""), .detail = detail_text({.null = !node.data}), .author = author}),
      {});
  return std::nullopt;
}

/// The node's children have all been added by now.
std::optional<Error> add_state(Draft& draft, const std::string& key, const ImportedNode& node,
                               const AuthorPtr& author) {
  std::optional<Acl> acl = Credentials("").resolve(node.acl);
  if (!acl) return refusal(node, "has an ACL with a scheme other than world, digest and ip; change that first");
  const Record previous = draft.tree().read(key);
  NodeState state = node_state(previous);
  // ZooKeeper shows twice its count of creates, less the children that are left.
  const std::int64_t creates =
      (static_cast<std::uint32_t>(node.stat.cversion) + static_cast<std::uint32_t>(node.stat.num_children)) / 2;
  state.creates = node.path == "/" ? std::max(state.creates, creates) : creates;
  state.first_version = node.stat.version;
  state.acl_version = node.stat.aversion;
  state.acl = std::move(*acl);
  if (previous || creates > 0 || state.first_version != 0 || state.acl_version != 0 || !state.acl.empty()) {
    draft.tree().write(key, std::move(state), previous, author);
  }
  return std::nullopt;
}

}  // namespace

std::optional<Error> plan_import(Draft& draft, const NodeRoot& root, const std::vector<ImportedNode>& nodes,
                                 const AuthorPtr& author) {
  Revision last_zxid = 0;
  for (const ImportedNode& node : nodes) last_zxid = std::max({last_zxid, node.stat.mzxid, node.stat.pzxid});
  plan_skip(draft, std::min(last_zxid, kMaxImportedZxid), author);
  prepare_root(draft, root, author);
  draft.depend(Dependency::On::kPrefix, Kind::kData, root.key());
  for (const ImportedNode& node : nodes) {
    if (auto error = add_key(draft, root.key_of(node.path), node, author)) return error;
  }
  for (const ImportedNode& node : nodes) {
    if (auto error = add_state(draft, root.key_of(node.path), node, author)) return error;
  }
  return std::nullopt;
}

}  // namespace muster::core
