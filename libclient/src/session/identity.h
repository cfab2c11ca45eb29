// Which session the client has.
#pragma once

#include <string>

#include "libclient/base/ids.h"

namespace muster::client {

struct Identity {
  base::SessionId id{};  ///< 0 while there is no session.
  std::string secret;    ///< A resume proves with it that the session is this client's.
  base::RegistryId registry{};
  bool owns = false;  ///< Whether the session was ever given an ephemeral key, a lock or a task.
};

}  // namespace muster::client
