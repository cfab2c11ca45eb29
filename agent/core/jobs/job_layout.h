// How jobs are written as records. Values are MessagePack. This is a stored format: add to it, and never change it.
//
// A task has no record of its own, so that thousands can start or end with one event. Its text is a row in the parts
// that the pending task staged, and its state is the latest that a note gives for it.
//
//   kind    key                                              value
//   job     label, a space, job                              StoredJob
//   note    job, 'c' and a group or "eeee", task, attempt    StoredTasks, one after another; the key names the first
//   worker  job, session                                     none; the session owns it, and its claims go with it
//   part    job, task, part                                  an array of StoredRows
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/core/model/record.h"
#include "libclient/wire/job_messages.h"

namespace muster::core {

using base::JobId;
using base::JobState;

/// The counts in `info` are filled in when the job commits or is cancelled. Until then they are in its tasks.
struct StoredJob {
  wire::JobInfo info;
  std::string digest;              ///< Of the request, to tell a repeat from another with the same label.
  std::vector<std::string> scope;  ///< The subtrees that its submitter could write.
  std::string_view spec;           ///< Only while it is PENDING. It views the record.

  static void fields(auto& self, auto&& field) {
    field("info", self.info);
    field("digest", self.digest);
    field("scope", self.scope);
    field("spec", base::binary(self.spec));
  }
};

/// A task just after a claim, or after the end of an attempt. It views the note that it was read from.
struct StoredTask {
  std::int64_t index = 0;
  std::int64_t attempts = 0;
  std::int64_t forgiven = 0;  ///< Attempts that were given back, and do not count.
  SessionId session{};        ///< Only for a claim, as is the handle.
  base::LockHandle handle{};
  std::int64_t backoff_ms = 0;
  std::string_view error;
  bool done = false;
  std::int64_t good = 0;
  std::int64_t bad = 0;
  std::vector<wire::BadRow> bad_rows;

  bool claimed() const { return session != SessionId{}; }
  /// The same attempt, over, with nothing said of how it went.
  StoredTask ended() const { return {index, attempts, forgiven}; }

  static void fields(auto& self, auto&& field) {
    field("i", self.index);
    field("a", self.attempts);
    field("f", self.forgiven);
    field("s", self.session);
    field("h", self.handle);
    field("w", self.backoff_ms);
    field("e", self.error);
    field("d", self.done);
    field("g", self.good);
    field("b", self.bad);
    field("r", self.bad_rows);
  }
};

/// A put or a delete of a key, less the job's prefix, or from the pending task, a task's text as the value. It views
/// its record.
struct StoredRow {
  std::string_view key;
  std::string_view value;
  bool erase = false;

  static void fields(auto& self, auto&& field) {
    field("k", self.key);
    field("v", base::binary(self.value));
    field("d", self.erase);
  }
};

struct Volume {
  std::int64_t rows = 0;
  std::int64_t bytes = 0;

  void add(Volume other, std::int64_t sign = 1) {
    rows += sign * other.rows;
    bytes += sign * other.bytes;
  }
};

/// What the keys of a label's jobs start with. Other labels' may too, since a label can hold a space.
std::string label_prefix(std::string_view label);
/// What the keys of a job's notes, workers and parts start with.
std::string job_prefix(JobId job);
/// What the keys of a task's parts start with.
std::string task_prefix(JobId job, std::int64_t task);
std::string worker_key(JobId job, SessionId session);
/// Its first kSeriesBytes are the same for all claims in one group of neighbouring tasks, and for all ends in the job.
std::string note_key(const wire::JobInfo& job, const StoredTask& task);
inline constexpr std::size_t kSeriesBytes = 20;

Record make_job_record(const StoredJob& job, AuthorPtr author);
Record make_note_record(const wire::JobInfo& job, const StoredTask& task, AuthorPtr author);
Record make_part_record(const base::Attempt& of, std::int64_t part, const std::vector<StoredRow>& rows, Volume volume,
                        AuthorPtr author);

StoredJob stored_job(const Record& record);
std::vector<StoredTask> stored_tasks(const Record& note);
std::vector<StoredRow> stored_rows(const Record& part);
Volume volume_of(const Record& part);
Volume volume_of(const std::vector<StoredRow>& rows, std::size_t prefix_bytes);

/// For a note, a worker or a part.
JobId job_of(const Record& record);
std::int64_t task_of(const Record& part);

std::string digest_of(const wire::SubmitJob& request);

}  // namespace muster::core
