#include "libclient/cli/process/child.h"

#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>

#include "libclient/base/path.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/process/descendants.h"
#include "libclient/cli/process/supervisor.h"

namespace muster::cli {
namespace {

/// While a wrapped command runs, it alone decides whether these suspend the job.
void set_job_control_signals(int how) {
  const sigset_t stops = signal_set({SIGTSTP, SIGTTIN, SIGTTOU});
  sigprocmask(how, &stops, nullptr);
}

/// Unblocks them again. Ignoring each for a moment discards any that came while they were blocked.
void restore_job_control_signals() {
  for (const int number : {SIGTSTP, SIGTTIN, SIGTTOU}) std::signal(number, std::signal(number, SIG_IGN));
  set_job_control_signals(SIG_UNBLOCK);
}

[[noreturn]] void fail_to_start(const std::string& program, int cause) {
  throw Failure(cause == ENOENT ? kNoSuchProgram : kCannotRun,
                fmt::format("cannot run {}: {}; check its path and mode, and use sh -c for a line of shell",
                            base::quote(program), std::strerror(cause)));
}

}  // namespace

Child::Child(Launch launch, Client& client, Signals& signals)
    : Child(std::move(launch), client, signals, Channel::make_pair()) {}

Child::Child(Launch launch, Client& client, Signals& signals, std::pair<Channel, Channel> ends)
    : launch_(std::move(launch)), client_(client), signals_(signals), channel_(std::move(ends.first)) {
  const bool wrapped = launch_.role == Role::kWrapped;
  if (wrapped) {
    adopt_orphans();  // In case the supervisor is killed.
    set_job_control_signals(SIG_BLOCK);
    // The supervisor keeps a copy of the socket, so that the session outlives `muster` until the command is dead. A
    // descriptor that waits in the channel counts as open, so this holds from before the command starts.
    client_.share_socket([this](int fd) {
      channel_.send({.kind = fd >= 0 ? Message::Kind::kSocketOpened : Message::Kind::kSocketClosed, .socket = fd});
    });
  }
  supervisor_ = fork();
  if (supervisor_ == 0) {
    channel_.close();
    supervise(launch_, ends.second, signals);
  }
  if (supervisor_ < 0 && wrapped) client_.share_socket(nullptr);
  must(supervisor_, "start a process");
}

Child::~Child() {
  stop();
  for (collect(); !outcome_; collect()) {
    pollfd ended{fd(), POLLIN};
    poll(&ended, 1, -1);
  }
  waitpid(supervisor_, nullptr, 0);
  if (launch_.role == Role::kWrapped) {
    client_.share_socket(nullptr);
    restore_job_control_signals();
  }
}

void Child::collect() {
  while (!outcome_) {
    const std::optional<Message> message = channel_.receive();
    if (!message) return;
    command_ended_ = true;
    if (message->kind == Message::Kind::kStillLingering) {
      report("the command has ended; waiting for the processes that it left running");
    } else if (message->kind == Message::Kind::kOutcome) {
      outcome_ = message->outcome;
      if (outcome_->leftovers_stopped && launch_.role == Role::kWrapped) {
        report("stopped the processes that the command left running; --linger gives them longer");
      }
    } else if (message->kind == Message::Kind::kPeerGone) {
      supervisor_lost_ = true;
      if (launch_.role == Role::kWrapped) kill_descendants();
      outcome_ = Outcome{.signal = SIGKILL};
    }
  }
}

void Child::forward(Signal signal) const {
  channel_.send({.kind = Message::Kind::kForward, .signal = signal});
  if (signal.asks_to_end()) muster_announce_close(client_.get());
}

const std::optional<Outcome>& Child::outcome() {
  collect();
  if (supervisor_lost_ && launch_.role == Role::kWrapped) {
    throw Failure(kSystemFault, "the supervising process died, so the command was killed; run it again");
  }
  if (!may_have_started()) fail_to_start(launch_.program.front(), outcome_->start_errno);
  return outcome_;
}

int Child::exit_status() { return outcome_->signal != 0 ? signals_.status_for(outcome_->signal) : outcome_->exit_code; }

void Child::kill() const {
  signal_descendants(supervisor_, {SIGKILL});
  ::kill(supervisor_, SIGCONT);
}

void Child::set_deadline(Time deadline) {
  if (launch_.deadline == deadline) return;
  launch_.deadline = deadline;
  channel_.send({.kind = Message::Kind::kDeadline, .deadline = deadline});
}

void require_startable(const std::string& program) {
  const bool searched = program.find('/') == std::string::npos;
  const char* const path = searched ? std::getenv("PATH") : "";
  if (path == nullptr) return;
  int cause = ENOENT;
  for (const auto directory : absl::StrSplit(path, ':')) {
    const std::string file = directory.empty() ? program : std::string(directory) + '/' + program;
    if (faccessat(AT_FDCWD, file.c_str(), X_OK, AT_EACCESS) == 0) return;
    if (errno == EACCES) cause = EACCES;
    if (errno != EACCES && errno != ENOENT && errno != ENOTDIR) return;
  }
  fail_to_start(program, cause);
}

std::string outcome_text(const Outcome& outcome) {
  if (outcome.stopped) return "took too long";
  if (outcome.output_cut_short) return "left a process running that could still write to its output";
  if (outcome.signal != 0) return fmt::format("was killed by signal {}", outcome.signal);
  return fmt::format("exited with status {}", outcome.exit_code);
}

}  // namespace muster::cli
