// The rows for locks, and the comparison with what people would use if they ran no coordination service.
#include "tests/bench/workload.h"
#include "tests/bench/workloads/coordination.h"

namespace muster::bench {
namespace {

Figures uncontended(Trial& trial) {
  trial.serve();
  return {time_lock_and_unlock(trial).rate()};
}

auto hand_overs(std::size_t agents) {
  return [=](Trial& trial) -> Figures {
    trial.serve({.agents = trial.scaled(agents, std::min<std::size_t>(agents, 2))});
    return {time_hand_overs(trial, 8)};
  };
}

Figures killed_holder(Trial& trial) {
  trial.serve();
  return {time_killed_holder(trial).count()};
}

}  // namespace

std::vector<Workload> lock_workloads(const std::string& prefix, Kind peers) {
  const std::vector<Kind> kinds{Kind::kMuster, peers};
  return {
      {prefix + "-1", kinds, {{"lock and unlock, uncontended"}}, uncontended},
      {prefix + "-8", kinds, {{"lock hand-overs, 8 contenders"}}, hand_overs(1)},
      {prefix + "-8-agents", kinds, {{"lock hand-overs, 8 contenders, an agent each"}}, hand_overs(8), prefix + "-8"},
      {prefix + "-kill", kinds, {{"kill -9 of a holder to the next grant", Unit::kSeconds}}, killed_holder},
  };
}

Suite locks_suite() {
  return {"other-locks", "Against simpler locks", false, lock_workloads("other-lock", Kind::kLockServer)};
}

}  // namespace muster::bench
