// Signals as events, for the commands that hold something or run a program.
#pragma once

#include <csignal>
#include <initializer_list>
#include <optional>

#include "libclient/base/descriptor.h"

namespace muster::cli {

struct Signal {
  int number = 0;
  /// The terminal sent it to our whole process group, so a command in that group already has it.
  bool to_group = false;

  /// Whether it ends `muster` when there is no command to forward it to.
  bool ends() const { return number == SIGTERM || number == SIGINT || number == SIGHUP || number == SIGQUIT; }
  /// Whether it asks a command to end. To a server, SIGHUP means reload.
  bool asks_to_end() const { return ends() && number != SIGHUP; }
};

/// Thrown to end the program by SIGINT once it has let go of everything. Only that makes a shell's loop stop too.
struct Interrupted {};

sigset_t signal_set(std::initializer_list<int> numbers);

/// From its construction to the program's end, the signals that can be forwarded have no effect but to come out of
/// `next`. Those that the program was started ignoring, as by nohup, stay ignored.
class Signals {
 public:
  Signals();

  int fd() const { return fd_.get(); }

  /// It never blocks. It also reaps children, among them the orphans that come to PID 1.
  std::optional<Signal> next();

  /// The first waiting signal that ends `muster`. The others are dropped.
  std::optional<Signal> next_ending();

  /// The exit status that stands for death by `number`. If that was the terminal's Ctrl-C, it throws Interrupted.
  int status_for(int number);

  /// Call it in a new process, to give a command the mask and dispositions that `muster` started with.
  void restore() const;

 private:
  sigset_t first_mask_{};
  bool sigchld_was_ignored_;
  Descriptor fd_;
  bool interrupted_ = false;
};

/// The kernel gives PID 1 no default action for signals. This makes those that end other programs end it too.
void end_on_signals_as_init();

}  // namespace muster::cli
