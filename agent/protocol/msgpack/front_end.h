// Muster's own protocol, which is MessagePack-RPC. docs/protocol.md describes it.
#pragma once

#include "agent/protocol/connection.h"

namespace muster::protocol {

class MsgpackFrontEnd final : public FrontEnd {
 public:
  MsgpackFrontEnd();
  std::shared_ptr<Connection> connect(std::shared_ptr<ConnectionPool> pool, core::Peer peer) override;

  struct Buffers;

 private:
  std::shared_ptr<Buffers> buffers_;
};

}  // namespace muster::protocol
