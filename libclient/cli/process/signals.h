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

  /// The mask that the program started with, and that commands get.
  const sigset_t& first_mask() const { return first_mask_; }

 private:
  sigset_t first_mask_{};
  Descriptor fd_;
  bool interrupted_ = false;
};

/// The kernel gives PID 1 no default action for signals. This makes those that end other programs end it too.
void end_on_signals_as_init();

}  // namespace muster::cli
