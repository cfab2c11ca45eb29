// Both scripts find the command among the words typed so far, and then offer what may follow it.
#include <fmt/format.h>

#include "libclient/cli/manual/program.h"

namespace muster::cli {
namespace {

constexpr std::string_view kBashScript = R"script(# bash completion for {program}
{function}() {{
  local name='' word offers=({common} )
  COMPREPLY=()
  case ${{COMP_WORDS[COMP_CWORD-1]}} in {with_value}) return ;; esac
  for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
    [[ $word == -- ]] && return
    case "$name $word" in {names}) name+=" $word" ;; esac
  done
  case $name in
{cases}  esac
  local current=${{COMP_WORDS[COMP_CWORD]}}
  for word in "${{offers[@]}}"; do
    [[ $word == "$current"* && ($word != -* || $current == -*) ]] && COMPREPLY+=("$word")
  done
  return 0
}}
complete -o default -F {function} {program}
)script";

constexpr std::string_view kZshScript = R"script(#compdef {program}
{function}() {{
  local name='' word
  local -a offers=({common} )
  local dashes=${{words[(i)--]}}
  if (( dashes < CURRENT )); then
    shift dashes words
    (( CURRENT -= dashes ))
    _normal
    return
  fi
  case $words[CURRENT-1] in {with_value}) _files; return ;; esac
  for word in "${{(@)words[2,CURRENT-1]}}"; do
    case "$name $word" in {names}) name+=" $word" ;; esac
  done
  case $name in
{cases}  esac
  [[ $PREFIX == -* ]] || offers=("${{(@)offers:#-*}}")
  _describe {program} offers || _files
}}
if [[ $funcstack[1] == _{program} ]]; then {function} "$@"; else compdef {function} {program}; fi
)script";

}  // namespace

std::string completion_script(const Program& program, std::string_view shell) {
  const auto offer = [&](std::string_view word, std::string_view help) {
    return fmt::format(" '{}{}'", word, shell == "zsh" && !help.empty() ? ":" + replaced(help, "'", "'\\''") : "");
  };
  // What may follow each command and group, by its name as the scripts build it: with a space before each word.
  std::map<std::string, std::string> offers;
  for (const Command& command : program.commands) {
    const std::string name = fmt::format(" {}", command.name);
    const std::string group = name.substr(0, name.rfind(' '));
    if (!group.empty() && !offers.contains(group)) offers[""] += offer(group.substr(1), "A group of commands");
    offers[group] += offer(name.substr(group.size() + 1), command.summary);
    std::string& options = offers[name];
    for (const Option& option : command.options) options += offer(option.name, option.help);
  }
  for (const auto& [command, word] : program.operand_words) offers[fmt::format(" {}", command)] += offer(word, "");

  std::string common;
  std::string with_value = "--";
  for (const Option& option : program.options) {
    common += offer(option.name, option.help);
    if (!option.value.empty()) with_value += fmt::format(" | {}", option.name);
  }
  std::string names;
  std::string cases;
  for (const auto& [name, words] : offers) {
    names += fmt::format("{}'{}'", names.empty() ? "" : " | ", name);
    cases += fmt::format("    '{}') offers+=({} ) ;;\n", name, words);
  }
  return fmt::format(fmt::runtime(shell == "zsh" ? kZshScript : kBashScript), fmt::arg("program", program.name),
                     fmt::arg("function", "_" + replaced(program.name, "-", "_")), fmt::arg("common", common),
                     fmt::arg("with_value", with_value), fmt::arg("names", names), fmt::arg("cases", cases));
}

}  // namespace muster::cli
