// ZooKeeper's client protocol. docs/zookeeper.md describes it.
#pragma once

#include "agent/protocol/connection.h"

namespace muster::protocol {

namespace zookeeper {
struct Port;
}

class ZooKeeperFrontEnd final : public FrontEnd {
 public:
  /// Monitors are told `number`, and that the port has been open since `now`.
  ZooKeeperFrontEnd(std::uint16_t number, core::Instant now);
  std::shared_ptr<Connection> connect(std::shared_ptr<ConnectionPool> pool, core::Peer peer) override;

 private:
  std::shared_ptr<zookeeper::Port> port_;
};

}  // namespace muster::protocol
