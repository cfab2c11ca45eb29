// help, completion and manual.
#include "libclient/cli/manual/manual.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "libclient/base/path.h"
#include "libclient/cli/arguments.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/streams.h"

namespace muster::cli {
namespace {

int run_help(const Arguments& arguments) {
  const std::string name = fmt::to_string(fmt::join(arguments.operands(), " "));
  if (find_command(name) == nullptr && words_after(name).empty()) {
    throw Failure(kUsage, fmt::format("there is no command {}; see 'muster --help'", base::quote(name)));
  }
  print(help_text(name));
  return kDone;
}

int run_completion(const Arguments& arguments) {
  const auto shell = arguments.text("SHELL");
  if (shell != "bash" && shell != "zsh") arguments.refuse("SHELL is bash or zsh");
  print(completion_script(muster_program(), *shell));
  return kDone;
}

int run_manual(const Arguments& arguments) {
  const auto format = arguments.text("FORMAT");
  if (format != "man" && format != "markdown") arguments.refuse("FORMAT is man or markdown");
  print(format == "man" ? man_page(muster_program()) : markdown_page());
  return kDone;
}

}  // namespace

Command help_command() {
  return {.name = "help",
          .operands = {"[COMMAND...]"},
          .summary = "Describe a command",
          .description = "The same as `muster COMMAND --help`.",
          .example = "muster help lock",
          .run = run_help};
}

Command completion_command() {
  return {.name = "completion",
          .operands = {"SHELL"},
          .summary = "Print the completion script for bash or zsh",
          .description = "`SHELL` is `bash` or `zsh`. An installed `muster` already has both scripts in place.",
          .example = "source <(muster completion bash)",
          .run = run_completion};
}

Command manual_command() {
  return {.name = "manual",
          .operands = {"FORMAT"},
          .summary = "Print the whole manual",
          .description = "`FORMAT` is `man` or `markdown`.",
          .example = "muster manual man > muster.1",
          .run = run_manual};
}

}  // namespace muster::cli
