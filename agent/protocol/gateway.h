// All of an agent's connections, and the limits that keep one client from costing the others.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include "agent/protocol/connection.h"

namespace muster::protocol {

/// The gateway does no I/O. After the core has been stepped, the driver acts on the `traffic` of each connection in
/// `take_needing_flush`.
class Gateway {
 public:
  explicit Gateway(core::Agent& agent);

  ConnectionId accept(FrontEnd& front_end, core::Peer peer);
  void receive(ConnectionId id, std::string_view bytes);
  void sent(ConnectionId id, std::size_t bytes) { connections_.at(id)->sent(bytes); }
  /// The socket is gone. If the client closed it, its session ends at once.
  void closed(ConnectionId id, bool by_client);
  std::vector<ConnectionId> take_needing_flush();
  Traffic traffic(ConnectionId id);

 private:
  void dismiss_all();
  void drop_dismissed();
  bool admit(const Connection& connection);
  void uncount(const Connection& connection);
  void drop_oldest_unfinished();

  std::shared_ptr<ConnectionPool> pool_;
  absl::btree_map<ConnectionId, std::shared_ptr<Connection>> connections_;
  /// The connections that count towards the limit, by their processes.
  absl::btree_map<std::string, absl::btree_set<ConnectionId>> by_process_;
  bool short_of_room_ = false;
  core::Timer room_timer_;
  core::Subscriptions subscriptions_;
};

}  // namespace muster::protocol
