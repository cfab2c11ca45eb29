// A program to run, and the rules that it runs under.
#pragma once

#include <string>
#include <vector>

#include "libclient/cli/clock.h"

namespace muster::cli {

/// How long the processes that a command leaves running get to end by themselves, unless --linger says otherwise.
inline constexpr Millis kDefaultLinger(10'000);

enum class Role {
  /// Takes the place of `muster` for the user: when the terminal suspends it, so is `muster`. Nothing that it starts
  /// outlives it, and its supervisor keeps the session open until then.
  kWrapped,
  /// Reacts to something. When it exits by itself, a daemon that it started lives on.
  kHandler,
  /// Runs out of the terminal's reach. Nothing that it starts outlives it.
  kBackground,
};

struct Launch {
  std::vector<std::string> program;
  Role role = Role::kWrapped;
  int input = -1;   ///< In place of our standard input.
  int output = -1;  ///< In place of our standard output.
  /// The time between SIGTERM and SIGKILL.
  Millis grace{};
  /// When SIGKILL comes, at the latest. SIGTERM comes `grace` earlier.
  Time deadline = kNever;
  /// How long the processes that the command leaves running get before SIGTERM. It does not apply to Role::kHandler.
  Millis linger = kDefaultLinger;
  int error = -1;  ///< In place of our standard error.
};

}  // namespace muster::cli
