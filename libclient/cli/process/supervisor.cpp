#include "libclient/cli/process/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#include <array>
#include <deque>
#include <filesystem>
#include <fstream>

#include "libclient/cli/failure.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/process/descendants.h"
#include "libclient/cli/wait_notice.h"

namespace muster::cli {
namespace {

/// Runs in the command's process, and returns only if it fails.
void become_command(const Launch& launch, const Signals& signals, pid_t supervisor) {
  // If `muster` and the supervisor are killed together, the kernel at least kills the command itself.
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != supervisor) return;
  if (launch.role == Role::kBackground && setsid() < 0) return;
  if (launch.input >= 0 && dup2(launch.input, STDIN_FILENO) < 0) return;
  if (launch.output >= 0 && dup2(launch.output, STDOUT_FILENO) < 0) return;
  if (launch.error >= 0 && dup2(launch.error, STDERR_FILENO) < 0) return;
  std::vector<char*> words;
  words.reserve(launch.program.size() + 1);
  for (const std::string& word : launch.program) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  signals.restore();
  execvp(words.front(), words.data());
}

bool has_terminal() { return static_cast<bool>(Descriptor(open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC))); }

/// Whether a process has been sent a signal that it blocks.
bool is_pending(pid_t pid, int signal) {
  std::ifstream status("/proc/" + std::to_string(pid) + "/status");
  std::string word;
  while (status >> word && word != "ShdPnd:") continue;
  std::uint64_t pending = 0;
  status >> std::hex >> pending;
  return (pending >> (signal - 1) & 1) != 0;
}

/// Whether `output` is a regular file that is the standard output of some descendant.
bool is_being_written(int output) {
  const std::string file = "/proc/self/fd/" + std::to_string(output);
  std::error_code error;
  return std::filesystem::is_regular_file(file, error) && std::ranges::any_of(descendants_of(getpid()), [&](pid_t pid) {
           return std::filesystem::equivalent(file, "/proc/" + std::to_string(pid) + "/fd/1", error);
         });
}

class Supervisor {
 public:
  Supervisor(const Launch& launch, const Channel& channel) : launch_(launch), channel_(channel) {}

  Outcome run(const Signals& signals) {
    if (now() >= term_time()) return {.stopped = true};
    start(signals);
    for (;;) {
      handle_messages();
      const bool any_alive = reap();
      if (!any_alive || (ended_ && !outcome_.stopped && launch_.role == Role::kHandler)) break;
      if (ended_ && !stopping_) linger();
      if (!stopping_ && now() >= term_time()) cut_short();
      if (now() >= deadline_) {
        kill_descendants();
        break;
      }
      sleep_until(stopping_ ? deadline_ : std::min({term_time(), linger_end_, notice_time_}));
    }
    if (read(start_failure_.get(), &outcome_.start_errno, sizeof(int)) != sizeof(int)) outcome_.start_errno = 0;
    suspend_muster(false);
    return outcome_;
  }

 private:
  Time term_time() const { return deadline_ == kNever ? kNever : deadline_ - launch_.grace; }

