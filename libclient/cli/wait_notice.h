// Saying why a command is taking long.
#pragma once

#include <csignal>
#include <ctime>
#include <optional>
#include <string>

#include "libclient/cli/clock.h"

namespace muster::cli {

/// A command that has waited for this long says what it is waiting for.
inline constexpr Millis kNoticeDelay(2000);

/// Reports `message` if it is still alive after kNoticeDelay, even while the program is in a blocking call. It uses a
/// timer and SIGRTMAX, because a second thread would make it unsafe to fork.
class WaitNotice {
 public:
  explicit WaitNotice(std::string_view message);
  WaitNotice(const WaitNotice&) = delete;
  WaitNotice& operator=(const WaitNotice&) = delete;
  ~WaitNotice();

 private:
  std::string line_;
  std::optional<timer_t> timer_;
  struct sigaction previous_action_{};
};

}  // namespace muster::cli
