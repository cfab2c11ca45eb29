// The readers of a socket, as functions of their input.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tests/fuzz/script.h"

namespace muster::fuzz {

struct Target {
  /// Aborts if a promise is broken.
  void (*run)(std::string_view input);
  /// Well-formed conversations, which use every message between them.
  std::vector<std::string> seeds;
  ValueChanger change_value = change_msgpack;
};

/// Whatever two clients send, the agent writes only frames, comes to rest, and still serves a third.
const Target& agent_target();

/// The same for clients of the ZooKeeper port.
const Target& zookeeper_target();

/// Whatever an agent sends, the library writes only frames, and completes each request exactly once.
const Target& client_target();

}  // namespace muster::fuzz
