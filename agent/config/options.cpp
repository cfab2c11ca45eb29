#include "agent/config/options.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <cstdlib>

#include "agent/config/accounts.h"
#include "agent/config/config_file.h"
#include "agent/config/memory.h"
#include "agent/config/size.h"
#include "agent/protocol/zookeeper/port.h"
#include "libclient/base/duration.h"
#include "libclient/base/path.h"
#include "libclient/base/socket_path.h"

namespace muster::agent {
namespace {

/// Why an option's text is refused, or nothing if it is accepted.
using Problem = std::optional<std::string>;

Problem expected(const std::string& text, std::string_view wanted) {
  return fmt::format("{} is not {}", base::quote(text), wanted);
}

Problem set_text(std::string& into, const std::string& text) {
  into = text;
  return text.empty() ? Problem("it is empty") : std::nullopt;
}

Problem set_switch(bool& into, const std::string& text) {
  return absl::SimpleAtob(text, &into) ? std::nullopt : Problem("it must be true or false");
}

Problem set_count(std::size_t& into, const std::string& text) {
  return absl::SimpleAtoi(text, &into) && into > 0 ? std::nullopt : expected(text, "a whole number above 0");
}

/// `least_mib` catches a size whose unit was forgotten.
Problem set_size(std::size_t& into, const std::string& text, std::size_t least_mib = 0) {
  into = parse_size(text).value_or(0);
  if (into == 0) return expected(text, "a size above 0, such as 512MiB or 4GiB");
  if (into >= least_mib * base::kMiB) return std::nullopt;
  return expected(text, fmt::format("at least {}MiB; a bare number counts bytes", least_mib));
}

Problem set_namespace(Options& options, const std::string& text) {
  constexpr std::size_t kMaxBytes = 63;
  const auto fits = [](char letter) {
    return absl::ascii_isalnum(letter) || std::string_view("_-.").find(letter) != std::string_view::npos;
  };
  if (text.empty() || text.size() > kMaxBytes || !std::ranges::all_of(text, fits)) {
    return expected(text, "1 to 63 letters, digits, dots, dashes and underscores");
  }
  options.store.namespace_name = options.core.namespace_name = text;
  return std::nullopt;
}

Problem set_socket(Options& options, const std::string& text) {
  options.socket.path = text;
  const std::optional<base::Error> error = base::check_socket_path(text);
  return error ? Problem(error->message) : std::nullopt;
}

Problem set_mode(Options& options, const std::string& text) {
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, options.socket.mode, 8);
  const bool fits = error == std::errc() && stop == end && options.socket.mode <= 0777;
  return fits ? std::nullopt : expected(text, "an octal mode such as 0660");
}

Problem set_group(Options& options, const std::string& text) {
  options.socket.group = find_group(text);
  return options.socket.group ? std::nullopt : expected(text, "a group");
}

Problem set_retention(Options& options, const std::string& text) {
  const auto duration = base::parse_duration(text);
  if (!duration) return duration.error().message;
  options.core.event_retention = *duration;
  return *duration >= std::chrono::seconds(1) ? std::nullopt : expected(text, "at least 1s");
}

Problem set_timeout(std::chrono::seconds& into, const std::string& text) {
  const auto duration = base::parse_duration(text);
  if (!duration) return duration.error().message;
  into = std::chrono::ceil<std::chrono::seconds>(*duration);
  const bool fits = *duration >= std::chrono::seconds(2) && *duration <= std::chrono::hours(1);
  return fits ? std::nullopt : expected(text, "from 2s to 1h");
}

Problem set_metrics(Options& options, const std::string& text) {
  options.metrics = io::parse_tcp_address(text);
  return options.metrics ? std::nullopt : expected(text, "an address such as 127.0.0.1:9477, [::1]:9477 or :9477");
}

Problem set_zookeeper(Options& options, const std::string& text) {
  options.zookeeper = io::parse_tcp_address(text);
  return options.zookeeper ? std::nullopt : expected(text, "a port or an address such as 2181, 10.0.0.5:2181 or :2181");
}

Problem set_zookeeper_root(Options& options, const std::string& text) {
  constexpr std::size_t kMaxBytes = 255;
  options.core.zookeeper_root = text;
  if (const auto error = base::normalize(options.core.zookeeper_root)) return error->message;
  return options.core.zookeeper_root.size() <= kMaxBytes ? std::nullopt : expected(text, "a key of at most 255 bytes");
}

Problem set_zookeeper_max_timeout(Options& options, const std::string& text) {
  const auto duration = base::parse_duration(text);
  if (!duration) return duration.error().message;
  options.core.zookeeper_max_timeout = *duration;
  const bool fits = *duration >= protocol::zookeeper::kMinTimeout && *duration <= base::kMaxSessionTimeout;
  return fits ? std::nullopt : expected(text, "from 4s to 1h");
}

Problem set_container_delay(Options& options, const std::string& text) {
  const auto duration = base::parse_duration(text);
  if (!duration) return duration.error().message;
  options.core.zookeeper_container_delay = *duration;
  return std::nullopt;
}

Problem set_choice(std::string& into, const std::string& text, std::initializer_list<std::string_view> choices) {
  into = absl::AsciiStrToLower(text);
  if (std::ranges::count(choices, into) > 0) return std::nullopt;
  return expected(text, fmt::format("one of: {}", fmt::join(choices.begin(), choices.end(), " ")));
}

Problem set_risks(Options& options, const std::string& text) {
  options.store.accepted_risks.clear();
  const std::vector<std::string> names = absl::StrSplit(text, absl::ByAnyChar(", "), absl::SkipEmpty());
  for (const std::string& name : names) {
    const std::string risk = absl::StrReplaceAll(absl::AsciiStrToLower(name), {{"-", "_"}});
    if (std::ranges::count(store::kRisks, risk) == 0)
      return expected(name, fmt::format("one of: {}", fmt::join(store::kRisks, " ")));
    options.store.accepted_risks.insert(risk);
  }
  return std::nullopt;
}

using Text = const std::string&;

constexpr auto kSpecs = std::to_array<OptionSpec>({
    {"db", "URL", "The database: postgres://, mysql://, mariadb:// or sqlite:PATH",
     [](Options& to, Text text) { return set_text(to.store.url, text); }},
    {"dev", "", "Use a SQLite file and a socket in your own directory, for trying things on one host",
     [](Options& to, Text text) { return set_switch(to.dev, text); }},
    {"db-password-file", "FILE", "Read the password from this file for each connection",
     [](Options& to, Text text) { return set_text(to.store.password_file, text); }},
    {"db-password-command", "COMMAND",
     "Run this shell command for each connection, and take its output as the password",
     [](Options& to, Text text) { return set_text(to.store.password_command, text); }},
    {"db-connect-timeout", "DURATION",
     "How long it may take to connect to one of the database's addresses (default: 3s)",
     [](Options& to, Text text) { return set_timeout(to.store.connect_time, text); }},
    {"db-timeout", "DURATION", "How long a call to the database may go with no byte arriving or leaving (default: 3s)",
     [](Options& to, Text text) { return set_timeout(to.store.call_time, text); }},
    {"no-migrate", "", "Never create or change tables",
     [](Options& to, Text text) {
       bool forbidden = false;
       Problem problem = set_switch(forbidden, text);
       to.store.migrate = forbidden ? store::Migrate::kNever : store::Migrate::kIfOld;
       return problem;
     }},
    {"accept-risk", "NAME",
     "Use a database in spite of this risk, which check-database names; repeat it, or use commas", set_risks, true},
    {"namespace", "NAME", "The namespace to serve (default: default)", set_namespace},
    {"socket", "PATH", "Where to listen (default: /run/muster/agent.sock)", set_socket},
    {"socket-mode", "MODE", "The socket's permissions, in octal (default: 0660)", set_mode},
    {"socket-group", "GROUP", "The socket's group, by name or number (default: the agent's own)", set_group},
    {"event-retention", "DURATION", "How long events are kept; give every agent the same (default: 2h)", set_retention},
    {"max-keys", "N", "The most keys in the namespace (default: 2000000)",
     [](Options& to, Text text) { return set_count(to.core.max_keys, text); }},
    {"max-bytes", "SIZE", "The most bytes of keys, locks and jobs in the namespace (default: 1GiB)",
     [](Options& to, Text text) { return set_size(to.core.max_bytes, text); }},
    {"max-log-bytes", "SIZE", "The most space that the namespace's log may take in the database (default: 4GiB)",
     [](Options& to, Text text) { return set_size(to.core.max_log_bytes, text, 1); }},
    {"memory", "SIZE", "The memory that the agent may use (default: all that its host and its limits allow)",
     [](Options& to, Text text) { return set_size(to.core.memory_bytes, text, 32); }},
    {"max-connections", "N", "The most clients (default: 16384)",
     [](Options& to, Text text) { return set_count(to.core.max_connections, text); }},
    {"max-watches", "N", "The most watches for each client (default: 16384)",
     [](Options& to, Text text) { return set_count(to.core.max_watches, text); }},
    {"max-requests", "N", "The most requests in flight for each client (default: 16384)",
     [](Options& to, Text text) { return set_count(to.core.max_requests, text); }},
    {"metrics", "ADDR",
     "Serve /metrics, /livez and /readyz on HOST:PORT, or on :PORT of every interface (default: off)", set_metrics},
    {"zookeeper", "ADDR",
     "Serve ZooKeeper's clients on HOST:PORT, on :PORT of every interface, or on PORT of loopback (default: off)",
     set_zookeeper},
    {"zookeeper-root", "KEY", "The subtree that ZooKeeper's clients see as / (default: /zk)", set_zookeeper_root},
    {"zookeeper-max-timeout", "DURATION", "The longest session timeout that a ZooKeeper client is given (default: 40s)",
     set_zookeeper_max_timeout},
    {"zookeeper-container-delay", "DURATION", "How long a container node stays once it is empty (default: 60s)",
     set_container_delay},
    {"log-format", "FORMAT", "text or json (default: text)",
     [](Options& to, Text text) { return set_choice(to.log_format, text, {"text", "json"}); }},
    {"log-level", "LEVEL", "debug, info, warning or error (default: info)",
     [](Options& to, Text text) { return set_choice(to.log_level, text, {"debug", "info", "warning", "error"}); }},
    {"config", "FILE", "A TOML file of options and access rules",
     [](Options& to, Text text) { return set_text(to.config, text); }},
});

OptionTexts texts_from_environment() {
  OptionTexts texts;
  for (const OptionSpec& spec : kSpecs) {
    const char* text = std::getenv(variable_of(spec).c_str());
    if (text != nullptr && *text != '\0') texts.emplace(spec.name, text);
  }
  return texts;
}

using Label = std::function<std::string(const OptionSpec&)>;

/// Sets the options that one source gives. `label` names an option as that source spells it, for errors.
std::optional<base::Error> apply(Options& options, const OptionTexts& texts, const Label& label) {
  const bool was_dev = options.dev;
  for (const OptionSpec& spec : kSpecs) {
    const auto text = texts.find(spec.name);
    if (text == texts.end()) continue;
    if (const Problem problem = spec.set(options, text->second)) {
      return base::Error{base::Code::kInvalid, label(spec) + ": " + *problem};
    }
  }
  // `db` and `dev` exclude each other, so the source with the higher precedence decides between them.
  const bool wants_dev = texts.contains("dev") && options.dev;
  if (wants_dev && texts.contains("db")) {
    return base::Error{base::Code::kInvalid,
                       fmt::format("give {} or {}, not both", label(kSpecs[0]), label(kSpecs[1]))};
  }
  if (was_dev && texts.contains("db")) options.dev = false;
  return std::nullopt;
}

std::optional<base::Error> fill_defaults(Options& options) {
  if (options.dev) {
    const char* state = std::getenv("XDG_STATE_HOME");
    const std::string directory =
        (state != nullptr && *state != '\0' ? std::string(state) : home_directory() + "/.local/state") + "/muster";
    options.dev_directory = directory;
    options.store.url = "sqlite:" + directory + "/dev.db";
    if (options.socket.path.empty()) options.socket.path = directory + "/agent.sock";
  }
  if (options.socket.path.empty()) options.socket.path = base::kDefaultSocket;
  if (options.store.url.empty()) {
    return base::Error{base::Code::kInvalid, "no database: give --db URL, or --dev to try Muster on this host alone"};
  }
  return std::nullopt;
}

}  // namespace

