#include "libclient/cli/process/signals.h"

#include <sys/signalfd.h>
#include <sys/wait.h>

#include <vector>

#include "libclient/cli/failure.h"

namespace muster::cli {
namespace {

/// These are all that another process may send, apart from those for faults and job control.
std::vector<int> forwarded_signals() {
  std::vector<int> numbers{SIGHUP,  SIGINT,    SIGQUIT,  SIGABRT, SIGTERM, SIGUSR1, SIGUSR2,
                           SIGALRM, SIGVTALRM, SIGWINCH, SIGURG,  SIGIO,   SIGPWR};
  for (int number = SIGRTMIN; number < SIGRTMAX; ++number) numbers.push_back(number);  // WaitNotice has the last.
  return numbers;
}

bool is_ignored(int number) {
  struct sigaction action{};
  sigaction(number, nullptr, &action);
  return action.sa_handler == SIG_IGN;
}

}  // namespace

sigset_t signal_set(std::initializer_list<int> numbers) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : numbers) sigaddset(&set, number);
  return set;
}

Signals::Signals() : sigchld_was_ignored_(is_ignored(SIGCHLD)) {
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, exit statuses would be thrown away.
  sigset_t handled = signal_set({SIGCHLD});
  for (const int number : forwarded_signals()) {
    if (!is_ignored(number)) sigaddset(&handled, number);
  }
  fd_ = Descriptor(must(signalfd(-1, &handled, SFD_NONBLOCK | SFD_CLOEXEC), "receive signals"));
  sigaddset(&handled, SIGPIPE);  // A message to a closed standard error must not cost a command its life.
  sigprocmask(SIG_BLOCK, &handled, &first_mask_);
}

void Signals::restore() const {
  if (sigchld_was_ignored_) std::signal(SIGCHLD, SIG_IGN);
  sigprocmask(SIG_SETMASK, &first_mask_, nullptr);
}

std::optional<Signal> Signals::next() {
  for (signalfd_siginfo info{}; read(fd(), &info, sizeof info) == sizeof info;) {
    const int number = static_cast<int>(info.ssi_signo);
    if (number == SIGCHLD) {
      while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
      continue;
    }
    // A hang-up goes to the session's leader alone, and so does an alarm to the process that set it.
    const bool to_us_alone = number == SIGALRM || (number == SIGHUP && getsid(0) == getpid());
    const bool to_group = info.ssi_code == SI_KERNEL && !to_us_alone;
    interrupted_ |= number == SIGINT && to_group;
    return Signal{number, to_group};
  }
  return std::nullopt;
}

std::optional<Signal> Signals::next_ending() {
  std::optional<Signal> signal = next();
  while (signal && !signal->ends()) signal = next();
  return signal;
}

int Signals::status_for(int number) {
  while (next()) continue;
  if (number == SIGINT && interrupted_) throw Interrupted{};
  return signal_status(number);
}

void end_on_signals_as_init() {
  if (getpid() != 1) return;
  for (const int number : forwarded_signals()) {
    if (Signal{number}.ends() && !is_ignored(number)) std::signal(number, [](int got) { _exit(signal_status(got)); });
  }
}

}  // namespace muster::cli
