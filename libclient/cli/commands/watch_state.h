#pragma once

#include "libclient/cli/arguments.h"

namespace muster::cli {

/// `watch --state`: runs the program with the whole subtree as its input, at the start and after changes.
int watch_state(const Arguments& arguments);

}  // namespace muster::cli
