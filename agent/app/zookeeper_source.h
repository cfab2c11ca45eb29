// Reads the tree of a running ZooKeeper, as one of its clients.
#pragma once

#include <string>
#include <vector>

#include "agent/core/nodes/node_import.h"

namespace muster::agent {

struct SourceTree {
  std::vector<core::ImportedNode> nodes;  ///< All that are not ephemeral, apart from ZooKeeper's own.
  std::size_t ephemerals = 0;
  bool changed = false;  ///< Whether the server committed anything while it was being read.
};

/// `servers` is a connect string, as in "zk1:2181,zk2:2181/chroot". Each of `logins` is "USER:PASSWORD".
base::Result<SourceTree> read_zookeeper(const std::string& servers, const std::vector<std::string>& logins);

}  // namespace muster::agent
