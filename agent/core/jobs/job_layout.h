// How jobs are written as records. Values are MessagePack. This is a stored format: add to it, and never change it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/core/record.h"
#include "libclient/wire/job_messages.h"

namespace muster::core {

using wire::JobId;
using wire::JobState;

/// The counts in `info` are filled in when the job commits or is cancelled. Until then they are in its tasks.
struct StoredJob {
  wire::JobInfo info;
  std::string digest;              ///< Of the request, to tell a repeat from another with the same label.
  std::vector<std::string> scope;  ///< The subtrees that its submitter could write.

  static void fields(auto& self, auto&& field) {
    field("info", self.info);
    field("digest", self.digest);
    field("scope", self.scope);
  }
};

/// It views the record that it was read from.
struct StoredTask {
  std::string_view text;
  std::int64_t attempts = 0;
  std::int64_t forgiven = 0;  ///< Attempts that were given back, and do not count.
  wire::LockHandle handle{};  ///< Of the latest claim.
  std::int64_t backoff_ms = 0;
  std::string_view error;
  bool done = false;
  std::int64_t good = 0;
  std::int64_t bad = 0;
  std::vector<wire::BadRow> bad_rows;

  static void fields(auto& self, auto&& field) {
    field("text", wire::binary(self.text));
    field("attempts", self.attempts);
    field("forgiven", self.forgiven);
    field("handle", self.handle);
    field("backoff_ms", self.backoff_ms);
    field("error", self.error);
    field("done", self.done);
    field("good", self.good);
    field("bad", self.bad);
    field("bad_rows", self.bad_rows);
  }
};

/// A put or a delete of a full key, or from the pending task, a task's text as the value. It views its record.
struct StoredRow {
  std::string_view key;
  std::string_view value;
  bool erase = false;

  static void fields(auto& self, auto&& field) {
    field("k", self.key);
    field("v", wire::binary(self.value));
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
/// What the keys of a job's tasks, claims and parts start with.
std::string job_prefix(JobId job);
/// Also what the keys of the task's claim and parts start with.
std::string task_key(JobId job, std::int64_t task);
std::string claim_key(JobId job, std::int64_t task, wire::LockHandle handle);

Record make_job_record(const StoredJob& job, AuthorPtr author);
Record make_task_record(JobId job, std::int64_t index, const StoredTask& task, AuthorPtr author);
Record make_part_record(const wire::Attempt& of, std::int64_t part, const std::vector<StoredRow>& rows,
                        AuthorPtr author);

StoredJob stored_job(const Record& record);
StoredTask stored_task(const Record& record);
std::vector<StoredRow> stored_rows(const Record& part);
Volume volume_of(const Record& part);
Volume volume_of(const std::vector<StoredRow>& rows);

// For a task, a claim or a part.
JobId job_of(const Record& record);
std::int64_t task_of(const Record& record);

std::string digest_of(const wire::SubmitJob& request);

}  // namespace muster::core
