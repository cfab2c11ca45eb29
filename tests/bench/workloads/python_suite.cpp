// The Python package against kazoo. python_client.py has the workloads.
#include <sstream>

#include "tests/bench/workload.h"
#include "tests/support/process.h"

namespace muster::bench {

double python_rate(Trial& trial, const std::string& workload) {
  const char* library = trial.system().is_peer() ? "kazoo" : "muster";
  const test::Command command{
      .args = {MUSTER_PYTHON, "-B", MUSTER_PYTHON_CLIENT, library, trial.server().addresses()[0], workload,
               std::to_string(trial.duration().count())},
      .env = {{"PYTHONPATH", MUSTER_PYTHON_PATH}}};
  const auto patience = std::chrono::ceil<std::chrono::milliseconds>(trial.duration() + std::chrono::minutes(1));
  std::istringstream printed(test::run_checked(command, patience));
  double rounds = 0;
  double seconds = 0;
  check(static_cast<bool>(printed >> rounds >> seconds), "the Python client printed no figures");
  return rounds / seconds;
}

namespace {

Workload python_workload(const std::string& name, const std::string& title) {
  return {"python-" + name, {Kind::kMuster, Kind::kPeer}, {{title}}, [name](Trial& trial) {
            trial.serve();
            return Figures{python_rate(trial, name)};
          }};
}

}  // namespace

Suite python_suite() {
  return {"python",
          "From Python, against kazoo",
          false,
          {python_workload("cached-1", "cached get, one at a time"),
           python_workload("cached-256", "cached get, 256 in flight"),
           python_workload("get-1", "linearizable get, one at a time"),
           python_workload("put-256", "durable put, 256 in flight"), python_workload("lock-1", "lock and unlock")},
          "zookeeper"};
}

}  // namespace muster::bench
