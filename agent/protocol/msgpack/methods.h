// The protocol's methods, and the call to the core that each one makes.
#pragma once

#include "agent/protocol/msgpack/connection.h"

namespace muster::protocol {

/// Carries out a request that takes about `bytes` of memory, or refuses it.
void dispatch(const core::Services& core, MsgpackConnection& connection, const wire::Envelope& request,
              std::size_t bytes);

}  // namespace muster::protocol
