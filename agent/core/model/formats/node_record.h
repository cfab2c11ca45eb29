// What ZooKeeper knows of a node beyond its key. This is a stored format: add to it, and never change it.
//
// A tree is a subtree of keys that some agent serves to ZooKeeper's clients. The marker "trees" has each tree's root on
// a line of its value. In a tree, a path is a node if it has a key, or if it has keys below it, which imply it.
//
// A node's record has the node's path as its key, and a NodeState in MessagePack as its value. A node that has never
// had a child, and whose state is otherwise the default, needs no record.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/core/model/record.h"
#include "libclient/base/fields.h"

namespace muster::core {

inline constexpr std::string_view kTreesKey = "trees";

/// Whether `key` lies in one of the trees that the marker lists. The marker may be null.
bool in_tree(const Record& marker, std::string_view key);
/// The marker with one more root.
Record with_tree(const Record& marker, std::string_view root, AuthorPtr author);

struct AclEntry {
  std::int32_t permissions = 0;
  std::string scheme;
  std::string id;

  bool operator==(const AclEntry&) const = default;

  MUSTER_FIELDS(permissions, binary(scheme), binary(id));
};
using Acl = std::vector<AclEntry>;

struct NodeState {
  std::int32_t children = 0;
  std::int64_t creates = 0;  ///< How many children it has ever been given. That is the next sequence number.
  /// When its children last changed. It is 0 if that was in the transaction that wrote this record.
  Revision pzxid = 0;
  std::int64_t step = 0;  ///< How many events come before this record in its transaction.
  bool implied = false;   ///< Whether the node began, or went on, without a key.
  /// Only a container has this, which is how long it stays once it is empty.
  std::optional<std::int64_t> container_ms;
  std::int32_t first_version = 0;  ///< The node's version when its key was added.
  std::int32_t acl_version = 0;
  Acl acl;  ///< It is empty if anyone may do anything.

  MUSTER_FIELDS(children, creates, pzxid, step, implied, container_ms, first_version, acl_version, acl);
};

Record make_node_record(std::string_view key, const NodeState& state, AuthorPtr author);
/// A null record has the default state. One that cannot be read has an ACL that allows nothing.
NodeState node_state(const Record& record);

}  // namespace muster::core
