// TTLs, adds, shared locks and differential loads: each through every interface, small and large.
#include <fmt/format.h>

#include <deque>

#include "tests/bench/systems/muster.h"
#include "tests/bench/workload.h"
#include "tests/bench/workloads/coordination.h"
#include "tests/bench/workloads/jobs.h"
#include "tests/bench/workloads/keys.h"

namespace muster::bench {
namespace {

constexpr const char* kSharedLock = "/features/lock";
constexpr std::chrono::hours kLongTtl{1};

Seconds time_of(const std::function<void()>& action) {
  const auto start = Clock::now();
  action();
  return Clock::now() - start;
}

double median_time(const Trial& trial, const std::function<void()>& action) {
  return sample(trial, [&] { return time_of(action); }).count();
}

Seconds time_command(const Trial& trial, std::vector<std::string> args) {
  args.insert(args.begin() + 1, {"--socket", trial.server().addresses()[0]});
  args.insert(args.begin(), test::built("muster"));
  return time_process(std::move(args)).first;
}

void put_with_ttl(const muster::Client& client, const Keys& keys, std::chrono::milliseconds ttl) {
  constexpr std::size_t kMostSteps = 1000;
  const std::string value = make_value();
  std::vector<muster_step> steps;
  for (const std::string& key : keys) {
    steps.push_back({.op = MUSTER_OP_PUT, .key = key.c_str(), .value = bytes(value), .ttl_ms = ttl.count()});
    if (steps.size() < kMostSteps && &key != &keys.back()) continue;
    client.txn(steps).or_throw();
    steps.clear();
  }
}

/// Three rows for each of `titles`.
std::vector<Row> by_each_interface(const std::vector<std::string>& titles) {
  std::vector<Row> rows;
  for (const std::string& title : titles) {
    for (const char* interface : {"library", "command", "Python"})
      rows.push_back({fmt::format("{}, by {}", title, interface), Unit::kSeconds});
  }
  return rows;
}

Workload small_requests(const std::string& name, const std::string& where, std::size_t keys, std::size_t holders) {
  const auto run = [=](Trial& trial) {
    trial.serve();
    const muster::Client client = blocking_client(trial);
    put_with_ttl(client, make_keys(trial.scaled(keys, 0)), kLongTtl);
    std::deque<Lock> held;
    while (held.size() < trial.scaled(holders, 0))
      held.emplace_back(client, kSharedLock, LockConfig{.shared = true}).lock();

    Figures figures;
    const auto add = [&](const auto& by_library, const std::vector<std::string>& command, const char* in_python) {
      figures.insert(figures.end(), {median_time(trial, by_library),
                                     sample(trial, [&] { return time_command(trial, command); }).count(),
                                     1 / python_rate(trial, in_python)});
    };
    const std::string value = make_value();
    const Lock lock(client, kSharedLock, {.shared = true});
    add([&] { client.put("/features/key", value, {.ttl = kLongTtl}).or_throw(); },
        {"put", "/features/key", value, "--ttl", "1h"}, "ttl");
    add([&] { client.add("/features/counter").or_throw(); }, {"add", "/features/counter"}, "add");
    add([&] { const std::lock_guard guard(lock); }, {"lock", "--shared", kSharedLock, "--", "/bin/true"}, "shared");
    return figures;
  };
  return {name,
          {Kind::kMuster},
          by_each_interface({where + "put with a TTL", where + "add", where + "shared lock and unlock"}),
          run};
}

Figures mass_expiry(Trial& trial) {
  trial.serve();
  const muster::Client client = blocking_client(trial);
  const Keys keys = make_keys(trial.scaled(100'000));
  const auto ttl = std::chrono::ceil<std::chrono::milliseconds>(2 * trial.duration());
  const Seconds putting = time_of([&] { put_with_ttl(client, keys, ttl); });
  const Seconds lifetime = time_of(
      [&] { await([&] { return client.get(keys.back()).status() == MUSTER_NOT_FOUND; }, "the last key to expire"); });
  check(count_children(client, "/bench") < 1000, "keys have outlived later ones");
  return {putting.count(), std::max(Seconds(), Seconds(lifetime - ttl)).count()};
}

/// Each load has the same rows as the last, but for one in a thousand.
Workload reload(const std::string& name, const std::string& title, std::size_t count) {
  const auto run = [=](Trial& trial) -> Figures {
    trial.serve();
    const muster::Client client = blocking_client(trial);
    const Keys keys = make_keys(trial.scaled(count));
    std::vector<std::string> values(keys.size(), make_value());
    std::size_t loads = 0;
    const auto change_some = [&] {
      ++loads;
      for (std::size_t row = 0; row < values.size(); row += 1000) stamp(values[row], loads);
    };
    const auto by_library = [&] {
      change_some();
      std::vector<muster_row> rows;
      rows.reserve(keys.size());
      for (std::size_t row = 0; row < keys.size(); ++row) rows.push_back({keys[row].c_str(), bytes(values[row])});
      submit_and_plan(client, std::to_string(loads), 1);
      const Task task(client, kJobType);
      task.claim(kJobPatience).or_throw();
      task.stage(rows).or_throw();
      task.finish().or_throw();
      const Result finished = await_finished(client, std::to_string(loads));
      check(loads == 1 || finished->job->written == (std::ssize(keys) + 999) / 1000, "a job wrote the wrong keys");
    };
    const test::TempDir directory;
    const auto by_command = [&] {
      change_some();
      std::string lines;
      for (std::size_t row = 0; row < keys.size(); ++row)
        lines += fmt::format("{{\"key\":\"{}\",\"value\":\"{}\"}}\n", keys[row], values[row]);
      return time_command(trial, {"load", directory.write("keys.jsonl", lines)});
    };
    by_library();
    return {median_time(trial, by_library), sample(trial, by_command).count(),
            1 / python_rate(trial, fmt::format("reload:{}", keys.size()))};
  };
  return {name, {Kind::kMuster}, by_each_interface({title}), run};
}

}  // namespace

Suite features_suite() {
  using enum Unit;
  std::vector<Workload> workloads{
      small_requests("requests-alone", "", 0, 0),
      small_requests("requests-among", "among many: ", 100'000, 10'000),
      {"expiry",
       {Kind::kMuster},
       {{"100,000 keys with a TTL: put them", kSeconds}, {"how late the last of them goes", kSeconds}},
       mass_expiry},
      reload("reload-1k", "load of 1,000 rows, 1 changed", 1000),
      reload("reload-200k", "load of 200,000 rows, 200 changed", 200'000),
  };
  return {"features", "Features", false, std::move(workloads)};
}

}  // namespace muster::bench
