// Generates a program's man page and shell completions. Both muster and muster-agent use it.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "libclient/cli/command.h"

namespace muster::cli {

/// A part of the manual that belongs to no one command. The text is in the form of Command::description.
struct Topic {
  std::string_view title;
  std::string_view text;
};

struct Program {
  std::string_view name;
  int man_section = 1;
  std::string_view purpose;
  std::string_view usage;  ///< What follows the name on a command line.
  std::string_view introduction;
  std::span<const Option> options;  ///< Those that every command takes.
  std::span<const Command> commands;
  std::span<const Topic> topics;
  std::string_view see_also;
  /// The words that a command takes as its operand, by the command's name.
  std::multimap<std::string_view, std::string_view> operand_words;
};

std::string man_page(const Program& program);

/// `shell` is "bash" or "zsh".
std::string completion_script(const Program& program, std::string_view shell);

std::string synopsis(std::string_view program, const Command& command);

/// Such as "-j, --jobs N".
std::string option_syntax(const Option& option);

std::string replaced(std::string_view text, const char* from, const char* to);

}  // namespace muster::cli
