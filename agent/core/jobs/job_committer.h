// Takes the steps of a job that no client asks for: it commits the job, finishes it, times it out, and forgets it.
#pragma once

#include <map>

#include "agent/core/jobs/job_table.h"
#include "agent/core/sync/heartbeats.h"

namespace muster::core {

/// Jobs have no coordinator. Every agent would take each step, and the store lets one succeed. To spare the work, the
/// agent that saw the last task finish is in charge and goes at once. The others go only if it has not done so in time.
class JobCommitter : private Common {
 public:
  JobCommitter(const Common& common, const JobTable& table, Heartbeats& heartbeats);

  /// This agent has just finished the job's last loading task, or its commit task.
  void take_charge(JobId id);

 private:
  /// The next step of one job.
  struct JobStep {
    explicit JobStep(Timers& timers) : timer(timers) {}

    JobState state = JobState::kPending;  ///< The state that `due` was worked out for.
    bool in_charge = false;
    bool in_pipeline = false;
    Instant due = kNever;
    Duration poll_interval{};
    Timer timer;
  };
  struct HeartbeatObservation {
    std::int64_t heartbeat_count = 0;
    Instant since;
  };

  void schedule(JobId id);
  Instant step_due(const Job& job, const JobStep& step) const;
  void start_step(JobId id);
  void submit_step(JobId id, bool visible);
  void plan(Draft& draft, JobId id, bool visible) const;
  bool is_visible(Revision revision);

  const JobTable& table_;
  Heartbeats& heartbeats_;
  std::map<JobId, JobStep> steps_;
  absl::btree_map<AgentId, HeartbeatObservation> observations_;
  Subscription subscription_;
};

}  // namespace muster::core
