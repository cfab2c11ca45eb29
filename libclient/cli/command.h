// The description of a command. Parsing, help, completion, the man page and docs/cli.md all come from it.
#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace muster::cli {

class Arguments;

struct Option {
  std::string_view name;   ///< Such as "--wait".
  std::string_view value;  ///< What help calls its value; empty for a flag.
  std::string_view help;
  char letter = 0;  ///< The short form.
};

struct Command {
  /// One word, or a group and a word, such as "job submit".
  std::string_view name;
  /// As help shows them: "KEY" is required, "[PATH]" is optional, and a last "FILE..." is one or more.
  std::vector<std::string_view> operands;
  /// Whether what follows "--" is a program to run. Otherwise it is more operands.
  bool wraps = false;
  std::string_view summary;
  /// Paragraphs, already wrapped, with `code` in backticks. Lines indented by four spaces are shown as they are.
  std::string_view description;
  std::vector<Option> options;
  /// Lines of shell.
  std::string_view example;
  /// Returns the exit status, or throws Failure.
  int (*run)(const Arguments&) = nullptr;
};

/// Every command, in the order of the manual.
std::span<const Command> commands();

/// The options that every command takes, before or after its name.
std::span<const Option> common_options();

/// The words that can follow `group` in a command's name, once each. The empty group gives every first word.
std::vector<std::string_view> words_after(std::string_view group);

/// Null if there is no such command.
const Command* find_command(std::string_view name);

}  // namespace muster::cli
