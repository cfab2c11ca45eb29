// Keeps the agent reachable when its socket is removed, as a cleaner of temporary files may do.
#pragma once

#include <spdlog/spdlog.h>

#include <chrono>
#include <functional>
#include <utility>

#include "agent/io/listener.h"
#include "agent/io/loop.h"

namespace muster::io {

/// Repairs a listener once a second. Clients that are connected are served throughout.
class ListenerWatch {
 public:
  /// `replaced` is given each new listening socket.
  ListenerWatch(uv_loop_t& loop, Listener& listener, std::function<void(int fd)> replaced)
      : listener_(listener), replaced_(std::move(replaced)), alarm_(loop, [this] { check(); }) {
    alarm_.set(kInterval);
  }

 private:
  static constexpr std::chrono::seconds kInterval{1};

  void check() {
    const base::Result<Descriptor> old_socket = listener_.repair();
    if (!old_socket && !failing_) spdlog::error("the socket is gone, and the agent {}", old_socket.error().message);
    failing_ = !old_socket;
    if (old_socket && *old_socket) {
      spdlog::warn("the socket {} was removed or replaced; the agent has made it again", listener_.path());
      replaced_(listener_.fd());
    }
    alarm_.set(kInterval);
  }

  Listener& listener_;
  std::function<void(int fd)> replaced_;
  Alarm alarm_;
  bool failing_ = false;
};

}  // namespace muster::io
