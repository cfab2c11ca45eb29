// The man page and the shells' completions, made from the options' own descriptions.
#pragma once

#include <span>
#include <string>

namespace muster::agent {

struct CommandHelp {
  std::string name;
  std::string summary;
};

std::string man_page(const std::string& purpose, std::span<const CommandHelp> commands);
std::string bash_completion(std::span<const CommandHelp> commands);
std::string zsh_completion(std::span<const CommandHelp> commands);

}  // namespace muster::agent
