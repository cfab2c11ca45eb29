#include "agent/core/commit/tree_keeper.h"

#include "agent/core/commit/draft.h"
#include "libclient/base/path.h"

namespace muster::core {
namespace {

/// A batch that reads more nodes than this depends on all of them at once, which is less to send and to check.
constexpr std::size_t kMostSingleReads = 20'000;

/// Giving such a node a key changes its data, so the key starts at version 1.
NodeState as_implied(NodeState state) {
  state.implied = true;
  state.first_version = 1;
  return state;
}

}  // namespace

/// Even an agent that serves no tree must keep one that another agent has only just planted.
bool TreeKeeper::is_kept(std::string_view key) {
  if (!depends_on_trees_) draft_.depend(Dependency::On::kRecord, Kind::kMarker, kTreesKey);
  depends_on_trees_ = true;
  return in_tree(draft_.peek(Kind::kMarker, kTreesKey), key);
}

bool TreeKeeper::has_parent(std::string_view key) { return key != "/" && is_kept(base::parent(key)); }

bool TreeKeeper::has_key(std::string_view key) {
  return static_cast<bool>(draft_.get(Kind::kData, key, Dependency::On::kExistence));
}

Record TreeKeeper::read(std::string_view key) {
  ++reads_;
  if (reads_ < kMostSingleReads) draft_.depend(Dependency::On::kRecord, Kind::kNode, key);
  if (reads_ == kMostSingleReads) draft_.depend(Dependency::On::kPrefix, Kind::kNode, {});
  return draft_.peek(Kind::kNode, key);
}

void TreeKeeper::write(std::string_view key, NodeState state, const Record& previous, AuthorPtr author) {
  state.step = draft_.step_of_amendment(Kind::kNode, key);
  draft_.amend(make_node_record(key, state, std::move(author)), previous);
}

bool TreeKeeper::prepare_add(const Record& key) {
  if (!has_parent(key.key()) || node_state(read(key.key())).implied) return false;
  imply(base::parent(key.key()), key.author());
  return true;
}

/// Makes the path a node, if it is not one.
void TreeKeeper::imply(std::string_view key, const AuthorPtr& author) {
  if (read(key) || has_key(key)) return;
  const bool is_child = has_parent(key);
  if (is_child) imply(base::parent(key), author);
  write(key, as_implied({}), {}, author);
  if (is_child) count_child(key, author);
}

void TreeKeeper::count_child(std::string_view key, const AuthorPtr& author) {
  const Record parent = read(base::parent(key));
  NodeState state = node_state(parent);
  ++state.children;
  ++state.creates;
  state.pzxid = 0;
  write(base::parent(key), std::move(state), parent, author);
}

void TreeKeeper::deleted(std::string_view key, const AuthorPtr& author) {
  if (!is_kept(key)) return;
  if (const Record own = read(key)) {
    NodeState state = node_state(own);
    if (state.children > 0) return write(key, as_implied(std::move(state)), own, author);
    draft_.erase(own, author);
  }
  while (has_parent(key)) {
    key = base::parent(key);
    const Record parent = read(key);
    if (!parent) return;
    NodeState state = node_state(parent);
    --state.children;
    state.pzxid = 0;
    if (state.children > 0 || !state.implied || has_key(key)) return write(key, std::move(state), parent, author);
    draft_.erase(parent, author);
  }
}

void TreeKeeper::plant(std::string_view root, const AuthorPtr& author) {
  if (is_kept(root)) return;
  const Record marker = draft_.peek(Kind::kMarker, kTreesKey);
  const std::vector<Record> keys = draft_.subtree(root);
  absl::btree_map<std::string_view, std::int32_t> children;
  for (const Record& key : keys) {
    // A path is counted in its parent when it is first met.
    bool is_new = children.try_emplace(key.key()).second;
    for (std::string_view path = key.key(); is_new && path != root;) {
      path = base::parent(path);
      is_new = !children.contains(path);
      ++children[path];
    }
  }
  // A smaller tree that lies within this one has its records already.
  for (const auto& [path, count] : children) {
    if (count == 0 || in_tree(marker, path)) continue;
    const NodeState state{.children = count, .creates = count};
    write(path, draft_.peek(Kind::kData, path) ? state : as_implied(state), {}, author);
  }
  draft_.put(with_tree(marker, root, author), marker);
}

}  // namespace muster::core
