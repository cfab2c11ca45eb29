// What the core keeps for each connection of a ZooKeeper client.
#pragma once

#include "agent/core/nodes/acl.h"
#include "agent/core/sessions/client.h"
#include "agent/core/sync/poller.h"

namespace muster::core {

/// The numbers are ZooKeeper's.
enum class NodeChange : std::int32_t { kCreated = 1, kDeleted = 2, kDataChanged = 3, kChildrenChanged = 4 };

/// A connection derives from this as well as from Client.
class NodeClient {
 public:
  explicit NodeClient(Client& its_client) : client(its_client), credentials(client.principal.peer().address) {}
  virtual ~NodeClient() = default;

  /// One of its watches has fired. It must hear of that before any answer that is given later.
  virtual void node_changed(NodeChange change, std::string_view path) = 0;
  /// Closes the connection at once. The client will connect again, and set its watches again.
  virtual void cut_off() = 0;

  Client& client;
  Credentials credentials;
  /// Whether one of its writes has failed for want of the database. Those behind it must then not take effect.
  bool lost_a_write = false;
  /// Its reads come from memory, so the agent follows the tree promptly for as long as it has such a client.
  Poller::Interest interest;
};

}  // namespace muster::core
