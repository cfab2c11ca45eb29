// Every job, and every claim that stands, kept in step with the records.
#pragma once

#include <absl/container/btree_map.h>

#include <map>
#include <optional>
#include <ranges>

#include "agent/core/jobs/job.h"
#include "agent/core/model/replica.h"
#include "agent/core/support/database_status.h"

namespace muster::core {

/// A job with any record that this agent cannot read is left out, so that the agent does nothing to it.
class JobTable {
 public:
  struct Claim {
    ClaimName name;
    JobId job{};
    std::int64_t task = 0;

    auto operator<=>(const Claim&) const = default;
  };
  /// Jobs by type, and then by when they were submitted.
  using Ranking = absl::btree_set<std::tuple<std::string, std::int64_t, JobId>>;
  struct Counts {
    std::size_t active = 0;
    std::size_t kept = 0;  ///< It includes those that have ended.
  };

  JobTable(Timers& timers, const DatabaseStatus& database, const Replica& replica);

  const Job* find(JobId job) const;
  /// Finds the job by id if one is given, or else the label's latest.
  const Job* find(JobId job, std::string_view label) const;
  /// Whether an earlier job with the same label and type still has its abort task to run.
  bool follows_an_aborting_job(const Job& job) const;
  /// The task, if this is its latest attempt.
  const Task* find(const Attempt& of) const;
  const std::map<JobId, Job>& all() const { return jobs_; }
  const Ranking& active() const { return active_; }
  /// The jobs that have a task ready.
  const Ranking& offering() const { return offering_; }
  Counts counts(const std::string& type) const;
  /// The session's claims, or only those with one handle.
  std::ranges::subrange<absl::btree_set<Claim>::const_iterator> claims_of(SessionId session,
                                                                          std::optional<LockHandle> handle = {}) const;

  /// A transaction has changed the job, or one of its tasks may now be tried again. The job may be gone.
  Signal<JobId> changed;
  /// A claim has ended. It is revoked if its worker did not end it and may not know.
  Signal<ClaimName, bool /*revoked*/> claim_ended;

 private:
  std::vector<const Job*> with_label(std::string_view label) const;
  void update(const Record& record, const Record& previous, bool present);
  bool update_job(const Record& record);
  bool update_part(Job& job, const Record& part, const Record& previous, bool present);
  bool update_states(Job& job, const Record& record);
  bool read_plan(Job& job);
  bool read_progress(Job& job);
  void remove(JobId id);
  void rebuild();
  void end_claims(Job& job, std::optional<SessionId> of);
  bool change_task(Job& job, std::int64_t index, const std::function<void(Task&)>& change);
  void await_retry(Job& job);
  void announce();
  Instant when(std::int64_t since_ms, std::int64_t wait_ms) const;

  Timers& timers_;
  const DatabaseStatus& database_;
  const Replica& replica_;
  std::map<JobId, Job> jobs_;
  absl::btree_map<std::string, std::size_t> kept_by_type_;
  Ranking active_;
  Ranking offering_;
  absl::btree_set<Claim> claims_;
  // These are not yet announced.
  absl::btree_set<JobId> changed_jobs_;
  std::vector<std::pair<ClaimName, bool>> ended_claims_;
  Subscriptions subscriptions_;
};

}  // namespace muster::core
