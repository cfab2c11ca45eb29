// Workers that stall, fail, give tasks back and report late, until the faults stop.
#pragma once

#include "tests/sim/job_checks.h"

namespace muster::sim {

inline constexpr std::string_view kJobType = "load";

class JobWorkers {
 public:
  JobWorkers(World& world, JobChecks& checks)
      : world_(world), checks_(checks), in_step_(world.random.one_in(3)), closes_jobs_(world.random.one_in(2)) {}

  /// With `job`, the worker takes only that job's tasks, and stops when there can be no more.
  void start(ClientProcess& client, base::JobId job = {});
  void wind_down(ClientProcess& client);

 private:
  struct Worker {
    ClientProcess& client;
    wire::Claim request;
    client::TaskId handle{};
    JobChecks::Attempt* attempt = nullptr;
  };

  Duration pause_up_to(Duration longest);
  void claim(Worker& worker);
  /// Goes on after a pause, unless the attempt is over by then.
  void proceed(Worker& worker, void (JobWorkers::*step)(Worker&));
  void stage(Worker& worker);
  void conclude(Worker& worker);
  void race_the_commit(const base::Attempt& of);
  void move_on(Worker& worker);
  void report_late(ClientProcess& client, const JobChecks::Attempt& attempt);
  wire::Stage make_batch(const JobChecks::Attempt& attempt);
  bool misbehaves(std::size_t rarity) { return !winding_down_ && world_.random.one_in(rarity); }

  World& world_;
  JobChecks& checks_;
  bool in_step_;      ///< Whether workers come in teams that act at the same instants, and so share batches.
  bool closes_jobs_;  ///< Whether some workers run commit tasks, and some abort tasks.
  std::deque<Worker> workers_;
  bool winding_down_ = false;
};

}  // namespace muster::sim
