#include "libclient/cli/command.h"

#include <algorithm>
#include <array>
#include <string>

namespace muster::cli {

// To add a command, define `Command NAME_command()` in a file under libclient/cli and add NAME here.
// clang-format off
#define MUSTER_COMMANDS(X) \
  X(put) X(add) X(get) X(exists) X(del) X(ls) X(tree) X(txn) \
  X(watch) X(history) \
  X(register) X(lock) X(last_run) X(elect) X(leader) \
  X(status) X(agents) X(sessions) X(locks) X(evict) X(top) \
  X(export) X(load) X(job_submit) X(job_work) X(job_show) X(job_ls) X(job_wait) X(job_cancel) \
  X(help) X(completion) X(manual)
// clang-format on

#define MUSTER_DECLARE(name) Command name##_command();
#define MUSTER_DESCRIBE(name) name##_command(),

MUSTER_COMMANDS(MUSTER_DECLARE)

std::span<const Command> commands() {
  static const std::array all{MUSTER_COMMANDS(MUSTER_DESCRIBE)};
  return all;
}

std::span<const Option> common_options() {
  static constexpr auto kOptions = std::to_array<Option>({
      {"--socket", "PATH", "The agent's socket (default: $MUSTER_SOCKET, then /run/muster/agent.sock)"},
      {"--json", "", "Print one JSON object a line"},
      {"--timeout", "D", "How long a request, or reaching the agent, may take (default: 5s)"},
      {"--session-timeout", "D", "How long keys and locks outlast silence, from 1s to 1h (default: 30s)"},
      {"--name", "NAME", "The client's name, shown beside what it writes and holds (default: CMD's, or muster)"},
      {"--help", "", "Show help, with an example", 'h'},
      {"--version", "", "Show the version"},
  });
  return kOptions;
}

std::vector<std::string_view> words_after(std::string_view group) {
  const std::string prefix = group.empty() ? "" : std::string(group) + ' ';
  std::vector<std::string_view> words;
  for (const Command& command : commands()) {
    if (!command.name.starts_with(prefix)) continue;
    const std::string_view rest = command.name.substr(prefix.size());
    const std::string_view word = rest.substr(0, rest.find(' '));
    if (std::ranges::find(words, word) == words.end()) words.push_back(word);
  }
  return words;
}

const Command* find_command(std::string_view name) {
  const auto all = commands();
  const auto found = std::ranges::find(all, name, &Command::name);
  return found == all.end() ? nullptr : &*found;
}

}  // namespace muster::cli
