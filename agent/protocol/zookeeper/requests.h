// The requests that read and write nodes.
#pragma once

#include "agent/protocol/zookeeper/connection.h"

namespace muster::protocol::zookeeper {

/// One request and the means to answer it.
struct Exchange {
  core::Nodes& nodes;
  ZooKeeperConnection& connection;
  Opcode opcode;
  Ticket ticket;
  std::size_t bytes = 0;  ///< The memory that it takes while it waits.
};

/// Whether the work of a read, or the size of its answer, can be far greater than that of a getData.
bool is_listing(Opcode opcode);
/// About the most memory that a request of this size can take.
std::size_t memory_of_request(Opcode opcode, std::size_t frame_bytes);

/// Reads the request's body, and has it answered after all of the connection's earlier requests.
void dispatch(const Exchange& x, Reader& in);

}  // namespace muster::protocol::zookeeper
