#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include "libclient/cli/manual/program.h"

namespace muster::cli {
namespace {

std::string roff_escaped(std::string_view text) {
  const std::string plain = absl::StrReplaceAll(std::string(text), {{"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}});
  return replaced(plain.starts_with('.') ? "\\&" + plain : plain, "\n.", "\n\\&.");
}

std::string roff_literal(std::string_view text) { return fmt::format(".PP\n.EX\n{}\n.EE\n", roff_escaped(text)); }

std::string roff_text(std::string_view text) {
  std::string roff;
  for (const std::string& paragraph :
       std::vector<std::string>(absl::StrSplit(std::string(text), "\n\n", absl::SkipEmpty()))) {
    if (paragraph.starts_with("    ")) {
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
    roff += fmt::format(".TP\n\\fB{}\\fR\n{}\n", roff_escaped(option_syntax(option)), roff_escaped(option.help));
  }
  return roff;
}

}  // namespace

std::string replaced(std::string_view text, const char* from, const char* to) {
  return absl::StrReplaceAll(std::string(text), {{from, to}});
}

std::string synopsis(std::string_view program, const Command& command) {
  std::string line = fmt::format("{} {}", program, command.name);
  for (const std::string_view operand : command.operands) line += fmt::format(" {}", operand);
  return line + (command.options.empty() ? "" : " [OPTION...]") + (command.wraps ? " [-- CMD...]" : "");
}

std::string option_syntax(const Option& option) {
  return fmt::format("{}{}{}{}", option.letter != 0 ? fmt::format("-{}, ", option.letter) : "", option.name,
                     option.value.empty() ? "" : " ", option.value);
}

std::string man_page(const Program& program) {
  std::string roff =
      fmt::format(".TH {0} {1} \"\" \"Muster " MUSTER_VERSION_TEXT
                  "\"\n.nh\n.ad l\n.SH NAME\n{2} \\- {3}\n"
                  ".SH SYNOPSIS\n.B {2}\n{4}\n.SH DESCRIPTION\n{5}.SH OPTIONS\n{6}.SH COMMANDS\n",
                  absl::AsciiStrToUpper(std::string(program.name)), program.man_section, roff_escaped(program.name),
                  program.purpose, program.usage, roff_text(program.introduction), roff_options(program.options));
  for (const Command& command : program.commands) {
    roff += fmt::format(".SS {}\n{}.\n{}{}", roff_escaped(synopsis(program.name, command)),
                        roff_escaped(command.summary), roff_text(command.description), roff_options(command.options));
    if (!command.example.empty()) roff += fmt::format(".PP\nExample:\n.RS 4\n{}.RE\n", roff_literal(command.example));
  }
  for (const Topic& topic : program.topics) {
    roff += fmt::format(".SH {}\n{}", absl::AsciiStrToUpper(std::string(topic.title)), roff_text(topic.text));
  }
  return roff + ".SH SEE ALSO\n" + roff_text(program.see_also);
}

}  // namespace muster::cli
