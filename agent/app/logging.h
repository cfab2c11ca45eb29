// The agent's log, on standard error. Each message is one line, whatever clients or servers put into it.
#pragma once

#include "agent/config/options.h"

namespace muster::agent {

/// Logs lines that start with the program's name, as a command's errors do.
void log_as_command();

/// Logs lines with a time and a level, in the format that the options ask for.
void log_as_service(const Options& options);

}  // namespace muster::agent
