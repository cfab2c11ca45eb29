// What the agent and systemd say to each other. None of it has any effect when systemd did not start the agent.
#pragma once

#include <chrono>
#include <string>

#include "agent/io/listener.h"
#include "agent/io/loop.h"

namespace muster::agent {

/// The socket that systemd holds for the agent, if there is one; otherwise a new one.
base::Result<io::Listener> inherit_or_listen(const io::SocketOptions& options);

/// Reports the agent's state, and feeds the watchdog for as long as the loop turns, with or without a database.
class SystemdNotifier {
 public:
  explicit SystemdNotifier(uv_loop_t& loop);

  static void ready();
  static void waiting(const std::string& problem);
  static void stopping();

 private:
  void feed_watchdog();

  std::chrono::milliseconds feed_interval_{0};
  Alarm feed_;
};

}  // namespace muster::agent
