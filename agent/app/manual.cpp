#include "agent/app/manual.h"

#include <fmt/format.h>

#include <array>
#include <deque>

#include "agent/config/options.h"
#include "libclient/cli/manual/program.h"

namespace muster::agent {
namespace {

constexpr auto kTopics = std::to_array<cli::Topic>({
    {"Access rules", R"(With no rules, whoever can open the socket has full access. With any, all is denied but what a
rule gives. A rule in the TOML file has `uid` or `gid`, a `path`, and `access`: read, write or admin.

    [[rule]]
    gid = "www-data"
    path = "/services/web"
    access = "write")"},
    {"Signals", R"(`SIGHUP` makes it read the access rules again.

`SIGTERM` and `SIGINT` make it commit what is pending, and exit. Clients keep their sessions for the next agent.)"},
    {"Exit status",
     "0 on success, 64 for a bad option or file, 69 if the socket or the database cannot be used, and 70 for a fault."},
    {"Files", "`/etc/muster/agent.toml` is the file that muster-agent.service gives to `--config`."},
});

constexpr std::string_view kUsageNotes = R"(
With no command, it serves.

Each option is a flag, a variable, and a key in the TOML file, in that order of precedence.
The key is the flag without its first two dashes.)";

}  // namespace

std::string manual(std::string_view form, const std::string& description, std::span<const cli::Command> commands) {
  std::deque<std::string> texts;  // The options only view their text.
  std::vector<cli::Option> options{{"--help", "", "Show help"}, {"--version", "", "Show the version"}};
  for (const OptionSpec& spec : option_specs()) {
    options.push_back({texts.emplace_back(fmt::format("--{}", spec.name)), spec.argument,
                       texts.emplace_back(fmt::format("{} ({})", spec.help, variable_of(spec)))});
  }
  const cli::Program program{
      .name = "muster-agent",
      .man_section = 8,
      .purpose = "serve Muster to the processes on this host",
      .usage = "[COMMAND] [OPTION...]",
      .introduction = texts.emplace_back(description + std::string(kUsageNotes)),
      .options = options,
      .commands = commands,
      .topics = kTopics,
      .see_also = "`muster`(1)",
      .operand_words = {{"print-schema", "postgres"}, {"print-schema", "mysql"}, {"print-schema", "sqlite"}}};
  return form == "man" ? cli::man_page(program) : cli::completion_script(program, form);
}

}  // namespace muster::agent
