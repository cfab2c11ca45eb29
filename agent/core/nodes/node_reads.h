// What ZooKeeper's clients read. Each is answered at once from the replica, and may leave a watch.
#pragma once

#include "agent/core/nodes/node_watches.h"

namespace muster::core {

struct Children {
  Stat stat;
  /// A record for each child. The child's name is what follows the first `prefix_size` bytes of its key.
  std::vector<Record> records;
  std::size_t prefix_size = 0;
};

struct ShownAcl {
  Acl acl;
  Stat stat;

  MUSTER_FIELDS(acl, stat);
};

/// The watches that a client had on its last connection.
struct FormerWatches {
  Revision seen = 0;
  std::vector<std::string> data;
  std::vector<std::string> absent;  ///< Data watches on nodes that did not exist.
  std::vector<std::string> children;
  std::vector<std::string> persistent;
  std::vector<std::string> recursive;
};

struct TreeSize {
  std::size_t nodes = 0;
  std::size_t ephemerals = 0;
  std::size_t sessions = 0;
};

class NodeReads : private Common {
 public:
  NodeReads(const Common& common, const NodeRoot& root, NodeWatches& watches)
      : Common(common), root_(root), watches_(watches) {}

  Revision zxid() const { return replica_.revision(); }
  /// It goes through the whole tree, so it is worked out at most once a second.
  TreeSize size();

  NodeResult<Stat> exists(NodeClient& reader, std::string_view path, bool watch);
  NodeResult<Node> get(NodeClient& reader, std::string_view path, bool watch);
  NodeResult<Children> children(NodeClient& reader, std::string_view path, bool watch);
  NodeResult<std::int32_t> descendants(const NodeClient& reader, std::string_view path) const;
  NodeResult<ShownAcl> acl(const NodeClient& reader, std::string_view path) const;
  /// The paths of the session's ephemeral nodes that start with these bytes.
  std::vector<std::string> ephemerals(const NodeClient& reader, std::string_view prefix) const;
  /// Sets the watches again, or fires those whose nodes have changed since. Says whether there was room for them.
  bool restore(NodeClient& reader, const FormerWatches& former);

 private:
  std::optional<Node> find(std::string_view path) const;
  NodeResult<Node> open(const NodeClient& reader, std::string_view path, std::int32_t permissions) const;
  std::vector<Record> parents_in(std::string_view key) const;

  const NodeRoot& root_;
  NodeWatches& watches_;
  TreeSize size_;
  Revision size_revision_ = -1;
  Instant size_expires_at_;
};

}  // namespace muster::core
