#include "agent/app/commands.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <sysexits.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "agent/app/engine.h"
#include "agent/app/zookeeper_source.h"
#include "agent/core/nodes/nodes.h"

namespace muster::agent {
namespace {

/// Runs an agent with no socket until the work that `begin` starts calls `done`, or a database call fails.
int run_until_done(const Options& options, const std::function<void(Engine&, std::function<void()> done)>& begin) {
  Loop loop;
  auto engine = Engine::open(loop.get(), options);
  if (!engine) return report(engine.error());
  std::optional<int> status;
  const auto finish = [&](int result) {
    status = status.value_or(result);
    uv_stop(&loop.get());
  };
  (*engine)->observe_calls([&](const core::Call&, const core::Answer& answer, base::Duration) {
    const auto* failure = std::get_if<core::Failure>(&answer);
    if (failure == nullptr) return;
    finish(report(
        {base::Code::kUnavailable, fmt::format("{}: {}", (*engine)->core().settings().database, failure->message)}));
  });
  begin(**engine, [&] { finish(EX_OK); });
  loop.run();
  return status.value_or(EX_SOFTWARE);
}

}  // namespace

int report(const base::Error& error) {
  spdlog::error("{}", error.message);
  return error.code == base::Code::kUnavailable ? EX_UNAVAILABLE : EX_USAGE;
}

int print(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return EX_OK;
  return report({base::Code::kUnavailable, fmt::format("cannot write the output: {}", std::strerror(errno))});
}

int migrate(Options options) {
  options.store.migrate = store::Migrate::kAlways;
  return run_until_done(options, [](Engine& engine, std::function<void()> done) {
    engine.before_wait([&engine, done = std::move(done)] {
      const core::Status status = engine.core().status();
      if (status.registry != base::RegistryId{}) done();
      return status.registry != base::RegistryId{};
    });
  });
}

int declare_restored(const Options& options) {
  return run_until_done(options, [](Engine& engine, std::function<void()> done) {
    engine.core().declare_restored([&engine, done = std::move(done)] {
      const core::Status status = engine.core().status();
      fmt::print("The namespace '{}' goes on from revision {}. Every earlier session and watch is void.\n",
                 engine.core().settings().namespace_name, status.revision);
      done();
    });
  });
}

int import_zookeeper(const Options& options, const std::string& servers) {
  const char* logins = std::getenv("ZOOKEEPER_LOGINS");
  base::Result<SourceTree> tree = read_zookeeper(
      servers, absl::StrSplit(logins != nullptr ? logins : "", absl::ByAnyChar("\r\n"), absl::SkipEmpty()));
  if (!tree) return report(tree.error());
  const std::size_t count = tree->nodes.size();
  std::optional<base::Error> refusal;
  const int status = run_until_done(options, [&](Engine& engine, const std::function<void()>& done) {
    engine.core().services().nodes.import(std::move(tree->nodes), [&refusal, done](std::optional<base::Error> error) {
      refusal = std::move(error);
      done();
    });
  });
  if (status != EX_OK) return status;
  if (refusal) return report({refusal->code, refusal->message + "; nothing was copied"});
  return print(
      fmt::format("Copied {} nodes to {} in the namespace '{}', and left out {} ephemeral ones.\n{}", count,
                  options.core.zookeeper_root, options.core.namespace_name, tree->ephemerals,
                  tree->changed ? "ZooKeeper was in use meanwhile. For an exact copy, stop its clients first.\n" : ""));
}

int check_config(const Options& options) {
  Loop loop;
  const auto engine = Engine::open(loop.get(), options);
  if (!engine) return report(engine.error());
  std::string text = fmt::format("database: {}\nnamespace: {}\nsocket: {}\n", (*engine)->core().settings().database,
                                 options.core.namespace_name, options.socket.path);
  text += fmt::format("memory: {} MiB, of which {} MiB can hold the namespace\n",
                      options.core.memory_bytes / base::kMiB, options.core.capacity_bytes() / base::kMiB);
  if (options.zookeeper) {
    text += fmt::format("zookeeper: {} for whoever can reach {}:{}\n", options.core.zookeeper_root,
                        options.zookeeper->host, options.zookeeper->port);
  }
  if (options.rules.empty()) text += "access: everything, for whoever can open the socket\n";
  for (const core::Rule& rule : options.rules) {
    text += fmt::format("access: {} {} may {} {}\n", rule.uid ? "uid" : "gid", rule.uid ? *rule.uid : *rule.gid,
                        rule.right == core::Right::kAdmin ? "administer" : base::name_of(rule.right), rule.path);
  }
  return print(text);
}

int check_database(const Options& options) {
  using Verdict = store::Finding::Verdict;
  constexpr auto kVerdicts = std::to_array<std::string_view>({"ok", "accepted", "NOT NOW", "REFUSED"});
  const base::Result<store::Report> checked = store::check(options.store);
  if (!checked) return report(checked.error());
  std::string text = checked->database + "\n\n";
  Verdict worst = Verdict::kFine;
  for (const store::Finding& finding : checked->findings) {
    worst = std::max(worst, finding.verdict);
    // The text has names from the database, which must not drive the terminal.
    std::string shown = finding.text;
    std::ranges::replace_if(shown, absl::ascii_iscntrl, '?');
    text += fmt::format("{:9}{:14}{}\n", kVerdicts.at(static_cast<std::size_t>(finding.verdict)), finding.topic, shown);
  }
  if (worst <= Verdict::kAccepted) return print(text + "\nThis database is fit for Muster.\n");
  print(text + (worst == Verdict::kWait ? "\nAn agent would wait for this database.\n"
                                        : "\nAn agent would refuse this database.\n"));
  return EX_UNAVAILABLE;
}

int print_schema(const std::string& dialect, bool only_fence) {
  const base::Result<std::string> text = store::schema_text(dialect, only_fence);
  return text ? print(*text) : report(text.error());
}

}  // namespace muster::agent
