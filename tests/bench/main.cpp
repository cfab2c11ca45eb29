// muster-bench: runs the chosen workloads on the chosen systems, one at a time, and reports.
#include <fmt/format.h>
#include <fnmatch.h>
#include <getopt.h>
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

#include <array>
#include <cmath>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "tests/bench/report.h"
#include "tests/support/temp_dir.h"

namespace muster::bench {
namespace {

constexpr std::string_view kUsage = R"(usage: ./dev bench [OPTION...] [FILTER...]

A filter names a system, a suite or a workload, and may have wildcards. With no system named, all but sqlite and raw run.
With no suite or workload named, main and jobs run.

  --duration SECONDS  of each measurement (default: 1, and 600 for steady)
  --rounds COUNT      how often to go through the systems; each figure is the median (default: 3 with a peer, else 1)
  --scale FRACTION    shrink the counts of keys, clients and agents, to check a workload quickly
  --hold              print the servers' process ids, and wait for Enter before each workload
  --data DIRECTORY    where the servers keep their data: on a disk, and open to all users (default: /var/tmp)
  --output DIRECTORY  where to write results.md and performance.svg
  --tools DIRECTORY   where Consul and graphile-worker are installed
)";

struct Arguments {
  Settings settings;
  std::vector<std::string> filters;
  std::optional<int> rounds;
  std::string output;
  std::string tools;
  int mode = 0;  ///< The letter of an option that asks for something other than a benchmark.
};

double positive(const char* text) {
  char* end = nullptr;
  const double number = std::strtod(text, &end);
  check(*end == '\0' && number > 0 && number < 1e6, fmt::format("'{}' is not a number above 0", text));
  return number;
}

Arguments parse(int argc, char** argv) {
  static constexpr auto kOptions = std::to_array<option>({{"duration", required_argument, nullptr, 'd'},
                                                          {"rounds", required_argument, nullptr, 'r'},
                                                          {"scale", required_argument, nullptr, 's'},
                                                          {"hold", no_argument, nullptr, 'p'},
                                                          {"data", required_argument, nullptr, 'D'},
                                                          {"output", required_argument, nullptr, 'o'},
                                                          {"tools", required_argument, nullptr, 't'},
                                                          {"help", no_argument, nullptr, 'h'},
                                                          {"hold-lock", no_argument, nullptr, 'L'},
                                                          {"hold-task", no_argument, nullptr, 'T'},
                                                          {}});
  Arguments arguments;
  test::temp_parent = "/var/tmp";
  for (int letter = 0; (letter = getopt_long(argc, argv, "h", kOptions.data(), nullptr)) != -1;) {
    check(letter != '?', "see --help");
    if (letter == 'd') arguments.settings.duration = Seconds(positive(optarg));
    if (letter == 'r') arguments.rounds = static_cast<int>(std::ceil(positive(optarg)));
    if (letter == 's') arguments.settings.scale = positive(optarg);
    if (letter == 'p') arguments.settings.hold = true;
    if (letter == 'D') test::temp_parent = optarg;
    if (letter == 'o') arguments.output = optarg;
    if (letter == 't') arguments.tools = optarg;
    if (letter == 'h' || letter == 'L' || letter == 'T') arguments.mode = letter;
  }
  arguments.filters.assign(argv + optind, argv + argc);
  return arguments;
}

void print_help(const Systems& systems, const std::vector<Suite>& suites) {
  fmt::print("{}\nsystems:", kUsage);
  for (const auto& system : systems) fmt::print(" {}", system->traits().name);
  for (const Suite& suite : suites) {
    fmt::print("\n{}:", suite.name);
    for (const Workload& workload : suite.workloads) fmt::print(" {}", workload.name);
  }
  fmt::print("\n");
}

/// Gives results that have the chosen systems and workloads, and no outcome yet.
Results choose(const std::vector<std::string>& filters, const Systems& systems, std::vector<Suite> suites) {
  std::vector<bool> used(filters.size());
  const auto named = [&](const std::string& name) {
    bool any = false;
    for (std::size_t index = 0; index < filters.size(); ++index) {
      if (fnmatch(filters[index].c_str(), name.c_str(), 0) == 0) used[index] = any = true;
    }
    return any;
  };
  Results results;
  for (const auto& system : systems) {
    if (named(system->traits().name)) results.systems.push_back(system.get());
  }
  if (results.systems.empty()) {
    for (const auto& system : systems) {
      if (system->traits().name != "sqlite" && system->traits().name != "raw") results.systems.push_back(system.get());
    }
  }
  for (Suite suite : suites) {
    const bool whole = named(suite.name);
    std::erase_if(suite.workloads, [&](const Workload& workload) { return !named(workload.name) && !whole; });
    if (!suite.workloads.empty()) results.suites.push_back(std::move(suite));
  }
  if (results.suites.empty()) {
    std::erase_if(suites, [](const Suite& suite) { return !suite.by_default; });
    results.suites = std::move(suites);
  }
  for (std::size_t index = 0; index < filters.size(); ++index) {
    check(used[index], fmt::format("'{}' names no system, suite or workload; --help lists them", filters[index]));
  }
  return results;
}

void prepare_machine(const Settings& settings) {
  struct statfs disk{};
  test::require(statfs(test::temp_parent, &disk) == 0, fmt::format("use {}", test::temp_parent));
  check(disk.f_type != TMPFS_MAGIC || settings.scale < 1,
        fmt::format("{} is in memory, where a commit costs nothing; give --data", test::temp_parent));
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  std::signal(SIGPIPE, SIG_IGN);
}

std::string describe_conditions(const Settings& settings) {
  utsname kernel{};
  uname(&kernel);
  const std::string cpus = test::read_file("/proc/cpuinfo");
  const std::size_t at = cpus.find(": ", cpus.find("model name"));
  const std::string model =
      at == std::string::npos ? kernel.machine : cpus.substr(at + 2, cpus.find('\n', at) - at - 2);
  std::string text =
      fmt::format("{} cores of {}, Linux {}.", std::thread::hardware_concurrency(), model, kernel.release);
  if (settings.duration) text += fmt::format(" Each measurement took {} s.", settings.duration->count());
  if (settings.scale != 1) text += fmt::format(" Counts are {} of what the titles say.", settings.scale);
  return text;
}

Outcome attempt(const Workload& workload, System& system, const Settings& settings) {
  fmt::print(stderr, "{:<9} {:<15}", system.traits().name, workload.name);
  const auto start = Clock::now();
  Outcome outcome;
  try {
    Trial trial(system, settings);
    trial.outcome().figures = workload.run(trial);
    outcome = trial.outcome();
  } catch (const std::exception& error) {
    outcome.failure = error.what();
    fmt::print(stderr, " FAILED: {}", outcome.failure);
  }
  for (std::size_t row = 0; row < outcome.figures.size(); ++row) {
    if (!std::isnan(outcome.figures[row]))
      fmt::print(stderr, " {} ", show(outcome.figures[row], workload.rows[row].unit));
  }
  fmt::print(stderr, " (took {:.1f} s)\n", Seconds(Clock::now() - start).count());
  return outcome;
}

/// Gives whether it ran anything.
bool run_system(System& system, const Settings& settings, Results& results) {
  bool ran = false;
  for (const Suite& suite : results.suites) {
    if (system.traits().kind == Kind::kPeer && !suite.only_peer.empty() && suite.only_peer != system.traits().name)
      continue;
    for (const Workload& workload : suite.workloads) {
      if (std::ranges::count(workload.kinds, system.traits().kind) == 0) continue;
      if (!std::exchange(ran, true)) {
        results.versions[&system] = system.version();
        if (results.versions[&system].empty()) {
          results.conditions += fmt::format(" {} is not installed, and was left out.", system.traits().title);
          return false;
        }
        const Workload rehearsal{"(warming up)", {}, {}, [](Trial& trial) { return rehearse(trial), Figures(); }};
        if (system.traits().compiles_as_it_runs) attempt(rehearsal, system, {settings.duration, settings.scale});
      }
      const auto same = results.outcomes.find({workload.same_for_peers, &system});
      const bool known = system.traits().kind == Kind::kPeer && same != results.outcomes.end();
      results.outcomes[{workload.name, &system}] = known ? same->second : attempt(workload, system, settings);
    }
  }
  system.rest();
  return ran;
}

/// A machine's speed drifts, so the systems take turns.
void run_rounds(const Arguments& arguments, Results& results) {
  std::vector<Results::Outcomes> rounds;
  do {
    std::vector<System*> measured;
    for (System* system : results.systems) {
      if (run_system(*system, arguments.settings, results)) measured.push_back(system);
    }
    results.systems = measured;
    check(!measured.empty(), "none of those systems is installed and runs those workloads");
    rounds.push_back(std::exchange(results.outcomes, {}));
  } while (std::ssize(rounds) <
           arguments.rounds.value_or(std::ranges::any_of(results.systems, &System::is_peer) ? 3 : 1));
  results.outcomes = median_of(rounds);
  if (rounds.size() > 1) results.conditions += fmt::format(" Each figure is the median of {} rounds.", rounds.size());
}

void save(const std::filesystem::path& path, const std::string& text) {
  if (text.empty()) return;
  std::filesystem::create_directories(path.parent_path());
  test::require((std::ofstream(path) << text).flush().good(), "write " + path.string());
  fmt::print(stderr, "Wrote {}\n", path.string());
}

int run(const Arguments& arguments) {
  Systems systems;
  add_muster(systems);
#ifdef MUSTER_BENCH_PEERS
  add_peers(systems, arguments.tools);
#endif
  const std::vector<Suite> suites{main_suite(),   zookeeper_suite(), open_loop_suite(), far_suite(),
                                  locks_suite(),  jobs_suite(),      features_suite(),  wide_suite(),
                                  tenant_suite(), bulk_suite(),      steady_suite(),    python_suite()};
  const std::vector<std::string>& words = arguments.filters;
  if (arguments.mode == 'h') return print_help(systems, suites), 0;
  if (arguments.mode == 'L') hold_lock(*choose({words.at(0)}, systems, {}).systems[0], words.at(1));
  if (arguments.mode == 'T') hold_task(words.at(0));

  Results results = choose(words, systems, suites);
  prepare_machine(arguments.settings);
  results.conditions = describe_conditions(arguments.settings);
  run_rounds(arguments, results);

  const std::string report = markdown(results);
  fmt::print("\n{}", report);
  if (!arguments.output.empty()) {
    save(arguments.output + "/results.md", report);
    save(arguments.output + "/performance.svg", chart(results));
  }
  return std::ranges::all_of(results.outcomes, [](const auto& each) { return each.second.failure.empty(); }) ? 0 : 1;
}

}  // namespace
}  // namespace muster::bench

int main(int argc, char** argv) {
  try {
    return muster::bench::run(muster::bench::parse(argc, argv));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "muster-bench: %s\n", error.what());
    return 2;
  }
}
