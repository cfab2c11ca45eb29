// The process between `muster` and a command.
//
// It exists for the two things that `muster` cannot do for itself: to stop the command when `muster` is killed, and
// when `muster` is frozen. It has a session of its own, so no signal to the job reaches it. The command stays in the
// process group of `muster`, so the terminal and the shell treat it as they would without a wrapper.
#pragma once

#include "libclient/cli/process/channel.h"
#include "libclient/cli/process/launch.h"

namespace muster::cli {

/// Call it in a new child of `muster`. It starts the command with the signals as `muster` found them, obeys `channel`,
/// and sends the outcome as its last act.
[[noreturn]] void supervise(const Launch& launch, const Channel& channel, const Signals& signals);

}  // namespace muster::cli
