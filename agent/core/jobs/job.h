// One job and its tasks, as they are worked out from the records.
#pragma once

#include <absl/container/btree_set.h>

#include "agent/core/model/formats/job_records.h"
#include "agent/core/support/access.h"

namespace muster::core {

/// How a worker knows its claim on a task.
using ClaimName = std::pair<SessionId, LockHandle>;

struct Task {
  std::string_view text;
  Record source;  ///< What `text` views.
  /// As its latest record has it, but without a claim that has gone with its session.
  TaskState state;
  Record state_record;
  Volume staged;
  Instant retry_at;

  ClaimName claim() const { return {state.session, state.handle}; }
  /// Says for people which task this is, and that its latest attempt failed with `error`.
  std::string describe_failure(std::string_view error) const;
};

/// All that is known of a job's tasks. It is dropped when the job ends.
struct Progress {
  /// The pending task, the loading tasks, and then the commit task if it has begun. Or else just the abort task.
  std::vector<Task> tasks;
  absl::btree_set<std::int64_t> ready;
  absl::btree_set<std::pair<Instant, std::int64_t>> backing_off;
  absl::btree_set<std::int64_t> exhausted;  ///< They have no attempt left.
  absl::btree_set<std::int64_t> with_bad_rows;
  std::int64_t running = 0;
  std::int64_t done = 0;  ///< It counts only loading tasks.
  std::int64_t attempts = 0;
  std::int64_t good = 0;
  std::int64_t bad = 0;
  Volume staged;  ///< By the loading tasks that are running or done.
  std::int64_t state_records = 0;
  /// The number of the task that failed last, and what is said of that.
  std::optional<std::pair<std::int64_t, std::string>> last_failure;
};

struct Job : Progress {
  explicit Job(Timers& timers) : retry(timers) {}

  JobId id() const { return stored.info.job; }
  JobState state() const { return stored.info.state; }
  bool active() const { return state() <= JobState::kLoading; }
  bool ended() const { return state() >= JobState::kFinished; }
  bool loaded() const { return state() == JobState::kLoading && done == stored.info.tasks; }
  bool awaits_commit_task() const { return stored.info.committing && !tasks.back().state.done; }
  /// Whether the next step is the agents': to begin the commit task, or to write the keys.
  bool ready_to_commit() const { return loaded() && !awaits_commit_task(); }
  /// Whether tasks were tried again so often that most of the task-state records are outdated.
  bool has_many_outdated_states() const { return state_records > 2 * std::ssize(tasks) + 4; }
  std::int64_t submitted_ms() const {
    return stored.info.submitted_ms != 0 ? stored.info.submitted_ms : record.time_ms();
  }
  std::int64_t ended_ms() const { return stored.info.ended_ms != 0 ? stored.info.ended_ms : record.time_ms(); }
  /// Null if the job has no task with that number at present.
  const Task* task(std::int64_t number) const;
  /// The attempt that finished each loading task.
  std::vector<std::int64_t> winners() const;
  /// Whether the principal has the right on all that the job may write.
  bool allows(const Principal& principal, Right right) const;

  /// What is stored, with the present counts and times. `in_full` adds the workers and the bad rows.
  JobSummary describe(bool in_full) const;
  /// Adds a task to the totals and the sets above if `sign` is 1, or takes it out if that is -1.
  void tally(const Task& task, std::int64_t sign);

  Record record;
  StoredJob stored;
  /// When it times out, which it never does once it is committing. Once it has ended, when it is forgotten. This is set
  /// when the agent first sees the job in that state, so that no jump of the database's clock moves it.
  Instant deadline;
  Timer retry;
};

}  // namespace muster::core
