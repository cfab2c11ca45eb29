// Submitting, showing, awaiting and cancelling jobs.
#pragma once

#include <list>
#include <map>

#include "agent/core/commit/common.h"
#include "agent/core/jobs/job_table.h"
#include "agent/core/sessions/request.h"
#include "agent/core/sync/poller.h"

namespace muster::core {

struct JobSubmission {
  JobSummary settings;  ///< Only the label, the type and the other settings count.
  std::string spec;
  bool all = false;  ///< Whether it may replace the root, or replace its prefix with nothing.
};

/// Names a job by its id, or if that is none, as the latest with its label.
struct JobName {
  JobId id{};
  std::string label;
};

struct JobAnswer {
  JobSummary job;
  bool created = false;
  Position at;
};

class Jobs : private Common {
 public:
  Jobs(const Common& common, const JobTable& table, Poller& poller, const Clients& clients);

  /// A repeat of an earlier submission gives that job.
  void submit(Request<JobAnswer> request, JobSubmission submission);
  /// With `after`, it answers once the job is past that state, or when the wait is over.
  void show(Request<JobAnswer> request, JobName name, std::optional<JobState> after, std::int64_t wait_ms);
  void cancel(Request<JobAnswer> request, JobName name);
  void list(Request<std::vector<JobSummary>> request);

 private:
  struct Waiter {
    Request<JobAnswer> request;
    JobState after;
    Poller::Interest interest;
    std::unique_ptr<Timer> wait_timer;
  };

  Result<JobId> plan_submit(Draft& draft, StoredJob job, std::string_view spec, const AuthorPtr& author) const;
  Result<JobId> plan_cancel(Draft& draft, const Client& client, const JobName& name) const;
  Result<const Job*> find(const Principal& principal, Right right, const JobName& name) const;
  Result<JobAnswer> answer(const Principal& principal, JobId id, bool created = false) const;
  void job_changed(JobId id);
  void departed(const Client& client);

  const JobTable& table_;
  Poller& poller_;
  std::map<JobId, std::list<Waiter>> waiters_;
  Subscriptions subscriptions_;
};

}  // namespace muster::core
