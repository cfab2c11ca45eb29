#include "agent/app/systemd.h"

#include <absl/strings/str_replace.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

namespace muster::agent {

base::Result<io::Listener> inherit_or_listen(const io::SocketOptions& options) {
  const int count = sd_listen_fds(/*unset_environment=*/1);
  if (count == 0) return io::Listener::open(options);
  // Only a Unix socket tells the agent its peer's user, which the access rules need.
  if (count != 1 || sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, /*listening=*/1, nullptr, 0) <= 0) {
    return base::Error{base::Code::kInvalid,
                       "socket activation must pass one listening Unix socket: give the socket unit a single "
                       "ListenStream= with a path, and Accept=no"};
  }
  return io::Listener::adopt(Descriptor(SD_LISTEN_FDS_START));
}

SystemdNotifier::SystemdNotifier(uv_loop_t& loop) : watchdog_timer_(loop, [this] { notify_watchdog(); }) {
  constexpr int kNotificationsPerTimeout = 3;
  std::uint64_t timeout_us = 0;
  if (sd_watchdog_enabled(0, &timeout_us) <= 0) return;
  watchdog_interval_ =
      std::chrono::ceil<std::chrono::milliseconds>(std::chrono::microseconds(timeout_us) / kNotificationsPerTimeout);
  notify_watchdog();
}

void SystemdNotifier::notify_watchdog() {
  sd_notify(0, "WATCHDOG=1");
  watchdog_timer_.set(watchdog_interval_);
}

void SystemdNotifier::ready() { sd_notify(0, "READY=1\nSTATUS=Serving"); }

void SystemdNotifier::waiting(const std::string& problem) {
  // systemd reads each line as a command, and this text can come from the database server, so it must stay one line.
  sd_notifyf(0, "STATUS=Waiting for the database: %s",
             absl::StrReplaceAll(problem, {{"\n", " "}, {"\r", " "}}).c_str());
}

void SystemdNotifier::stopping() { sd_notify(0, "STOPPING=1\nSTATUS=Stopping"); }

}  // namespace muster::agent
