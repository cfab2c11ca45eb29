// Socket activation and status notifications. They do nothing unless systemd started the agent.
#pragma once

#include <chrono>
#include <string>

#include "agent/io/listener.h"
#include "agent/io/loop.h"

namespace muster::agent {

/// The socket that systemd holds for the agent, if there is one; otherwise a new one.
base::Result<io::Listener> inherit_or_listen(const io::SocketOptions& options);

/// Reports the agent's state, and notifies the watchdog while the event loop runs, even in a database outage.
class SystemdNotifier {
 public:
  explicit SystemdNotifier(uv_loop_t& loop);

  static void ready();
  static void waiting(const std::string& problem);
  static void stopping();

 private:
  void notify_watchdog();

  std::chrono::milliseconds watchdog_interval_{0};
  Alarm watchdog_timer_;
};

}  // namespace muster::agent
