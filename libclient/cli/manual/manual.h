// Everything that is generated from the commands' descriptions.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace muster::cli {

/// A part of the manual that belongs to no one command. The text is in the form of Command::description.
struct Topic {
  std::string_view title;
  std::string_view text;
};

std::span<const Topic> topics();

/// Help for a command, for a group of commands, or with an empty name, for the program.
std::string help_text(std::string_view name);

std::string man_page();
std::string markdown_page();

std::string bash_completion();
std::string zsh_completion();

}  // namespace muster::cli
