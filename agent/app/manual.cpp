#include "agent/app/manual.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "agent/config/options.h"

namespace muster::agent {
namespace {

constexpr const char* kManPage = R"(.TH MUSTER-AGENT 8 "" "Muster {version}" "System Manager's Manual"
.nh
.ad l
.SH NAME
muster\-agent \- serve Muster to the processes on this host
.SH SYNOPSIS
.B muster\-agent
.RI [ COMMAND ]
.RI [ OPTION ...]
.SH DESCRIPTION
{purpose}
.SH COMMANDS
With no command, it serves.
{commands}.SH OPTIONS
Each is a flag, a variable, and a key in the TOML file, in that order of precedence.
The key is the flag without its first two dashes.
{options}.SH ACCESS RULES
With no rules, whoever can open the socket has full access.
With any, all is denied but what a rule gives.
A rule in the TOML file has \fBuid\fR or \fBgid\fR, a \fBpath\fR, and \fBaccess\fR: read, write or admin.
.PP
.RS 4
.nf
[[rule]]
gid = "www\-data"
path = "/services/web"
access = "write"
.fi
.RE
.SH SIGNALS
.TP
.B SIGHUP
Read the access rules again.
.TP
.BR SIGTERM ", " SIGINT
Commit what is pending, and exit. Clients keep their sessions for the next agent.
.SH EXIT STATUS
0 on success, 64 for a bad option or file, 69 if the socket or the database cannot be used, and 70 for a fault.
.SH FILES
.TP
.I /etc/muster/agent.toml
The file that muster\-agent.service gives to \fB\-\-config\fR.
.SH SEE ALSO
.BR muster (1)
)";

constexpr const char* kBashCompletion = R"script(# bash completion for muster-agent
_muster_agent() {{
  local words='{commands}'
  case $3 in
    print-schema) words='postgres mysql sqlite' ;;
    {with_argument}) words='' ;;
  esac
  [[ $2 == -* ]] && words='--help --version{options}'
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}}
complete -o default -F _muster_agent muster-agent
)script";

constexpr const char* kZshCompletion = R"script(#compdef muster-agent
_arguments --help --version \
{options}  '1:command:({commands})' \
  '2:dialect:(postgres mysql sqlite)'
)script";

std::string roff(std::string_view text) {
  return absl::StrReplaceAll(std::string(text), {{"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}});
}

std::string names_of(std::span<const CommandHelp> commands) {
  std::string names;
  for (const CommandHelp& command : commands) names += (names.empty() ? "" : " ") + command.name;
  return names;
}

}  // namespace

std::string man_page(const std::string& purpose, std::span<const CommandHelp> commands) {
  std::string listed;
  for (const auto& [name, summary] : commands) listed += fmt::format(".TP\n.B {}\n{}.\n", roff(name), roff(summary));
  std::string options;
  for (const OptionSpec& spec : option_specs()) {
    const std::string argument = spec.argument.empty() ? "" : fmt::format(" \\fI{}\\fR", spec.argument);
    options += fmt::format(".TP\n\\fB\\-\\-{}\\fR{}, \\fB{}\\fR\n{}.\n", roff(spec.name), argument, variable_of(spec),
                           roff(spec.help));
  }
  return fmt::format(kManPage, fmt::arg("version", MUSTER_VERSION_TEXT), fmt::arg("purpose", roff(purpose)),
                     fmt::arg("commands", listed), fmt::arg("options", options));
}

std::string bash_completion(std::span<const CommandHelp> commands) {
  std::string options;
  std::string with_argument;
  for (const OptionSpec& spec : option_specs()) {
    options += fmt::format(" --{}", spec.name);
    if (!spec.argument.empty()) with_argument += fmt::format("{}--{}", with_argument.empty() ? "" : " | ", spec.name);
  }
  return fmt::format(kBashCompletion, fmt::arg("commands", names_of(commands)), fmt::arg("options", options),
                     fmt::arg("with_argument", with_argument));
}

std::string zsh_completion(std::span<const CommandHelp> commands) {
  std::string options;
  for (const OptionSpec& spec : option_specs()) {
    const std::string help = absl::StrReplaceAll(std::string(spec.help), {{"'", "'\\''"}, {"]", "\\]"}});
    const bool names_a_file = spec.argument == "FILE" || spec.argument == "PATH";
    const std::string argument =
        spec.argument.empty() ? "" : fmt::format(":{}:{}", spec.argument, names_a_file ? "_files" : "");
    options += fmt::format("  '--{}[{}]{}' \\\n", spec.name, help, argument);
  }
  return fmt::format(kZshCompletion, fmt::arg("commands", names_of(commands)), fmt::arg("options", options));
}

}  // namespace muster::agent
