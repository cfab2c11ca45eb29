// Reads the agent's options and access rules from a TOML file.
#pragma once

#include <string>
#include <vector>

#include "agent/config/options.h"

namespace muster::agent {

struct ConfigFile {
  OptionTexts texts;
  std::vector<core::Rule> rules;
};

/// An error names the file and line, and quotes no value that could be a secret.
base::Result<ConfigFile> read_config_file(const std::string& path);

}  // namespace muster::agent
