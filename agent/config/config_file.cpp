#include "agent/config/config_file.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "agent/config/accounts.h"
#include "libclient/base/msgpack.h"
#include "libclient/base/path.h"

namespace muster::agent {
namespace {

constexpr std::size_t kMaxFileBytes = base::kMiB;

base::Error error_at(const toml::source_region& where, std::string_view message) {
  return {base::Code::kInvalid, fmt::format("{}:{}: {}", *where.path, where.begin.line, message)};
}

/// Turns a key such as `Event_Retention` into the option's name, `event-retention`.
std::string name_of_key(const toml::key& key) {
  std::string name = absl::AsciiStrToLower(std::string(key.str()));
  std::ranges::replace(name, '_', '-');
  return name;
}

std::optional<std::string> text_of(const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
  if (const auto* real = node.as_floating_point()) return fmt::format("{}", real->get());
  const auto* number = node.as_integer();
  if (number == nullptr) return std::nullopt;
  const bool octal = number->flags() == toml::value_flags::format_as_octal;
  return octal ? fmt::format("{:o}", number->get()) : std::to_string(number->get());
}

/// Adds a key and its value to `texts`, with the key in lower case and with dashes.
std::optional<base::Error> add_value(const toml::key& key, const toml::node& node, OptionTexts& texts) {
  const std::optional<std::string> text = text_of(node);
  if (!text) return error_at(key.source(), base::quote(key.str()) + " takes a single value");
  if (texts.emplace(name_of_key(key), *text).second) return std::nullopt;
  return error_at(key.source(), base::quote(key.str()) + " is given twice");
}

base::Result<core::Rule> read_rule(const toml::table& table) {
  OptionTexts texts;
  for (const auto& [key, node] : table) {
    const std::string name = name_of_key(key);
    if (name != "uid" && name != "gid" && name != "path" && name != "access") {
      return error_at(key.source(),
                      fmt::format("a rule has uid or gid, path and access, but no {}; options go above the "
                                  "first [[rule]]",
                                  base::quote(key.str())));
    }
    if (auto error = add_value(key, node, texts)) return *error;
  }
  const auto refuse = [&](std::string_view reason) {
    return error_at(table.source(), fmt::format("in this rule, {}", reason));
  };
  if (texts.contains("uid") == texts.contains("gid")) return refuse("give either uid or gid");

  core::Rule rule{.path = texts["path"]};
  if (texts.contains("uid")) {
    rule.uid = find_user(texts["uid"]);
    if (!rule.uid) return refuse("there is no user " + base::quote(texts["uid"]));
  } else {
    rule.gid = find_group(texts["gid"]);
    if (!rule.gid) return refuse("there is no group " + base::quote(texts["gid"]));
  }
  if (rule.path.empty()) return refuse("path is missing; \"/\" covers everything");
  if (const auto error = base::normalize(rule.path)) return refuse(error->message);
  const auto right = base::from_name<core::Right>(absl::AsciiStrToLower(texts["access"]));
  if (!right) return refuse("access must be \"read\", \"write\" or \"admin\"");
  rule.right = *right;
  return rule;
}

std::optional<base::Error> read_rules(const toml::key& key, const toml::node& node, std::vector<core::Rule>& rules) {
  // An empty list is refused, since it looks like "deny all" and would mean the opposite.
  if (!node.is_array_of_tables())
    return error_at(key.source(), "each rule goes under a line of its own that says [[rule]]");
  for (const toml::node& entry : *node.as_array()) {
    base::Result<core::Rule> rule = read_rule(*entry.as_table());
    if (!rule) return rule.error();
    rules.push_back(std::move(*rule));
  }
  return std::nullopt;
}

base::Result<ConfigFile> read_table(const toml::table& table) {
  ConfigFile file;
  for (const auto& [key, node] : table) {
    const std::string name = name_of_key(key);
    if (name != "rule" && (name == "config" || std::ranges::count(option_specs(), name, &OptionSpec::name) == 0)) {
      return error_at(key.source(),
                      "there is no option " + base::quote(key.str()) + "; muster-agent --help lists them");
    }
    if (auto error = name == "rule" ? read_rules(key, node, file.rules) : add_value(key, node, file.texts))
      return *error;
  }
  return file;
}

}  // namespace

base::Result<ConfigFile> read_config_file(const std::string& path) {
  // Given a stream, toml++ seeks in it, and so reads a pipe as an empty file, which has no access rules.
  std::ifstream stream(path, std::ios::binary);
  std::string text(kMaxFileBytes + 1, '\0');
  text.resize(stream.read(text.data(), std::ssize(text)).gcount());
  if (!stream.eof()) {
    const char* reason = stream ? "it is over the limit of 1 MiB" : std::strerror(errno);
    return base::Error{base::Code::kInvalid, fmt::format("cannot read {}: {}", base::quote(path), reason)};
  }
  try {
    return read_table(toml::parse(text, path));
  } catch (const toml::parse_error& error) {
    // What the parser "saw" is a piece of the file, and so may be a piece of a password.
    const std::string_view reason = error.description().substr(0, error.description().find(", saw"));
    return error_at(
        error.source(),
        fmt::format("{}; the file must be TOML in UTF-8, with plain spaces, and with text in quotes", reason));
  }
}

}  // namespace muster::agent