  void start(const Signals& signals) {
    std::array<int, 2> ends{};
    must(pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK), "make a pipe");
    start_failure_ = Descriptor(ends[0]);
    const Descriptor failure_writer(ends[1]);
    const pid_t self = getpid();
    command_ = must(fork(), "start a process");
    if (command_ == 0) {
      become_command(launch_, signals, self);
      const int cause = errno;
      _exit(write(failure_writer.get(), &cause, sizeof cause) < 0 ? kSystemFault : kCannotRun);
    }
    setsid();
  }

  void handle_messages() {
    while (const auto message = channel_.receive()) {
      switch (message->kind) {
        case Message::Kind::kForward:
          asked_to_end_ |= message->signal.asks_to_end();
          if (linger_end_ != kNever && !stopping_ && message->signal.asks_to_end()) stop();
          if (!ended_ && (!message->signal.to_group || getpgid(command_) != group_)) {
            kill(command_, message->signal.number);
          }
          break;
        case Message::Kind::kStop:
          if (!stopping_) cut_short();
          break;
        case Message::Kind::kDeadline:
          deadline_ = stopping_ ? std::min(deadline_, message->deadline) : message->deadline;
          break;
        case Message::Kind::kSocketOpened:
          sockets_.emplace_back(message->socket);
          break;
        case Message::Kind::kSocketClosed:
          if (!sockets_.empty()) sockets_.pop_front();
          break;
        default:  // `muster` is dead. Its lock passes on when this process exits, so there is no grace.
          kill_descendants();
          return;
      }
    }
  }

  /// Collects the children that have changed state, and returns whether any is left.
  bool reap() {
    int status = 0;
    pid_t child = 0;
    while ((child = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0) {
      if (child != command_ || ended_) continue;
      suspend_muster(WIFSTOPPED(status) && is_job_control(WSTOPSIG(status)) && !stopping_);
      if (WIFEXITED(status)) outcome_.exit_code = WEXITSTATUS(status);
      if (WIFSIGNALED(status)) outcome_.signal = WTERMSIG(status);
      ended_ = WIFEXITED(status) || WIFSIGNALED(status);
    }
    return child == 0;
  }

  /// Whether the terminal suspended the command. Some programs answer Ctrl-Z with a SIGSTOP to themselves, and then
  /// `muster` has the SIGTSTP too. After any other stop `muster` must run on, to keep the session and run the checks.
  bool is_job_control(int stop_signal) const {
    return has_terminal_ && (stop_signal != SIGSTOP || is_pending(muster_, SIGTSTP));
  }

  /// The shell watches `muster`, so that must be suspended exactly when the command is. Both signals come from here,
  /// which keeps them in order.
  void suspend_muster(bool suspended) {
    if (launch_.role != Role::kWrapped || suspended == muster_suspended_ || getppid() != muster_) return;
    muster_suspended_ = suspended;
    kill(muster_, suspended ? SIGSTOP : SIGCONT);
  }

  /// The command has ended, and has left processes running. They may be finishing its work, as a compressor on its
  /// output would be, so they get time to end by themselves. They get less if the command was asked to end.
  void linger() {
    if (linger_end_ == kNever) {
      linger_end_ = now() + (asked_to_end_ ? std::min(launch_.linger, launch_.grace) : launch_.linger);
      notice_time_ = now() + kNoticeDelay;
      channel_.send({Message::Kind::kCommandEnded});
    }
    if (now() >= linger_end_) {
      outcome_.leftovers_stopped = true;
      outcome_.output_cut_short = is_being_written(launch_.output);
      stop();
    } else if (now() >= notice_time_) {
      notice_time_ = kNever;
      channel_.send({Message::Kind::kStillLingering});
    }
  }

  /// Lingering processes are part of the command's work, so stopping them early counts as stopping the command.
  void cut_short() {
    outcome_.stopped = true;
    stop();
  }

  void stop() {
    stopping_ = true;
    deadline_ = std::min(deadline_, now() + launch_.grace);
    signal_descendants(getpid(), {SIGTERM, SIGCONT});
  }

  void sleep_until(Time time) {
    itimerspec alarm{};
    if (time != kNever) alarm.it_value = timespec_of(time.time_since_epoch());
    must(timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &alarm, nullptr), "set a timer");
    std::array<pollfd, 3> fds{{{channel_.fd(), POLLIN}, {children_.get(), POLLIN}, {timer_.get(), POLLIN}}};
    poll(fds.data(), fds.size(), -1);
    for (signalfd_siginfo info; read(children_.get(), &info, sizeof info) > 0;) continue;
  }

  const Launch& launch_;
  const Channel& channel_;
  const pid_t muster_ = getppid();
  const pid_t group_ = getpgrp();
  const bool has_terminal_ = has_terminal();
  const sigset_t child_changed_ = signal_set({SIGCHLD});
  const Descriptor children_{must(signalfd(-1, &child_changed_, SFD_NONBLOCK | SFD_CLOEXEC), "receive signals")};
  const Descriptor timer_{must(timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC), "make a timer")};
  Descriptor start_failure_;
  std::deque<Descriptor> sockets_;  ///< Those that the library has open, oldest first.
  pid_t command_ = 0;
  Time deadline_ = launch_.deadline;
  Time linger_end_ = kNever;
  Time notice_time_ = kNever;
  bool asked_to_end_ = false;  ///< A signal that asks for that has been forwarded.
  bool stopping_ = false;      ///< SIGTERM has been sent.
  bool ended_ = false;         ///< The command itself has ended.
  bool muster_suspended_ = false;
  Outcome outcome_;
};

}  // namespace

void supervise(const Launch& launch, const Channel& channel, const Signals& signals) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  prctl(PR_SET_NAME, "supervisor");      // Killing `muster` by name must leave this process to clear up.
  std::optional<Supervisor> supervisor;  // Outside the `try`, so that it keeps the sockets open to the end.
  try {
    adopt_orphans();
    const Outcome outcome = supervisor.emplace(launch, channel).run(signals);
    channel.send({.kind = Message::Kind::kOutcome, .outcome = outcome});
  } catch (const std::exception& error) {
    kill_descendants();
    report(error.what());
  }
  _exit(kDone);
}

}  // namespace muster::cli
