// What the parts of a session share.
#pragma once

#include "libclient/src/logic/calls.h"
#include "libclient/src/logic/lease.h"
#include "libclient/src/logic/timers.h"

namespace muster::client {

struct Context {
  explicit Context(Duration session_timeout) : lease(session_timeout) {}

  Time now() const { return timers.now(); }

  Timers timers;
  Calls calls{timers};
  Lease lease;
  base::SessionId session{};
  bool owns = false;  ///< Whether the session was ever given an ephemeral key, a lock or a task.
};

}  // namespace muster::client
