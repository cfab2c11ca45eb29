// The command's own help and manual, which are generated from the descriptions of its commands.
#pragma once

#include "libclient/cli/manual/program.h"

namespace muster::cli {

Program muster_program();

/// Help for a command, for a group of commands, or with an empty name, for the program.
std::string help_text(std::string_view name);

std::string markdown_page();

}  // namespace muster::cli
