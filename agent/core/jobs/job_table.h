// Every job and its progress, worked out from the records.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <functional>
#include <map>
#include <optional>

#include "agent/core/context.h"
#include "agent/core/jobs/job_layout.h"

namespace muster::core {

inline constexpr Duration kEndedJobLifetime = 72h;

struct Task {
  Record record;
  StoredTask stored;
  Record claim;
  Volume staged;
  Instant retry_at;
};

struct Job {
  explicit Job(Timers& timers) : retry(timers) {}

  Record record;
  StoredJob stored;
  /// When it times out, or once it has ended, when it is forgotten. Set on first sight, so that no clock's jump moves
  /// it.
  Instant deadline;

  absl::btree_map<std::int64_t, Task> tasks;
  absl::btree_set<std::int64_t> ready;
  absl::btree_set<std::pair<Instant, std::int64_t>> backing_off;
  absl::btree_set<std::int64_t> exhausted;
  absl::btree_set<std::int64_t> running;
  absl::btree_set<std::int64_t> with_bad_rows;
  std::int64_t done = 0;  ///< Loading tasks only, as is `staged`.
  std::int64_t attempts = 0;
  std::int64_t good = 0;
  std::int64_t bad = 0;
  Volume staged;  ///< By attempts that are running or done.
  Timer retry;

  JobId id() const { return stored.info.job; }
  JobState state() const { return stored.info.state; }
  bool active() const { return state() <= JobState::kLoading; }
  bool ended() const { return state() >= JobState::kFinished; }
  bool loaded() const { return state() == JobState::kLoading && done == stored.info.tasks; }

  /// What is stored, with the present counts and times. `in_full` adds the workers and the bad rows.
  wire::JobInfo describe(bool in_full) const;
  std::vector<wire::BadRow> first_bad_rows() const;
  bool allows(const Access& access, const Peer& peer, Right right) const;
};

class JobTable final : public Observer {
 public:
  /// `database_ms` tells the time that records are stamped by.
  JobTable(Context& context, std::function<std::int64_t()> database_ms)
      : context_(context), database_ms_(std::move(database_ms)) {}

  /// `changed` runs after each transaction that touched the job, and when one of its tasks may be tried again.
  void listen(std::function<void(JobId)> changed) { listeners_.push_back(std::move(changed)); }

  const Job* find(JobId job) const;
  /// By id if one is given, or else the label's latest.
  const Job* find(JobId job, std::string_view label) const;
  const std::map<JobId, Job>& all() const { return jobs_; }

  /// By type, and then by when they were submitted.
  using Active = absl::btree_set<std::tuple<std::string, std::int64_t, JobId>>;
  const Active& active() const { return active_; }

  void applied(const Event& event, const Record& previous) override;
  void settled() override;
  void reloaded() override;

 private:
  void take(const Record& record, const Record& previous, bool present);
  void take_job(const Record& record, const Record& previous, bool present);
  void tally(Job& job, std::int64_t index, const Task& task, std::int64_t sign) const;
  void await_retry(Job& job);
  Instant when(std::int64_t since_ms, std::int64_t wait_ms) const;

  Context& context_;
  std::function<std::int64_t()> database_ms_;
  std::vector<std::function<void(JobId)>> listeners_;
  std::map<JobId, Job> jobs_;
  Active active_;
  absl::btree_set<JobId> changed_;
};

}  // namespace muster::core
