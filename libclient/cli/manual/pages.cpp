// The command's --help, and its Markdown reference page.
#include <fmt/format.h>

#include <algorithm>

#include "libclient/cli/command.h"
#include "libclient/cli/manual/manual.h"

namespace muster::cli {
namespace {

std::string help_options(std::string_view title, std::span<const Option> options) {
  std::string text = options.empty() ? "" : fmt::format("\n{}:\n", title);
  std::size_t width = 0;
  for (const Option& option : options) width = std::max(width, option_syntax(option).size());
  for (const Option& option : options) text += fmt::format("  {:{}}  {}\n", option_syntax(option), width, option.help);
  return text;
}

std::string markdown_options(std::span<const Option> options) {
  std::string table = options.empty() ? "" : "\n| option | meaning |\n|---|---|\n";
  for (const Option& option : options) table += fmt::format("| `{}` | {} |\n", option_syntax(option), option.help);
  return table;
}

}  // namespace

std::string help_text(std::string_view name) {
  const std::string common = help_options("Common options", common_options());
  if (const Command* command = find_command(name)) {
    return fmt::format("Usage: {}\n\n{}.\n\n{}\n{}{}\nExample:\n  {}\n", synopsis("muster", *command), command->summary,
                       command->description, help_options("Options", command->options), common,
                       replaced(command->example, "\n", "\n  "));
  }
  std::string list;
  for (const Command& command : commands()) {
    if (command.name.starts_with(name)) list += fmt::format("  {:12}{}\n", command.name, command.summary);
  }
  return fmt::format(
      "Usage: muster COMMAND [ARGUMENT...]\n\nMuster: {}.\n\n{}\n\nCommands:\n{}{}\nExample:\n"
      "  muster put /config/mode live\n  muster lock /locks/backup -- ./backup.sh\n\n"
      "'muster COMMAND --help' describes one command. 'man muster' also has the exit statuses.\n",
      muster_program().purpose, muster_program().introduction, list, common);
}

std::string markdown_page() {
  std::string page = fmt::format(
      "<!-- Written by `muster manual markdown`. The text is in libclient/cli. -->\n# Command line\n\n{}\n"
      "[Recipes](recipes.md) shows the commands at work.\n\n| command | does |\n|---|---|\n",
      muster_program().introduction);
  for (const Command& command : commands()) {
    page += fmt::format("| [`{}`](#{}) | {} |\n", command.name, replaced(command.name, " ", "-"), command.summary);
  }
  page += "\n## Common options\n" + markdown_options(common_options()) + "\n## Commands\n";
  for (const Command& command : commands()) {
    page += fmt::format("\n### {}\n\n`{}`\n\n{}\n{}\n```sh\n{}\n```\n", command.name, synopsis("muster", command),
                        command.description, markdown_options(command.options), command.example);
  }
  for (const Topic& topic : muster_program().topics) page += fmt::format("\n## {}\n\n{}\n", topic.title, topic.text);
  return page;
}

}  // namespace muster::cli
