// The comparison with the peers, when the server is distant or the values are large.
#include "tests/bench/systems/muster.h"
#include "tests/bench/workload.h"
#include "tests/bench/workloads/keys.h"

namespace muster::bench {
namespace {

Figures distant_puts(Trial& trial, std::size_t agents) {
  if (!trial.system().is_peer() && !has_database_server(trial)) return {};
  trial.serve({.agents = trial.scaled(agents), .distant = true});
  const Keys keys = preload(trial);
  // This server is a new process, so it has yet to compile anything.
  for (int round = 0; round < 3 && trial.system().traits().compiles_as_it_runs; ++round)
    time_puts(trial, keys, {64, 4});
  const Seconds alone = time_puts(trial, keys, {1, 1}).median;
  check(alone >= std::chrono::milliseconds(3), "a put was quicker than the way to the server and its flush");
  return {alone.count(), time_puts(trial, keys, {64, 1}).rate()};
}

Figures large_puts(Trial& trial, std::size_t agents, std::size_t kib) {
  trial.serve({.agents = trial.scaled(agents)});
  const std::size_t bytes = kib << 10U;
  const Keys keys = preload(trial, make_keys(trial.scaled(256, 64)), bytes);
  return {time_puts(trial, keys, {64, 1}, bytes).rate()};
}

}  // namespace

Suite far_suite() {
  std::vector<Workload> workloads;
  // The name has the count of agents last. A peer has none, so it runs only the first of each pair.
  const auto add = [&](const std::string& name, const std::vector<Row>& rows, const auto& run) {
    for (const std::size_t agents : {1, 16}) {
      Workload workload{name + "-" + std::to_string(agents),
                        {Kind::kMuster, Kind::kPeer},
                        rows,
                        [=](Trial& trial) { return run(trial, agents); },
                        agents > 1 ? name + "-1" : ""};
      for (Row& row : workload.rows) row.title += agents > 1 ? ", 16 agents" : "";
      workloads.push_back(std::move(workload));
    }
  };
  add("distant", {{"distant: put, one at a time, median", Unit::kSeconds}, {"distant: put, 64 clients"}}, distant_puts);
  for (const std::size_t kib : {4, 64}) {
    add("put-" + std::to_string(kib) + "k", {{"put of " + std::to_string(kib) + " KiB, 64 clients"}},
        [=](Trial& trial, std::size_t agents) { return large_puts(trial, agents, kib); });
  }
  return {"far", "Distant, or with large values", false, std::move(workloads)};
}

}  // namespace muster::bench
