// Keeps the records of ZooKeeper's nodes in step with the keys, whoever adds or deletes those.
#pragma once

#include "agent/core/model/formats/node_record.h"

namespace muster::core {

class Draft;

/// A parent counts its children, and each transaction that changes them writes the parent's record once. So a node's
/// Stat and its next sequence number are known without a look at the children, and two agents conflict only when they
/// add or delete under one parent at once. Keys outside every tree, and updates of keys, cost nothing here.
///
/// Watchers learn of nodes from these events, so their order matters. Implied parents appear from the top down before
/// the key that implies them. A key goes before its node's record does, and implied parents go after both.
class TreeKeeper {
 public:
  explicit TreeKeeper(Draft& draft) : draft_(draft) {}

  /// A key is about to be added. Says whether that makes a new child, in which case `count_child` must follow the add.
  bool prepare_add(const Record& key);
  void count_child(std::string_view key, const AuthorPtr& author);
  void deleted(std::string_view key, const AuthorPtr& author);

  /// Makes `root` the root of a tree, unless it is in one already. The keys that it has get their parents' records.
  void plant(std::string_view root, const AuthorPtr& author);

  /// A node's record, which may be null. The batch comes to depend on it.
  Record read(std::string_view key);
  /// `previous` is what `read` gave.
  void write(std::string_view key, NodeState state, const Record& previous, AuthorPtr author);

 private:
  bool is_kept(std::string_view key);
  bool has_parent(std::string_view key);
  bool has_key(std::string_view key);
  void imply(std::string_view key, const AuthorPtr& author);

  Draft& draft_;
  bool depends_on_trees_ = false;
  std::size_t reads_ = 0;
};

}  // namespace muster::core
