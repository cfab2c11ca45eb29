// Carries jobs forward: commits them, publishes them, times them out, and at last forgets them.
#pragma once

#include <map>

#include "agent/core/jobs/job_table.h"
#include "agent/core/link.h"

namespace muster::core {

/// Every agent would do each step, and the store lets one succeed. To spare the work, the agent that saw the last task
/// finish goes at once, and the others only if it has not done so in good time.
class Carrier {
 public:
  Carrier(Context& context, Pipeline& pipeline, Link& link, JobTable& table);

  /// This agent has just finished the job's last task.
  void take_charge(JobId id);

 private:
  struct Errand {
    explicit Errand(Timers& timers) : timer(timers) {}

    JobState state = JobState::kPending;
    bool in_charge = false;
    bool under_way = false;
    Instant due = kNever;
    Duration poll{};
    Timer timer;
  };
  struct Sighting {
    std::int64_t beat = 0;
    Instant since;
  };

  void review(JobId id);
  Instant next_step(const Job& job, const Errand& errand) const;
  void step(JobId id);
  void plan(Draft& draft, JobId id, bool visible) const;
  bool is_visible(Revision revision);

  Context& context_;
  Pipeline& pipeline_;
  Link& link_;
  const JobTable& table_;
  std::map<JobId, Errand> errands_;
  absl::btree_map<AgentId, Sighting> sightings_;
};

}  // namespace muster::core
