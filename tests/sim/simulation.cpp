#include "tests/sim/simulation.h"

#include "tests/sim/counter_workload.h"
#include "tests/sim/faults.h"
#include "tests/sim/job_workload.h"
#include "tests/sim/lock_workload.h"
#include "tests/sim/session_workload.h"
#include "tests/sim/watch_workload.h"
#include "tests/sim/zookeeper_workload.h"

namespace muster::sim {
namespace {

/// Enough for every queued holder to have its turn, and for every abandoned session to expire.
constexpr Duration kRecoveryTime = 120s;
constexpr Duration kRecoveryStep = 200ms;

void run(Scheduler& scheduler) {
  World world(scheduler);
  // A new workload and its check need only be named here.
  SessionChecks session_checks(world);
  SessionWorkload sessions(world, session_checks);
  KeyChecks key_checks(world);
  KeyWorkload keys(world, key_checks);
  CounterChecks counter_checks(world);
  CounterWorkload counters(world, counter_checks);
  LockChecks lock_checks(world);
  LockWorkload locks(world, lock_checks, keys);
  WatchChecks watch_checks(world);
  WatchWorkload watches(world, watch_checks);
  JobChecks job_checks(world);
  JobWorkload jobs(world, job_checks);
  ZooKeeperWorkload zookeeper(world);
  Faults faults(world, session_checks);

  for (std::size_t host = 0; host < world.scenario.hosts; ++host) world.start_agent(host);
  for (std::size_t client = 0; client < world.scenario.clients; ++client) {
    world.start_client(client % world.scenario.hosts);
  }
  world.run_for(world.scenario.length);

  world.wind_down();
  zookeeper.finish();
  world.run_for(std::max(world.calm_from() - scheduler.now(), kRecoveryStep));
  for (const Instant deadline = scheduler.now() + kRecoveryTime; !world.outstanding().empty();) {
    if (scheduler.now() >= deadline) throw Violation("progress", "{}", world.outstanding());
    world.run_for(kRecoveryStep);
  }
}

}  // namespace

Verdict simulate(std::uint64_t seed, Tally& tally, std::vector<std::string>* trace) {
  Scheduler scheduler(seed, tally, trace);
  Verdict verdict;
  try {
    run(scheduler);
  } catch (const std::exception& error) {
    verdict.violation = error.what();
  }
  verdict.fingerprint = scheduler.random.bits();
  return verdict;
}

}  // namespace muster::sim
