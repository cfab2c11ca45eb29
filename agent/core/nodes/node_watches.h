// ZooKeeper's watches. They say only that a node has changed, and last no longer than their connection.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include "agent/core/commit/common.h"
#include "agent/core/nodes/node_client.h"

namespace muster::core {

/// The watches that one client has on one path are a set of these. A lasting watch has a half for the node's data and
/// a half for its children, which can be removed one by one.
enum NodeWatch : unsigned {
  kDataOnce = 1,
  kDataPersistent = 2,
  kDataRecursive = 4,
  kChildrenOnce = 8,
  kChildrenPersistent = 16,
  kChildrenRecursive = 32,

  kAnyOfData = kDataOnce | kDataPersistent | kDataRecursive,
  kAnyOfChildren = kChildrenOnce | kChildrenPersistent | kChildrenRecursive,
  kPersistent = kDataPersistent | kChildrenPersistent,
  kRecursive = kDataRecursive | kChildrenRecursive,
};

class NodeWatches : private Common {
 public:
  NodeWatches(const Common& common, const NodeRoot& root, const Clients& clients);

  /// Says whether there was room for them.
  [[nodiscard]] bool add(NodeClient& watcher, std::string_view path, unsigned watches);
  /// These two say whether the client had any of them.
  bool has(const NodeClient& watcher, std::string_view path, unsigned watches) const;
  bool remove(const NodeClient& watcher, std::string_view path, unsigned watches);

  /// A client's watches on one path count once.
  std::size_t count() const { return count_; }
  std::size_t watched_paths() const { return by_path_.size(); }
  std::size_t watchers() const { return by_client_.size(); }

 private:
  struct Watching {
    NodeClient* watcher = nullptr;
    unsigned watches = 0;
  };
  /// A node has been created, deleted or given new data. The two records have the ACLs as they stood then.
  struct Happening {
    NodeChange change;
    Record subject;
    Record node;
    Record parent;
  };

  void note(const Event& event, const Record& previous);
  void note_key(const Event& event);
  void note_record(const Event& event, const Record& previous);
  void add_happening(NodeChange change, const Record& subject, const Record& node);
  void announce();
  void fire(NodeChange change, std::string_view path, const Record& node);
  void remove(ClientId client, std::string_view path, unsigned watches);
  void forget(ClientId client);

  const NodeRoot& root_;
  TextMap<absl::btree_map<ClientId, Watching>> by_path_;
  absl::btree_map<ClientId, absl::btree_set<std::string, std::less<>>> by_client_;
  std::size_t count_ = 0;
  std::size_t recursive_count_ = 0;
  std::size_t bytes_ = 0;
  std::vector<Happening> happenings_;  ///< In the transaction that is being applied.
  Subscriptions subscriptions_;
};

}  // namespace muster::core
