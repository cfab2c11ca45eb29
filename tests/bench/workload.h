// A workload, and the figures that it gives.
#pragma once

#include "tests/bench/trial.h"

namespace muster::bench {

/// A rate or a gain is better high, and the rest low.
enum class Unit { kRate, kGain, kSeconds, kMib, kGrowth, kLoad, kCores };

struct Row {
  std::string title;
  Unit unit = Unit::kRate;
};

using Figures = std::vector<double>;

struct Workload {
  std::string name;
  std::vector<Kind> kinds;  ///< Of the systems that it runs on.
  std::vector<Row> rows;
  /// Throws if a result is wrong.
  std::function<Figures(Trial&)> run;
  /// A workload that is the same to a peer, which has no agents. Its outcome stands for this one's, if it was run.
  std::string same_for_peers;
};

struct Suite {
  std::string name;
  std::string title;
  bool by_default = false;
  std::vector<Workload> workloads;
  std::string only_peer;  ///< If it is not empty, the other peers are left out.
};

Suite main_suite();
Suite zookeeper_suite();
Suite jobs_suite();
Suite open_loop_suite();
Suite far_suite();
Suite locks_suite();
Suite features_suite();
Suite wide_suite();
Suite tenant_suite();
Suite bulk_suite();
Suite steady_suite();
Suite python_suite();

/// The workloads with locks, for Muster and this kind of peer. Their names start with `prefix`.
std::vector<Workload> lock_workloads(const std::string& prefix, Kind peers);

/// The rate of one of the workloads in python_client.py, on the trial's server.
double python_rate(Trial& trial, const std::string& workload);

/// Has a runtime compile the paths of puts and gets before anything is timed.
void rehearse(Trial& trial);

/// The other process of the workload that kills a holder: takes the lock, says so, and waits.
[[noreturn]] void hold_lock(const System& system, const std::string& address);
/// Likewise for a task.
[[noreturn]] void hold_task(const std::string& address);

}  // namespace muster::bench
