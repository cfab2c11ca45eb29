// A load job, its states, and the things that its workers handle.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libclient/base/ids.h"
#include "libclient/base/msgpack.h"

namespace muster::base {

/// A job only ever moves to a later one.
enum class JobState { kPending, kLoading, kCommitted, kFinished, kCancelled };
constexpr auto names(JobState /*tag*/) {
  return std::to_array<std::string_view>({"PENDING", "LOADING", "COMMITTED", "FINISHED", "CANCELLED"});
}

enum class Cause { kUser, kTimeout, kPlanning, kLoading, kQuality };
constexpr auto names(Cause /*tag*/) {
  return std::to_array<std::string_view>({"user", "timeout", "planning", "loading", "quality"});
}

/// The numbers of the two tasks that a job can have after its loading tasks.
inline constexpr std::int64_t kCommitTask = -1;
inline constexpr std::int64_t kAbortTask = -2;

/// One try at one task.
struct Attempt {
  JobId job{};
  std::int64_t task = 0;  ///< 0 is the pending task. Loading tasks count from 1, in plan order. Or one of those above.
  std::int64_t attempt = 0;

  MUSTER_FIELDS(job, task, attempt);
};

struct Row {
  std::string key;
  std::string value;
  bool erase = false;
  std::int64_t ttl_ms = 0;

  MUSTER_FIELDS(key, binary(value), named("delete", erase), essential(ttl_ms));
};

// The agent also stores the next two in its records, so their fields never change.

struct BadRow {
  std::string file;
  std::int64_t line = 0;
  std::string reason;

  MUSTER_FIELDS(file, line, reason);
};

/// A process that submitted a job or worked on it.
struct Participant {
  std::string name;
  std::string host;
  std::int64_t pid = 0;

  bool operator==(const Participant&) const = default;

  MUSTER_FIELDS(name, host, pid);
};

/// A job's settings and outcome.
struct JobSummary {
  JobId job{};
  std::string label;
  std::string type;
  JobState state = JobState::kPending;
  std::optional<Cause> cause;
  std::string error;
  std::string prefix;
  bool replace = false;
  double max_filter_ratio = 0;
  std::int64_t job_timeout_ms = 0;
  std::int64_t max_attempts = 0;
  Participant submitter;

  std::int64_t tasks = 0;
  std::int64_t tasks_done = 0;
  std::int64_t tasks_running = 0;
  std::int64_t attempts = 0;
  std::int64_t staged = 0;
  std::int64_t good = 0;
  std::int64_t bad = 0;
  std::int64_t written = 0;
  std::int64_t deleted = 0;
  std::vector<BadRow> bad_rows;
  std::vector<Participant> workers;

  std::int64_t submitted_ms = 0;
  std::int64_t committed_ms = 0;
  std::int64_t ended_ms = 0;
  Revision commit_revision = 0;

  /// The first two make up `written`. A key that already had its value is not written.
  std::int64_t added = 0;
  std::int64_t changed = 0;
  std::int64_t unchanged = 0;
  bool has_commit_task = false;
  bool has_abort_task = false;
  /// It is LOADING and has passed every check, so that only its commit task can still cancel it.
  bool committing = false;
  /// It is CANCELLED, and its abort task has not ended.
  bool aborting = false;
  /// What the latest failure was of a task that is being tried again.
  std::string last_failure;

  MUSTER_FIELDS(job, label, type, state, cause, error, prefix, replace, max_filter_ratio, job_timeout_ms, max_attempts,
                submitter, tasks, tasks_done, tasks_running, attempts, staged, good, bad, written, deleted, bad_rows,
                workers, submitted_ms, committed_ms, ended_ms, commit_revision, added, changed, unchanged,
                has_commit_task, has_abort_task, committing, aborting, last_failure);
};

}  // namespace muster::base
