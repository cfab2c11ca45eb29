// The agent's settings, from flags, MUSTER_* variables and a TOML file, in that order of precedence.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "agent/core/support/access.h"
#include "agent/core/support/settings.h"
#include "agent/io/listener.h"
#include "agent/io/tcp_address.h"
#include "agent/store/store.h"

namespace muster::agent {

struct Options {
  store::Options store;
  io::SocketOptions socket;
  core::Settings core;
  std::vector<core::Rule> rules;
  std::string config;
  std::string log_level = "info";
  std::string log_format = "text";
  std::optional<io::TcpAddress> metrics;
  std::optional<io::TcpAddress> zookeeper;
  bool dev = false;
  std::string dev_directory;
};

/// One option. Its flag is --name, its variable MUSTER_NAME with underscores, and its key in the file is its name.
struct OptionSpec {
  std::string_view name;
  std::string_view argument;  ///< Empty for a switch, whose text is "true" or "false".
  std::string_view help;
  /// Stores the value in `options`, or returns why the text is refused.
  std::optional<std::string> (*set)(Options& options, const std::string& text);
  bool repeats = false;  ///< Whether its flag may come several times. The texts are then joined with commas.
};

std::span<const OptionSpec> option_specs();
std::string variable_of(const OptionSpec& spec);

/// The text that was given for each option, by the option's name.
using OptionTexts = std::map<std::string, std::string, std::less<>>;

/// Combines the flags with the environment and the file.
base::Result<Options> resolve_options(const OptionTexts& flags);

}  // namespace muster::agent
