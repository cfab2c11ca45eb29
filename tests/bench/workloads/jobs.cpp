#include "tests/bench/workloads/jobs.h"

#include "tests/bench/system.h"

namespace muster::bench {

void submit_and_plan(const muster::Client& client, const std::string& label, std::size_t tasks) {
  Jobs(client).submit(label, kJobType).or_throw();
  const Task planner(client, kJobType);
  planner.claim(kJobPatience).or_throw();
  planner.plan(std::vector<std::string>(tasks, "task")).or_throw();
  planner.finish().or_throw();
}

Result await_finished(const muster::Client& client, const std::string& label) {
  const Jobs jobs(client);
  await([&] { return jobs.show(label).or_throw()->job->state >= MUSTER_JOB_FINISHED; }, "the job to end");
  Result shown = jobs.show(label).or_throw();
  check(shown->job->state == MUSTER_JOB_FINISHED, shown->job->error);
  return shown;
}

}  // namespace muster::bench
