#include "agent/core/nodes/node_planner.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "libclient/base/path.h"

namespace muster::core {
namespace {

using On = Dependency::On;

constexpr auto kSystemPaths = std::to_array<std::string_view>({"/zookeeper", "/zookeeper/config", "/zookeeper/quota"});
/// ZooKeeper keeps a TTL in 40 bits.
constexpr std::int64_t kMaxNodeTtlMs = (std::int64_t{1} << 40) - 1;

bool has_ttl(CreateMode mode) { return mode == CreateMode::kTtl || mode == CreateMode::kTtlSequential; }
bool is_sequential(CreateMode mode) {
  return mode == CreateMode::kSequential || mode == CreateMode::kEphemeralSequential ||
         mode == CreateMode::kTtlSequential;
}

/// All before the last slash, as ZooKeeper takes it before it has checked the rest.
std::optional<std::string_view> parent_path(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  if (slash == std::string_view::npos || path.find('\0') != std::string_view::npos) return std::nullopt;
  return path.substr(0, slash);
}

}  // namespace

bool is_system_path(std::string_view path) { return path == "/" || std::ranges::count(kSystemPaths, path) > 0; }

void prepare_root(Draft& draft, const NodeRoot& root, const AuthorPtr& author) {
  TreeKeeper& tree = draft.tree();
  tree.plant(root.key(), author);
  for (const std::string_view path : kSystemPaths) {
    const std::string key = root.key_of(path);
    if (tree.read(key) || draft.get(Kind::kData, key, On::kExistence)) continue;
    if (path == "/zookeeper/config") {
      tree.write(key, {.acl_version = -1, .acl = {{kMayRead, "world", "anyone"}}}, {}, author);
    }
    draft.put(Record({.key = key, .author = author}), {});
    // ZooKeeper is born with these nodes, so they use up no sequence number.
    const Record parent = tree.read(base::parent(key));
    NodeState state = node_state(parent);
    --state.creates;
    tree.write(base::parent(key), std::move(state), parent, author);
  }
}

NodeResult<Node> NodePlanner::plan(const NodeWrite& write) {
  switch (write.verb) {
    case NodeWrite::Verb::kCreate:
      return create(write);
    case NodeWrite::Verb::kDelete:
      return erase(write);
    case NodeWrite::Verb::kSetData:
      return set_data(write);
    case NodeWrite::Verb::kSetAcl:
      return set_acl(write);
    case NodeWrite::Verb::kCheck:
      break;
  }
  return check(write);
}

/// A permission of 0 needs nothing of the ACL.
NodeResult<Node> NodePlanner::open(std::string_view path, std::int32_t permission, On on) {
  const std::string key = root_.key_of(path);
  // The store takes no other text as the key of a record or of a dependency.
  if (!base::is_normal(key)) return NodeError::kNoNode;
  Node node(draft_.get(Kind::kData, key, on), draft_.tree().read(key));
  if (!node.exists()) {
    if (key != root_.key()) return NodeError::kNoNode;
    // Someone has deleted all the keys since this client connected.
    prepare_root(draft_, root_, author_);
    node = Node({}, draft_.tree().read(key));
  }
  if (permission != 0 && !credentials_.allowed(node.state.acl, permission)) return NodeError::kNoAuth;
  return node;
}

bool NodePlanner::has_version(const Node& node, std::int32_t version) const {
  if (version == kAnyVersion) return true;
  return version == (node.key ? node.version_after(draft_.version_of(node.key)) : 0);
}

Ttl NodePlanner::start_ttl(std::int64_t length_ms) const {
  Ttl ttl = core::start_ttl(*this, length_ms);
  ttl.of_node = true;
  return ttl;
}

Record NodePlanner::put_key(std::string_view key, const NodeWrite& write, KeyDetail detail, SessionId owner,
                            const Record& previous) {
  detail.null = !write.data;
  detail.step = draft_.next_step();
  if (!previous) detail.created_step = detail.step;
  const std::string_view value = write.data ? std::string_view(*write.data) : "";
  Record record({.key = key, .value = value, .detail = detail_text(detail), .owner = owner, .author = author_});
  draft_.put(record, previous);
  return record;
}

NodeResult<Node> NodePlanner::create(const NodeWrite& write) {
  const std::optional<std::string_view> above = parent_path(write.path);
  const bool known_mode = write.mode >= CreateMode::kPersistent && write.mode <= CreateMode::kTtlSequential;
  const bool fitting_ttl = has_ttl(write.mode) ? write.ttl_ms > 0 && write.ttl_ms <= kMaxNodeTtlMs : write.ttl_ms < 0;
  if (!known_mode || !fitting_ttl || !above) return NodeError::kBadArguments;
  std::optional<Acl> acl = credentials_.resolve(write.acl);
  if (!acl) return NodeError::kInvalidAcl;
  const NodeResult<Node> parent = open(*above, kMayCreate, On::kExistence);
  if (!parent) return parent.error;

  std::string path = write.path;
  if (is_sequential(write.mode)) path += fmt::format("{:010}", static_cast<std::int32_t>(parent.value.state.creates));
  const std::string key = root_.key_of(path);
  if (!is_node_path(path) || key.size() > base::kMaxKeyBytes) return NodeError::kBadArguments;
  // No child can come or go without a change to its parent's record, on which the batch now depends.
  if (draft_.peek(Kind::kData, key) || draft_.peek(Kind::kNode, key)) return NodeError::kNodeExists;
  if (parent.value.key && parent.value.key.owner() != SessionId{}) return NodeError::kEphemeralParent;

  NodeState state{.acl = std::move(*acl)};
  if (write.mode == CreateMode::kContainer) state.container_ms = to_ms(settings_.zookeeper_container_delay);
  if (state.container_ms || !state.acl.empty()) draft_.put(make_node_record(key, state, author_), {});
  KeyDetail detail;
  if (has_ttl(write.mode)) detail.ttl = start_ttl(write.ttl_ms);
  return Node(put_key(key, write, detail, is_ephemeral(write.mode) ? session_ : SessionId{}, {}), {});
}

NodeResult<Node> NodePlanner::erase(const NodeWrite& write) {
  const std::optional<std::string_view> above = parent_path(write.path);
  if (!above || is_system_path(write.path)) return NodeError::kBadArguments;
  const NodeResult<Node> parent = open(*above, kMayDelete, On::kExistence);
  if (!parent) return parent.error;
  const NodeResult<Node> node = open(write.path, 0, On::kRecord);
  if (!node) return node.error;
  if (!has_version(node.value, write.version)) return NodeError::kBadVersion;
  if (node.value.state.children > 0 || !node.value.key) return NodeError::kNotEmpty;

  // An implied parent would go with its last child. ZooKeeper's clients expect it to stay, so it gets a key.
  if (!parent.value.key && parent.value.state.children == 1) {
    draft_.put(Record({.key = parent.value.record.key(), .author = author_}), {});
  }
  draft_.erase(node.value.key, author_);
  return Node();
}

NodeResult<Node> NodePlanner::set_data(const NodeWrite& write) {
  if (!is_node_path(write.path)) return NodeError::kBadArguments;
  // As with plain puts, agents that write one node whatever its version do not conflict.
  NodeResult<Node> node = open(write.path, kMayWrite, write.version == kAnyVersion ? On::kExistence : On::kRecord);
  if (!node) return node;
  const Record previous = node.value.key;
  const SessionId owner = previous ? previous.owner() : SessionId{};
  // Any of ZooKeeper's clients may set another's ephemeral node, but a native client's ephemeral key is its own.
  const SessionDetail* owner_detail = session_table_.find(owner);
  if (owner != SessionId{} && (owner_detail == nullptr || !owner_detail->zookeeper)) return NodeError::kNoAuth;
  if (!has_version(node.value, write.version)) return NodeError::kBadVersion;
  const std::string_view key = previous ? previous.key() : node.value.record.key();
  const KeyDetail old = key_detail(previous);
  KeyDetail detail{.created_step = old.created_step};
  // A node's TTL starts again. A native client's is dropped, as it is by a plain put.
  if (old.ttl && old.ttl->of_node) {
    draft_.depend(On::kRecord, Kind::kData, key);
    detail.ttl = start_ttl(old.ttl->length_ms);
  }
  node.value.key = put_key(key, write, detail, owner, previous);
  return node;
}

NodeResult<Node> NodePlanner::set_acl(const NodeWrite& write) {
  if (!is_node_path(write.path)) return NodeError::kBadArguments;
  std::optional<Acl> acl = credentials_.resolve(write.acl);
  if (!acl) return NodeError::kInvalidAcl;
  NodeResult<Node> found = open(write.path, kMayAdminister, On::kRecord);
  if (!found) return found;
  const Node& node = found.value;
  if (write.version != kAnyVersion && write.version != node.state.acl_version) return NodeError::kBadVersion;

  NodeState state = node.state;
  // The new record must say when the children last changed, which is not known until that is committed.
  if (state.creates > 0 && state.pzxid == 0) {
    if (!node.record.committed()) draft_.postpone();
    state.pzxid = node.record.revision() - state.step;
  }
  state.acl = std::move(*acl);
  ++state.acl_version;
  const Record record = make_node_record(root_.key_of(write.path), state, author_);
  draft_.put(record, node.record);
  return Node(node.key, record);
}

NodeResult<Node> NodePlanner::check(const NodeWrite& write) {
  if (!is_node_path(write.path)) return NodeError::kBadArguments;
  NodeResult<Node> node = open(write.path, kMayRead, On::kRecord);
  if (node && !has_version(node.value, write.version)) return NodeError::kBadVersion;
  return node;
}

}  // namespace muster::core
