// The man page and the shells' completions, made from the options' own descriptions.
#pragma once

#include <span>
#include <string>

#include "libclient/cli/command.h"

namespace muster::agent {

/// `form` is "man", "bash" or "zsh".
std::string manual(std::string_view form, const std::string& description, std::span<const cli::Command> commands);

}  // namespace muster::agent
