#include "agent/core/nodes/node_reads.h"

#include "agent/core/sessions/sessions.h"
#include "libclient/base/path.h"

namespace muster::core {
namespace {

std::int32_t count_children(const std::vector<Record>& parents) {
  std::int32_t count = 0;
  for (const Record& parent : parents) count += node_state(parent).children;
  return count;
}

}  // namespace

/// The root is there even if all its keys have been deleted.
std::optional<Node> NodeReads::find(std::string_view path) const {
  const std::string key = root_.key_of(path);
  Node node = find_node(replica_.records(), key);
  if (!node.exists() && key != root_.key()) return std::nullopt;
  return node;
}

NodeResult<Node> NodeReads::open(const NodeClient& reader, std::string_view path, std::int32_t permissions) const {
  std::optional<Node> node = find(path);
  if (!node) return NodeError::kNoNode;
  if (!reader.credentials.allowed(node->state.acl, permissions)) return NodeError::kNoAuth;
  return std::move(*node);
}

NodeResult<Stat> NodeReads::exists(NodeClient& reader, std::string_view path, bool watch) {
  if (path.find('\0') != std::string_view::npos) return NodeError::kBadArguments;
  if (watch && !watches_.add(reader, path, kDataOnce)) return NodeError::kQuotaExceeded;
  const std::optional<Node> node = find(path);
  if (!node) return NodeError::kNoNode;
  return node->stat();
}

NodeResult<Node> NodeReads::get(NodeClient& reader, std::string_view path, bool watch) {
  NodeResult<Node> node = open(reader, path, kMayRead);
  if (node && watch && !watches_.add(reader, path, kDataOnce)) return NodeError::kQuotaExceeded;
  node.value.forget_acl();
  return node;
}

NodeResult<Children> NodeReads::children(NodeClient& reader, std::string_view path, bool watch) {
  const NodeResult<Node> node = open(reader, path, kMayRead);
  if (!node) return node.error;
  if (watch && !watches_.add(reader, path, kChildrenOnce)) return NodeError::kQuotaExceeded;

  const std::string prefix = prefix_below(root_.key_of(path));
  Children children{.stat = node.value.stat(), .prefix_size = prefix.size()};
  children.records.reserve(node.value.state.children);
  const Records& records = replica_.records();
  records.for_each_child(prefix, [&](std::string_view child, const Record& first) {
    if (first.key() == child) {
      children.records.push_back(first);
    } else if (Record implied = records.find(Kind::kNode, child); implied && !records.find(Kind::kData, child)) {
      children.records.push_back(std::move(implied));
    }
  });
  reader.client.count_scan(children.records.size());
  return children;
}

/// The records of the node and of those below it. Every node that has children is among them.
std::vector<Record> NodeReads::parents_in(std::string_view key) const {
  std::vector<Record> parents = replica_.records().with_prefix(Kind::kNode, prefix_below(key));
  if (Record own = replica_.records().find(Kind::kNode, key); own && key != "/") parents.push_back(std::move(own));
  return parents;
}

NodeResult<std::int32_t> NodeReads::descendants(const NodeClient& reader, std::string_view path) const {
  if (const NodeResult<Node> node = open(reader, path, kMayRead); !node) return node.error;
  const std::vector<Record> parents = parents_in(root_.key_of(path));
  reader.client.count_scan(parents.size());
  return count_children(parents);
}

NodeResult<ShownAcl> NodeReads::acl(const NodeClient& reader, std::string_view path) const {
  const NodeResult<Node> node = open(reader, path, kMayRead | kMayAdminister);
  if (!node) return node.error;
  return ShownAcl{reader.credentials.show(node.value.state.acl), node.value.stat()};
}

std::vector<std::string> NodeReads::ephemerals(const NodeClient& reader, std::string_view prefix) const {
  const std::vector<Record> owned = replica_.records().owned_by(reader.client.session->id);
  reader.client.count_scan(owned.size());
  std::vector<std::string> paths;
  for (const Record& record : owned) {
    if (record.kind() != Kind::kData || !base::within(record.key(), root_.key())) continue;
    if (const std::string_view path = root_.path_of(record.key()); path.starts_with(prefix)) paths.emplace_back(path);
  }
  return paths;
}

bool NodeReads::restore(NodeClient& reader, const FormerWatches& former) {
  bool fits = true;
  const auto set = [&](const std::string& path, unsigned watches) {
    fits = fits && watches_.add(reader, path, watches);
  };
  const auto set_or_fire = [&](const std::string& path, unsigned watch, Revision Stat::* zxid, NodeChange change) {
    const std::optional<Node> node = find(path);
    if (!node) return reader.node_changed(NodeChange::kDeleted, path);
    if (node->stat().*zxid > former.seen) return reader.node_changed(change, path);
    set(path, watch);
  };
  for (const std::string& path : former.data) set_or_fire(path, kDataOnce, &Stat::mzxid, NodeChange::kDataChanged);
  for (const std::string& path : former.absent) {
    if (find(path)) {
      reader.node_changed(NodeChange::kCreated, path);
    } else {
      set(path, kDataOnce);
    }
  }
  for (const std::string& path : former.children) {
    set_or_fire(path, kChildrenOnce, &Stat::pzxid, NodeChange::kChildrenChanged);
  }
  for (const std::string& path : former.persistent) set(path, kPersistent);
  for (const std::string& path : former.recursive) set(path, kRecursive);
  return fits;
}

TreeSize NodeReads::size() {
  if (size_revision_ == replica_.revision() || timers_.now() < size_expires_at_) return size_;
  size_revision_ = replica_.revision();
  size_expires_at_ = timers_.now() + 1s;
  size_ = {.nodes = 1 + static_cast<std::size_t>(count_children(parents_in(root_.key())))};
  for (const auto& [id, session] : session_table_.all()) {
    if (session.zookeeper) ++size_.sessions;
    for (const Record& record : replica_.records().owned_by(id)) {
      if (record.kind() == Kind::kData && base::within(record.key(), root_.key())) ++size_.ephemerals;
    }
  }
  return size_;
}

}  // namespace muster::core
