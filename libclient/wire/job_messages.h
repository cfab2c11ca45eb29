// Messages for load jobs. docs/protocol.md says what each field means.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "libclient/base/jobs.h"
#include "libclient/base/limits.h"
#include "libclient/wire/types.h"

namespace muster::wire {

struct JobReply {
  base::JobSummary job;
  bool created = false;
  base::Position at;

  MUSTER_FIELDS(job, created, flat(at));
};

struct SubmitJob {
  static constexpr std::string_view kMethod = "job_submit";
  using Reply = JobReply;

  std::string label;
  std::string type;
  std::string spec;
  std::string prefix = "/";
  bool replace = false;
  bool all = false;
  double max_filter_ratio = 0;
  std::int64_t job_timeout_ms = std::int64_t{4} * 3600 * 1000;
  std::int64_t max_attempts = 3;
  bool needs_commit = false;
  std::optional<std::int64_t> timeout_ms;

  MUSTER_FIELDS(label, type, binary(spec), prefix, replace, all, max_filter_ratio, job_timeout_ms, max_attempts,
                essential(needs_commit), timeout_ms);
};

struct ShowJob {
  static constexpr std::string_view kMethod = "job_show";
  using Reply = JobReply;

  std::string label;
  base::JobId job{};
  std::optional<base::JobState> after;
  std::int64_t wait_ms = 0;
  std::optional<std::int64_t> timeout_ms;

  MUSTER_FIELDS(label, job, after, wait_ms, timeout_ms);
};

struct CancelJob {
  static constexpr std::string_view kMethod = "job_cancel";
  using Reply = JobReply;

  std::string label;
  base::JobId job{};
  std::optional<std::int64_t> timeout_ms;

  MUSTER_FIELDS(label, job, timeout_ms);
};

struct JobsReply {
  std::vector<base::JobSummary> jobs;

  MUSTER_FIELDS(jobs);
};

struct ListJobs {
  static constexpr std::string_view kMethod = "job_list";
  using Reply = JobsReply;

  std::optional<std::int64_t> timeout_ms;

  MUSTER_FIELDS(timeout_ms);
};

struct ClaimReply {
  base::Attempt of;
  std::string_view label;
  std::string_view prefix;
  std::string_view text;
  base::Position at;
  /// For the commit task, the attempt that finished each loading task.
  std::optional<std::vector<std::int64_t>> winners;

  MUSTER_FIELDS(flat(of), label, prefix, binary(text), flat(at), winners);
};

struct Claim {
  static constexpr std::string_view kMethod = "claim";
  using Reply = ClaimReply;

  base::LockHandle handle{};
  std::string type;
  base::JobId job{};
  std::optional<std::int64_t> wait_ms;
  std::optional<std::int64_t> timeout_ms;
  bool commit = false;
  bool abort = false;

  MUSTER_FIELDS(handle, type, job, wait_ms, timeout_ms, essential(commit), essential(abort));
};

struct Unclaim {
  static constexpr std::string_view kMethod = "unclaim";
  using Reply = base::Position;

  base::LockHandle handle{};

  MUSTER_FIELDS(handle);
};

/// The task was taken from its worker.
struct Revoked {
  static constexpr std::string_view kMethod = "revoked";

  base::LockHandle handle{};

  MUSTER_FIELDS(handle);
};

struct TaskText {
  std::string text;

  MUSTER_FIELDS(binary(text));
};

struct Stage {
  static constexpr std::string_view kMethod = "stage";
  using Reply = base::Position;

  base::Attempt of;
  std::int64_t part = 0;
  std::vector<base::Row> rows;
  std::vector<TaskText> tasks;
  std::optional<std::int64_t> timeout_ms;

  MUSTER_FIELDS(flat(of), part, rows, tasks, timeout_ms);
};

struct FinishTask {
  static constexpr std::string_view kMethod = "finish";
  using Reply = base::Position;

  base::Attempt of;
  std::int64_t parts = 0;
  std::int64_t good = 0;
  std::int64_t bad = 0;
  std::vector<base::BadRow> bad_rows;
  std::optional<std::int64_t> timeout_ms;

  MUSTER_FIELDS(flat(of), parts, good, bad, bad_rows, timeout_ms);
};

struct FailTask {
  static constexpr std::string_view kMethod = "fail";
  using Reply = base::Position;

  base::Attempt of;
  std::string error;
  bool fatal = false;
  std::optional<std::int64_t> timeout_ms;

  MUSTER_FIELDS(flat(of), error, fatal, timeout_ms);
};

}  // namespace muster::wire
