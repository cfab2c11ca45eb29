// muster-sim FIRST COUNT runs that many seeds. muster-sim SEED runs one, and prints all that happens in it.
#include <unistd.h>

#include <array>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <optional>
#include <span>

#include "tests/sim/simulation.h"

namespace muster::sim {
namespace {

constexpr std::size_t kShownLines = 60;
constexpr int kMaxFailures = 20;
/// One seed in this many is run twice.
constexpr std::uint64_t kRepeatEvery = 100;
/// A run of this many seeds that meets none of one of these has stopped testing it.
constexpr std::uint64_t kSeedsForCoverage = 1000;
constexpr auto kMustHappen = std::to_array<std::string_view>({"reads",
                                                              "writes",
                                                              "grants",
                                                              "adds",
                                                              "periodic runs",
                                                              "expired keys",
                                                              "locks held together",
                                                              "events",
                                                              "conflicts",
                                                              "spools",
                                                              "resets",
                                                              "lost locks",
                                                              "reaped sessions",
                                                              "unknown outcomes",
                                                              "lost commit replies",
                                                              "commits after their failure",
                                                              "finished jobs",
                                                              "cancelled jobs",
                                                              "retried tasks",
                                                              "late reports",
                                                              "notes of several tasks",
                                                              "outdated notes dropped",
                                                              "unchanged keys",
                                                              "commit tasks that committed",
                                                              "commit tasks that cancelled",
                                                              "commit tasks run again",
                                                              "abort tasks",
                                                              "ephemeral keys in a commit's way"});

/// Ready to print, since a signal handler can do no more.
std::string replay_hint;

void report_crash(int signal) {
  std::ignore = write(STDERR_FILENO, replay_hint.data(), replay_hint.size());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

Verdict print_trace(std::uint64_t seed, std::size_t last_lines) {
  Tally ignored;
  std::vector<std::string> trace;
  Verdict verdict = simulate(seed, ignored, &trace);
  for (const std::string& line : std::span(trace).last(std::min(last_lines, trace.size()))) fmt::print("{}\n", line);
  return verdict;
}

int run_seeds(std::string_view program, std::uint64_t first, std::uint64_t count) {
  Tally tally;
  int failures = 0;
  std::uint64_t seed = first;
  for (; seed < first + count && failures < kMaxFailures; ++seed) {
    replay_hint = fmt::format("replay it with: {} {}\n", program, seed);
    Verdict verdict = simulate(seed, tally, nullptr);
    if (Tally ignored; seed % kRepeatEvery == 0 && simulate(seed, ignored, nullptr) != verdict) {
      verdict.violation = "determinism: a second run went another way";
    }
    if (verdict.violation.empty()) continue;
    if (++failures == 1) print_trace(seed, kShownLines);
    fmt::print("seed {} fails: {}\n  {}", seed, verdict.violation, replay_hint);
    std::fflush(stdout);
  }
  for (const auto& [what, times] : tally) fmt::print("{:>10} {}\n", times, what);
  for (const std::string_view what : kMustHappen) {
    if (seed - first < kSeedsForCoverage || tally.contains(what)) continue;
    fmt::print("no seed had any {}\n", what);
    ++failures;
  }
  fmt::print("{} seeds, {} failures\n", seed - first, failures);
  return failures == 0 ? 0 : 1;
}

std::optional<std::uint64_t> parse_number(std::string_view text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end() ? std::optional(number) : std::nullopt;
}

int run_command(std::span<char*> arguments) {
  const auto first = arguments.size() > 1 ? parse_number(arguments[1]) : std::nullopt;
  const auto count = arguments.size() == 3 ? parse_number(arguments[2]) : std::nullopt;
  if (first && count) {
    for (const int signal : {SIGABRT, SIGSEGV}) std::signal(signal, report_crash);
    return run_seeds(arguments[0], *first, *count);
  }
  if (first && arguments.size() == 2) {
    const Verdict verdict = print_trace(*first, SIZE_MAX);
    fmt::print("{}\n", verdict.violation.empty() ? "every promise was kept" : verdict.violation);
    return verdict.violation.empty() ? 0 : 1;
  }
  fmt::print(stderr,
             "usage: muster-sim FIRST COUNT   run that many seeds\n       muster-sim SEED          trace one\n");
  return 2;
}

}  // namespace
}  // namespace muster::sim

// NOLINTNEXTLINE(bugprone-exception-escape): only printing can throw here.
int main(int argc, char** argv) { return muster::sim::run_command({argv, static_cast<std::size_t>(argc)}); }
