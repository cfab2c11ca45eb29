// How jobs are written as records. Their values are MessagePack. This is a stored format: add to it, and never change
// it.
//
// A task has no record of its own, so that thousands can start or end with one event. Its text is a row in the parts
// that the pending task staged, and its state is the latest that a task-state record gives for it. The commit task and
// the abort task exist when the job's own record says that it is committing or aborting.
//
//   kind        key                                              value
//   job         label, a space, job                              StoredJob
//   task state  job, 'c' and a group or "eeee", task, attempt    TaskStates, one after another; the key names the first
//   worker      job, session                                     none; the session owns it, and its claims go with it
//   part        job, task, part                                  an array of StoredRows
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/core/model/record.h"
#include "libclient/base/jobs.h"

namespace muster::core {

using base::Attempt, base::BadRow, base::JobState, base::JobSummary, base::Participant;

/// A summary as a record has it. The counts are filled in when the job commits or is cancelled. Until then they are
/// worked out from its tasks.
struct StoredSummary : JobSummary {
  MUSTER_FIELDS(job, label, type, state, cause, error, prefix, replace, max_filter_ratio, job_timeout_ms, max_attempts,
                submitter, tasks, tasks_done, attempts, staged, good, bad, written, deleted, bad_rows, workers,
                submitted_ms, committed_ms, commit_revision, ended_ms, added, changed, unchanged, has_commit_task,
                has_abort_task, committing, aborting);
};

/// The room in the namespace that is kept for a job's keys while its commit task runs. The measures are those of Usage.
struct Room {
  std::size_t keys = 0;
  std::size_t bytes = 0;
  std::size_t memory = 0;

  MUSTER_FIELDS(keys, bytes, memory);
};

struct StoredJob {
  StoredSummary info;
  std::string digest;              ///< It tells a repeated request from another one with the same label.
  std::vector<std::string> scope;  ///< The subtrees that the submitter could write.
  bool may_empty = false;          ///< Whether it may replace its prefix with nothing.
  std::string_view spec;           ///< It is kept only while a task may need it, and views the record.
  std::optional<Room> reserved;

  MUSTER_FIELDS(info, digest, scope, may_empty, binary(spec), reserved);
};

/// A task just after a claim, or just after the end of an attempt. It views the record that it was read from.
struct TaskState {
  std::int64_t index = 0;
  std::int64_t attempts = 0;
  std::int64_t released_attempts = 0;  ///< Attempts whose workers gave the task back. They do not count.
  SessionId session{};                 ///< Only a claim has a session and a handle.
  LockHandle handle{};
  std::int64_t backoff_ms = 0;
  std::string_view error;
  bool done = false;
  std::int64_t good = 0;
  std::int64_t bad = 0;
  std::vector<BadRow> bad_rows;

  bool claimed() const { return session != SessionId{}; }
  /// The same attempt once it is over, with nothing said of how it went.
  TaskState ended() const { return {index, attempts, released_attempts}; }

  MUSTER_FIELDS(named("i", index), named("a", attempts), named("f", released_attempts), named("s", session),
                named("h", handle), named("w", backoff_ms), named("e", error), named("d", done), named("g", good),
                named("b", bad), named("r", bad_rows));
};

/// A put or a delete of a key, without the job's prefix. From the pending task, it is a task's text as the value. It
/// views its record.
struct StoredRow {
  std::string_view key;
  std::string_view value;
  bool erase = false;
  std::optional<std::int64_t> ttl_ms;

  MUSTER_FIELDS(named("k", key), named_binary("v", value), named("d", erase), named("t", ttl_ms));
};

struct Volume {
  std::int64_t rows = 0;
  std::int64_t bytes = 0;

  void add(Volume other, std::int64_t sign = 1) {
    rows += sign * other.rows;
    bytes += sign * other.bytes;
  }
};

/// What the keys of a label's jobs start with. Other labels' keys may too, since a label can hold a space.
std::string label_prefix(std::string_view label);
/// What the keys of a job's task states, workers and parts start with.
std::string job_prefix(JobId job);
/// What the keys of a task's parts start with.
std::string task_prefix(JobId job, std::int64_t task);
std::string worker_key(JobId job, SessionId session);
/// What the key of the record with this state starts with. It is the same for all claims in one group of neighbouring
/// tasks, and for all ends of attempts in the job. Only states with the same prefix may share a record.
std::string task_state_prefix(const JobSummary& job, const TaskState& state);
/// The key of a record that begins with this state.
std::string task_state_key(std::string_view prefix, const TaskState& first);

Record make_job_record(const StoredJob& job, AuthorPtr author);
Record make_part_record(const Attempt& of, std::int64_t part, const std::vector<StoredRow>& rows, Volume volume,
                        AuthorPtr author);

// Each of these gives nothing if this agent cannot read the record.
std::optional<StoredJob> stored_job(const Record& record);
std::optional<std::vector<TaskState>> task_states(const Record& record);
std::optional<std::vector<StoredRow>> stored_rows(const Record& part);
std::optional<Volume> volume_of(const Record& part);

JobId job_of(const Record& record);
std::int64_t task_of(const Record& part);

std::string digest_of(const JobSummary& job, std::string_view spec);

}  // namespace muster::core