std::span<const OptionSpec> option_specs() { return kSpecs; }

std::string variable_of(const OptionSpec& spec) {
  std::string name = "MUSTER_" + absl::AsciiStrToUpper(std::string(spec.name));
  std::ranges::replace(name, '-', '_');
  return name;
}

base::Result<Options> resolve_options(const OptionTexts& flags) {
  const OptionTexts variables = texts_from_environment();
  const OptionTexts& config_source = flags.contains("config") ? flags : variables;
  Options options;
  options.core.memory_bytes = std::min<std::uint64_t>(available_memory(), SIZE_MAX);
  if (const auto path = config_source.find("config"); path != config_source.end()) {
    base::Result<ConfigFile> file = read_config_file(path->second);
    if (!file) return file.error();
    options.rules = std::move(file->rules);
    const Label label = [&](const OptionSpec& spec) { return fmt::format("'{}' in {}", spec.name, path->second); };
    if (auto error = apply(options, file->texts, label)) return *error;
  }
  if (auto error = apply(options, variables, variable_of)) return *error;
  if (auto error = apply(options, flags, [](const OptionSpec& spec) { return "--" + std::string(spec.name); }))
    return *error;
  if (auto error = fill_defaults(options)) return *error;
  return options;
}

}  // namespace muster::agent
