// A running command, as `muster` sees it.
#pragma once

#include <optional>
#include <string>

#include "libclient/cli/client.h"
#include "libclient/cli/command.h"
#include "libclient/cli/process/channel.h"
#include "libclient/cli/process/launch.h"

namespace muster::cli {

/// A command and all that it starts, under a supervisor. They do not outlive this object: the destructor stops them
/// and waits. Only one at a time may have Role::kWrapped.
class Child {
 public:
  Child(Launch launch, Client& client, Signals& signals);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  /// Readable when the outcome has come.
  int fd() const { return channel_.fd(); }

  /// Nothing while it runs. Throws Failure if the command could not be started, or its supervisor was killed.
  const std::optional<Outcome>& outcome();

  /// The status that a shell would give for the outcome.
  int exit_status();

  /// Whether the command may have been started, as of the last call of `outcome`.
  bool may_have_started() const { return !outcome_ || outcome_->start_errno == 0; }

  /// Whether the command itself has ended, as of the last call of `outcome`. What it started may still be running.
  bool command_ended() const { return command_ended_; }

  /// Sends a signal to the command alone, unless it has it already. If the signal asks it to end, the agent is told.
  void forward(Signal signal) const;

  /// SIGTERM to all of them now, and SIGKILL after the grace.
  void stop() const { channel_.send({Message::Kind::kStop}); }

  /// SIGKILL to all of them, even if the supervisor is frozen.
  void kill() const;

  /// Moves Launch::deadline. Once SIGTERM has gone out, it can only come closer.
  void set_deadline(Time deadline);

 private:
  Child(Launch launch, Client& client, Signals& signals, std::pair<Channel, Channel> ends);
  void collect();

  Launch launch_;
  Client& client_;
  Signals& signals_;
  Channel channel_;
  pid_t supervisor_ = 0;
  bool command_ended_ = false;
  bool supervisor_lost_ = false;
  std::optional<Outcome> outcome_;
};

/// The time between SIGTERM and SIGKILL: half of the warning that libmuster gives of a lease's end.
inline Millis grace_for(const Client& client) { return client.session_timeout() / 12; }

inline constexpr Option kLingerOption{"--linger", "D",
                                      "How long what CMD leaves running gets to end by itself (default: 10s)"};

/// Throws the Failure that starting `program` would, if that is plain without trying.
void require_startable(const std::string& program);

/// Such as "exited with status 3".
std::string outcome_text(const Outcome& outcome);

}  // namespace muster::cli
