#include "libclient/cli/arguments.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "libclient/base/duration.h"
#include "libclient/base/path.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/text.h"

namespace muster::cli {
namespace {

/// A lone dash and a negative number are operands.
bool looks_like_option(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && (word[1] < '0' || word[1] > '9');
}

const Option* find_option(std::string_view word, const Command* command) {
  if (!looks_like_option(word)) return nullptr;
  for (const auto options : {common_options(), command != nullptr ? command->options : std::span<const Option>()}) {
    for (const Option& option : options) {
      if (word[1] == option.letter || word.substr(0, word.find('=')) == option.name) return &option;
    }
  }
  return nullptr;
}

}  // namespace

Arguments::Arguments(std::span<const char* const> words) {
  const auto dashes = std::ranges::find(words, std::string_view("--"));
  std::vector<std::string> rest(words.begin(), dashes);

  const Command* command = nullptr;
  while (command == nullptr) {
    rest = take_options(std::move(rest), nullptr);
    if (rest.empty()) return;
    const auto known = words_after(name_);
    if (std::ranges::find(known, rest.front()) == known.end()) {
      refuse(fmt::format("there is no {} {}", looks_like_option(rest.front()) ? "common option" : "command",
                         base::quote(rest.front())));
    }
    name_ += (name_.empty() ? "" : " ") + rest.front();
    rest.erase(rest.begin());
    command = find_command(name_);
  }

  operands_ = take_options(std::move(rest), command);
  if (has("--help") || has("--version")) return;
  if (const auto unknown = std::ranges::find_if(operands_, looks_like_option); unknown != operands_.end()) {
    refuse(fmt::format("{} has no option {} ({} after '--')", name_, base::quote(*unknown),
                       command->wraps ? "a command to run goes" : "an operand that starts with a dash goes"));
  }
  if (dashes != words.end()) {
    std::vector<std::string>& tail = command->wraps ? program_ : operands_;
    tail.insert(tail.end(), dashes + 1, words.end());
    if (command->wraps && program_.empty()) refuse("no command follows '--'");
  }
  name_operands(*command);
}

/// Returns the words that are not known options. With no command, it stops at the first of them.
std::vector<std::string> Arguments::take_options(std::vector<std::string> words, const Command* command) {
  std::vector<std::string> others;
  std::set<const Option*> seen;
  for (auto word = words.begin(); word != words.end(); ++word) {
    const Option* const option = command != nullptr || others.empty() ? find_option(*word, command) : nullptr;
    if (option == nullptr) {
      others.push_back(*word);
      continue;
    }
    // The rest of the word is the value in "--jobs=4" and "-j4", and more letters in "-rf".
    const bool is_long = word->starts_with("--");
    const bool has_rest = word->size() > (is_long ? option->name.size() : 2);
    const std::string rest = has_rest ? word->substr(is_long ? option->name.size() + 1 : 2) : "";
    if (!option->value.empty()) {
      if (!seen.insert(option).second || (!has_rest && word + 1 == words.end())) {
        refuse(fmt::format("give {} once, with a value", option->name));
      }
      values_[option->name] = has_rest ? rest : *++word;
      continue;
    }
    bool wanted = true;
    if (has_rest && is_long && !absl::SimpleAtob(rest, &wanted)) refuse(fmt::format("{} takes no value", option->name));
    if (wanted) values_[option->name] = "";
    if (has_rest && !is_long) word = words.insert(word + 1, '-' + rest) - 1;
  }
  return others;
}

void Arguments::name_operands(const Command& command) {
  std::size_t used = 0;
  for (const std::string_view shown : command.operands) {
    const bool optional = shown.starts_with('[');
    const std::string_view name = optional ? shown.substr(1, shown.size() - 2) : shown;
    if (used == operands_.size()) {
      if (optional) return;
      refuse(fmt::format("{} needs {}", name_, name));
    }
    if (name.ends_with("...")) return;
    values_[name] = operands_[used++];
  }
  if (used < operands_.size()) {
    refuse(fmt::format("{} is one operand too many ({})", base::quote(operands_[used]),
                       command.wraps ? "a command to run goes after '--'" : "quote text that has spaces"));
  }
}

std::optional<std::string> Arguments::text(std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<std::chrono::milliseconds> Arguments::duration(std::string_view name) const {
  if (!has(name)) return std::nullopt;
  const auto parsed = base::parse_duration(values_.at(name));
  if (!parsed) refuse(fmt::format("{}: {}", name, parsed.error().message));
  return *parsed;
}

std::optional<std::chrono::milliseconds> Arguments::positive_duration(std::string_view name) const {
  const auto length = duration(name);
  if (length && length->count() == 0) refuse(fmt::format("{} must be more than zero", name));
  return length;
}

std::optional<std::int64_t> Arguments::number(std::string_view name, std::int64_t least, std::int64_t most) const {
  if (!has(name)) return std::nullopt;
  const std::string_view given = values_.at(name);
  const auto value = parse_number<std::int64_t>(given);
  if (!value || *value < least || *value > most) {
    const std::string limit = most == std::numeric_limits<std::int64_t>::max() ? "up" : fmt::format("to {}", most);
    refuse(fmt::format("{} takes a whole number from {} {}, not {}", name, least, limit, base::quote(given)));
  }
  return value;
}

std::string Arguments::key(std::string_view name) const {
  std::string path = text(name).value_or("/");
  if (const auto error = base::normalize(path)) {
    throw Failure(kRefused, error->message + "; give a path such as /services/web");
  }
  return path;
}

void Arguments::need(std::string_view needed, std::initializer_list<std::string_view> options) const {
  for (const std::string_view option : options) {
    if (has(option) && !has(needed)) refuse(fmt::format("{} needs {}", option, needed));
  }
}

void Arguments::exclude(std::string_view option, std::initializer_list<std::string_view> others) const {
  for (const std::string_view other : others) {
    if (has(option) && has(other)) refuse(fmt::format("{} cannot go with {}", option, other));
  }
}

void Arguments::refuse(std::string_view reason) const {
  throw Failure(kUsage, fmt::format("{}; see 'muster {}{}--help'", reason, name_, name_.empty() ? "" : " "));
}

}  // namespace muster::cli
