#include <fmt/format.h>
#include <sys/stat.h>
#include <sysexits.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstring>
#include <deque>
#include <filesystem>
#include <span>

#include "agent/app/commands.h"
#include "agent/app/logging.h"
#include "agent/app/manual.h"
#include "libclient/base/path.h"

namespace muster::agent {
namespace {

constexpr const char* kFooter =
    R"(Each option is also a variable (MUSTER_EVENT_RETENTION) and a key in the TOML file (event-retention).

Examples:
  muster-agent --dev
  muster-agent --db postgres://muster@db.example.com/muster --db-password-file /etc/muster/password
  muster-agent print-schema postgres)";

void add_options(CLI::App& app, OptionTexts& flags) {
  for (const OptionSpec& spec : option_specs()) {
    const std::string name(spec.name);
    const std::string help(spec.help);
    if (spec.argument.empty()) {
      // A switch is kept as text, so that `--dev=yes` is parsed in the same way as MUSTER_DEV=yes.
      app.add_flag("--" + name, help)->each([&flags, name](const std::string& text) { flags[name] = text; });
    } else if (spec.repeats) {
      const auto add = [&flags, name](const std::string& text) { flags[name] += text + ","; };
      app.add_option_function<std::string>("--" + name, add, help)
          ->trigger_on_parse()
          ->type_name(std::string(spec.argument));
    } else {
      app.add_option_function<std::string>(
             "--" + name, [&flags, name](const std::string& text) { flags[name] = text; }, help)
          ->type_name(std::string(spec.argument));
    }
  }
}

/// The error quotes the argument only up to a colon or an equals sign, since a password may follow.
base::Error unexpected(const std::string& argument) {
  const std::size_t end = argument.find_first_of(":=");
  const std::string shown = end == std::string::npos ? argument : argument.substr(0, end + 1) + "...";
  return {base::Code::kInvalid, "there is no option or command " + base::quote(shown) + "; see muster-agent --help"};
}

/// Other users can read a process's arguments, so this blanks each URL that may hold a password.
void hide_passwords(int argc, char** argv) {
  for (char* argument : std::span(argv, argc)) {
    char* url = std::strstr(argument, "://");
    if (url == nullptr) continue;
    const std::string_view rest = url + 3;
    const std::size_t at = rest.rfind('@');
    const bool has_password = (at != rest.npos && rest.find(':') < at) || rest.find("password=") != rest.npos;
    if (has_password) std::memset(url + 3, '*', rest.size());
  }
}

void make_dev_directory(const std::string& path) {
  // If this fails, opening the database says why.
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  ::mkdir(path.c_str(), S_IRWXU);
}

int print_manual(const CLI::App& app, const std::string& form) {
  std::deque<std::string> texts;  // The commands only view their text.
  std::vector<cli::Command> commands;
  for (const CLI::App* command : app.get_subcommands([](const CLI::App* any) { return !any->get_group().empty(); })) {
    commands.push_back(
        {.name = texts.emplace_back(command->get_name()), .summary = texts.emplace_back(command->get_description())});
  }
  return print(manual(form, app.get_description(), commands));
}

int run(int argc, char** argv) {
  // These signals would kill the agent. When they are ignored, the write fails and can be tried again.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  log_as_command();

  CLI::App app("Serves locks, elections, registrations and watches to the processes on this host, from a database.",
               "muster-agent");
  app.set_version_flag("--version", "muster-agent " MUSTER_VERSION_TEXT);
  app.allow_extras()->fallthrough()->require_subcommand(0, 1);
  app.get_formatter()->column_width(40);
  OptionTexts flags;
  add_options(app, flags);
  std::string dialect;
  const CLI::App* migrating =
      app.add_subcommand("migrate", "Create or upgrade the tables, put back views and routines, and exit");
  CLI::App* printing =
      app.add_subcommand("print-schema", "Print the SQL for the tables, and the grants that an agent needs");
  printing->add_option("dialect", dialect, "postgres, mysql or sqlite")->required();
  bool only_fence = false;
  printing->add_flag("--fence", only_fence, "Print only the fence, for an application's own database");
  const CLI::App* checking =
      app.add_subcommand("check-config", "Check the options and rules without connecting, and show them");
  const CLI::App* inspecting =
      app.add_subcommand("check-database", "Say whether the database is fit for an agent, and change nothing");
  const CLI::App* restoring =
      app.add_subcommand("restored", "After restoring a backup, void all sessions and watches from before it");
  std::string servers;
  CLI::App* importing =
      app.add_subcommand("import-zookeeper", "Copy a running ZooKeeper's persistent nodes to --zookeeper-root");
  importing->add_option("servers", servers, "Its connect string. $ZOOKEEPER_LOGINS may have lines of USER:PASSWORD")
      ->required();
  // Only the build uses this command. An empty group hides it from the help.
  std::string form;
  CLI::App* documenting = app.add_subcommand("manual")->group("");
  documenting->add_option("form", form)->required()->check(CLI::IsMember({"man", "bash", "zsh"}));
  app.footer(kFooter);
  try {
    app.parse(argc, argv);
    hide_passwords(argc, argv);
  } catch (const CLI::Success& asked) {
    return app.exit(asked);
  } catch (const CLI::ParseError& error) {
    return report({base::Code::kInvalid, std::string(error.what()) + "; see muster-agent --help"});
  }
  if (const std::vector<std::string> extra = app.remaining(true); !extra.empty())
    return report(unexpected(extra.front()));
  if (*documenting) return print_manual(app, form);
  if (*printing) return print_schema(dialect, only_fence);

  const base::Result<Options> options = resolve_options(flags);
  if (!options) return report(options.error());
  if (*checking) return check_config(*options);
  if (*inspecting) return check_database(*options);
  if (options->dev) make_dev_directory(options->dev_directory);
  if (*migrating) return migrate(*options);
  if (*restoring) return declare_restored(*options);
  if (*importing) return import_zookeeper(*options, servers);

  log_as_service(*options);
  return serve(*options, flags);
}

}  // namespace
}  // namespace muster::agent

int main(int argc, char** argv) {
  try {
    return muster::agent::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "muster-agent: %s\n", error.what());
    return EX_SOFTWARE;
  }
}
