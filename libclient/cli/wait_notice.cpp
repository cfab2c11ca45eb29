#include "libclient/cli/wait_notice.h"

#include <unistd.h>

#include <cerrno>
#include <tuple>

#include "libclient/cli/io/text.h"

namespace muster::cli {
namespace {

void write_notice(int /*number*/, siginfo_t* info, void* /*context*/) {
  if (info->si_code != SI_TIMER) return;
  const int saved_errno = errno;
  const auto& line = *static_cast<const std::string*>(info->si_value.sival_ptr);
  std::ignore = write(STDERR_FILENO, line.data(), line.size());
  errno = saved_errno;
}

}  // namespace

WaitNotice::WaitNotice(std::string_view message) : line_("muster: " + without_controls(message) + "\n") {
  struct sigaction action{};
  action.sa_sigaction = write_notice;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  sigaction(SIGRTMAX, &action, &previous_action_);

  sigevent event{.sigev_value = {.sival_ptr = &line_}, .sigev_signo = SIGRTMAX, .sigev_notify = SIGEV_SIGNAL};
  timer_t timer{};
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0) return;  // The command can do its work without the notice.
  timer_ = timer;
  const itimerspec delay{.it_value = timespec_of(kNoticeDelay)};
  timer_settime(timer, 0, &delay, nullptr);
}

WaitNotice::~WaitNotice() {
  if (timer_) timer_delete(*timer_);
  sigaction(SIGRTMAX, &previous_action_, nullptr);
}

}  // namespace muster::cli
