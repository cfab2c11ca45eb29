// Moving in from another ZooKeeper.
#pragma once

#include "agent/core/commit/draft.h"
#include "agent/core/nodes/node.h"

namespace muster::core {

struct ImportedNode {
  std::string path;
  std::optional<std::string> data;
  Acl acl;
  Stat stat;
};

/// Adds the nodes with their versions, ACLs and sequence numbers. The root is first, and a parent comes before its
/// children. Revisions move past the nodes' old zxids, which may be in use as fencing tokens.
///
/// It gives an error if a node cannot be held here or exists already. The caller must then roll the draft back.
std::optional<Error> plan_import(Draft& draft, const NodeRoot& root, const std::vector<ImportedNode>& nodes,
                                 const AuthorPtr& author);

}  // namespace muster::core
