// Help, the man page and the Markdown page: one text in three forms.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "libclient/cli/command.h"
#include "libclient/cli/manual/manual.h"

namespace muster::cli {
namespace {

constexpr std::string_view kPurpose = "service registration, locks, elections and watches";
constexpr std::string_view kIntroduction =
    R"(`muster` talks to the `muster-agent` on this host. The common options go before or after the
command's name. A duration `D` is written `500ms`, `10s`, `5m`, `2h` or `1d`, and a bare number is
seconds. An operand that starts with a dash goes after `--`, unless the command runs a program.)";
constexpr std::string_view kIndent = "    ";

std::vector<std::string_view> split_text(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end + separator.size();
  }
  return parts;
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  return fmt::to_string(fmt::join(split_text(text, from), to));
}

std::string synopsis(const Command& command) {
  std::string line = fmt::format("muster {}", command.name);
  for (const std::string_view operand : command.operands) line += fmt::format(" {}", operand);
  return line + (command.options.empty() ? "" : " [OPTION...]") + (command.wraps ? " [-- CMD...]" : "");
}

std::string spelling(const Option& option) {
  return fmt::format("{}{}{}{}", option.letter != 0 ? fmt::format("-{}, ", option.letter) : "", option.name,
                     option.value.empty() ? "" : " ", option.value);
}

std::string help_options(std::string_view title, std::span<const Option> options) {
  std::string text = options.empty() ? "" : fmt::format("\n{}:\n", title);
  std::size_t width = 0;
  for (const Option& option : options) width = std::max(width, spelling(option).size());
  for (const Option& option : options) text += fmt::format("  {:{}}  {}\n", spelling(option), width, option.help);
  return text;
}

std::string roff_escaped(std::string_view text) {
  const std::string plain = replaced(replaced(replaced(text, "\\", "\\e"), "-", "\\-"), "'", "\\(aq");
  return replaced(plain.starts_with('.') ? "\\&" + plain : plain, "\n.", "\n\\&.");
}

std::string roff_literal(std::string_view text) { return fmt::format(".PP\n.EX\n{}\n.EE\n", roff_escaped(text)); }

std::string roff_text(std::string_view text) {
  std::string roff;
  for (const std::string_view paragraph : split_text(text, "\n\n")) {
    if (paragraph.starts_with(kIndent)) {
      roff += roff_literal(paragraph);
      continue;
    }
    roff += ".PP\n";
    bool code = false;
    for (const char byte : roff_escaped(paragraph)) {
      if (byte == '`') code = !code;
      roff += byte != '`' ? std::string(1, byte) : code ? "\\fB" : "\\fR";
    }
    roff += '\n';
  }
  return roff;
}

std::string roff_options(std::span<const Option> options) {
  std::string roff;
  for (const Option& option : options) {
    roff += fmt::format(".TP\n\\fB{}\\fR\n{}\n", roff_escaped(spelling(option)), roff_escaped(option.help));
  }
  return roff;
}

std::string markdown_options(std::span<const Option> options) {
  std::string table = options.empty() ? "" : "\n| option | meaning |\n|---|---|\n";
  for (const Option& option : options) table += fmt::format("| `{}` | {} |\n", spelling(option), option.help);
  return table;
}

}  // namespace

std::string help_text(std::string_view name) {
  const std::string common = help_options("Common options", common_options());
  if (const Command* command = find_command(name)) {
    return fmt::format("Usage: {}\n\n{}.\n\n{}\n{}{}\nExample:\n  {}\n", synopsis(*command), command->summary,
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
      kPurpose, kIntroduction, list, common);
}

std::string man_page() {
  std::string roff = fmt::format(
      ".TH MUSTER 1 \"\" \"Muster {}\" \"User Commands\"\n.nh\n.ad l\n.SH NAME\nmuster \\- {}\n"
      ".SH SYNOPSIS\n.B muster\n.I COMMAND\n.RI [ ARGUMENT ...]\n.SH DESCRIPTION\n{}.SH OPTIONS\n{}.SH COMMANDS\n",
      MUSTER_VERSION_TEXT, kPurpose, roff_text(kIntroduction), roff_options(common_options()));
  for (const Command& command : commands()) {
    roff += fmt::format(".SS {}\n{}.\n{}{}.PP\nExample:\n.RS 4\n{}.RE\n", roff_escaped(synopsis(command)),
                        roff_escaped(command.summary), roff_text(command.description), roff_options(command.options),
                        roff_literal(command.example));
  }
  for (const Topic& topic : topics()) {
    std::string title(topic.title);
    for (char& letter : title) letter = static_cast<char>(std::toupper(letter));
    roff += fmt::format(".SH {}\n{}", title, roff_text(topic.text));
  }
  return roff + ".SH SEE ALSO\n.BR muster\\-agent (8),\n.BR flock (1)\n";
}

std::string markdown_page() {
  std::string page = fmt::format(
      "<!-- Written by `muster manual markdown`. The text is in libclient/cli. -->\n# Command line\n\n{}\n"
      "[Recipes](recipes.md) shows the commands at work.\n\n| command | does |\n|---|---|\n",
      kIntroduction);
  for (const Command& command : commands()) {
    page += fmt::format("| [`{}`](#{}) | {} |\n", command.name, replaced(command.name, " ", "-"), command.summary);
  }
  page += "\n## Common options\n" + markdown_options(common_options()) + "\n## Commands\n";
  for (const Command& command : commands()) {
    page += fmt::format("\n### {}\n\n`{}`\n\n{}\n{}\n```sh\n{}\n```\n", command.name, synopsis(command),
                        command.description, markdown_options(command.options), command.example);
  }
  for (const Topic& topic : topics()) page += fmt::format("\n## {}\n\n{}\n", topic.title, topic.text);
  return page;
}

}  // namespace muster::cli
