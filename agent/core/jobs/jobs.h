// Submitting, showing, awaiting and cancelling jobs.
#pragma once

#include <list>
#include <map>

#include "agent/core/jobs/job_table.h"
#include "agent/core/router.h"

namespace muster::core {

class Jobs final : public ConnectionObserver {
 public:
  Jobs(Context& context, Router& router, Pipeline& pipeline, JobTable& table);

  void leaving(Connection& connection) override;

 private:
  struct Waiter {
    Waiter(Request its_request, JobState its_after, Context& context)
        : request(std::move(its_request)), after(its_after), patience(context.timers), interest(context.interest) {}

    Request request;
    JobState after;
    Timer patience;
    Share interest;
  };

  void submit(Request request, wire::SubmitJob message);
  void show(Request request, wire::ShowJob message);
  void cancel(Request request, wire::CancelJob message);
  void list(Request request, wire::ListJobs message);

  base::Result<StoredJob> check(const Connection& connection, wire::SubmitJob& message) const;
  /// Gives the job that has the label, which is `job` if it was free.
  base::Result<JobId> plan_submit(Draft& draft, StoredJob job, std::string_view spec, const AuthorPtr& author) const;
  base::Result<const Job*> find(const Peer& peer, Right right, JobId id, std::string_view label) const;
  void reply(Request& request, JobId id, bool created = false) const;
  void changed(JobId id);

  Context& context_;
  Pipeline& pipeline_;
  const JobTable& table_;
  std::map<JobId, std::list<Waiter>> waiters_;
};

}  // namespace muster::core
