// Both scripts find the command among the words typed so far, then offer what may follow it.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "libclient/cli/command.h"
#include "libclient/cli/manual/manual.h"

namespace muster::cli {
namespace {

struct Offer {
  std::string word;
  std::string_view help;
};

/// What may follow each command and group, by its name as the scripts build it: with a space before each word.
using Offers = std::vector<std::pair<std::string, std::vector<Offer>>>;

std::vector<Offer> option_offers(std::span<const Option> options) {
  std::vector<Offer> offers;
  for (const Option& option : options) offers.push_back({std::string(option.name), option.help});
  return offers;
}

Offers all_offers() {
  Offers all{{"", {}}};
  for (std::size_t next = 0; next < all.size(); ++next) {
    const std::string typed = all[next].first;
    const std::string name = typed.empty() ? "" : typed.substr(1);
    if (const Command* command = find_command(name)) all[next].second = option_offers(command->options);
    for (const std::string_view word : words_after(name)) {
      const std::string longer = fmt::format("{} {}", typed, word);
      const Command* command = find_command(std::string_view(longer).substr(1));
      all[next].second.push_back({std::string(word), command != nullptr ? command->summary : "A group of commands"});
      all.push_back({longer, {}});
    }
  }
  return all;
}

std::string shell_words(const std::vector<Offer>& offers, bool with_help) {
  std::string words;
  for (const Offer& offer : offers) {
    words += " '";
    for (const char byte : with_help ? fmt::format("{}:{}", offer.word, offer.help) : offer.word) {
      words += byte == '\'' ? "'\\''" : std::string(1, byte);
    }
    words += '\'';
  }
  return words;
}

/// Fills in a script's list of names, its common offers, and the case of each name.
std::string completion_script(std::string_view form, bool with_help) {
  std::vector<std::string> names;
  std::string cases;
  for (const auto& [name, offers] : all_offers()) {
    if (!name.empty()) names.push_back('\'' + name + '\'');
    if (!offers.empty()) cases += fmt::format("    '{}') offers+=({} ) ;;\n", name, shell_words(offers, with_help));
  }
  return fmt::format(fmt::runtime(form), fmt::arg("names", fmt::to_string(fmt::join(names, " | "))),
                     fmt::arg("common", shell_words(option_offers(common_options()), with_help)),
                     fmt::arg("cases", cases));
}

}  // namespace

std::string bash_completion() {
  return completion_script(R"script(# bash completion for muster
_muster() {{
  local name='' word offers=({common} )
  COMPREPLY=()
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
complete -o default -F _muster muster
)script",
                           false);
}

std::string zsh_completion() {
  return completion_script(R"script(#compdef muster
_muster() {{
  local name='' word
  local -a offers=({common} )
  local dashes=${{words[(i)--]}}
  if (( dashes < CURRENT )); then
    shift dashes words
    (( CURRENT -= dashes ))
    _normal
    return
  fi
  for word in "${{(@)words[2,CURRENT-1]}}"; do
    case "$name $word" in {names}) name+=" $word" ;; esac
  done
  case $name in
{cases}  esac
  [[ $PREFIX == -* ]] || offers=("${{(@)offers:#-*}}")
  _describe muster offers || _files
}}
if [[ $funcstack[1] == _muster ]]; then _muster "$@"; else compdef _muster muster; fi
)script",
                           true);
}

}  // namespace muster::cli
