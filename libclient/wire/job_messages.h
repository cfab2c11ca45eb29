// Messages for load jobs. docs/protocol.md says what each field means.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "libclient/base/jobs.h"
#include "libclient/base/limits.h"
#include "libclient/wire/types.h"

namespace muster::wire {

struct BadRow {
  std::string file;
  std::int64_t line = 0;
  std::string reason;

  static void fields(auto& self, auto&& field) {
    field("file", self.file);
    field("line", self.line);
    field("reason", self.reason);
  }
};

struct Worker {
  std::string name;
  std::string host;
  std::int64_t pid = 0;

  bool operator==(const Worker&) const = default;

  static void fields(auto& self, auto&& field) {
    field("name", self.name);
    field("host", self.host);
    field("pid", self.pid);
  }
};

/// Unlike other replies, it owns its text.
struct JobInfo {
  base::JobId job{};
  std::string label;
  std::string type;
  base::JobState state = base::JobState::kPending;
  std::optional<base::Cause> cause;
  std::string error;
  std::string prefix;
  bool replace = false;
  double max_filter_ratio = 0;
  std::int64_t job_timeout_ms = 0;
  std::int64_t max_attempts = 0;
  Worker submitter;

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
  std::vector<Worker> workers;

  std::int64_t submitted_ms = 0;
  std::int64_t committed_ms = 0;
  std::int64_t ended_ms = 0;
  base::Revision commit_revision = 0;

  static void fields(auto& self, auto&& field) {
    field("job", self.job);
    field("label", self.label);
    field("type", self.type);
    field("state", self.state);
    field("cause", self.cause);
    field("error", self.error);
    field("prefix", self.prefix);
    field("replace", self.replace);
    field("max_filter_ratio", self.max_filter_ratio);
    field("job_timeout_ms", self.job_timeout_ms);
    field("max_attempts", self.max_attempts);
    field("submitter", self.submitter);
    field("tasks", self.tasks);
    field("tasks_done", self.tasks_done);
    field("tasks_running", self.tasks_running);
    field("attempts", self.attempts);
    field("staged", self.staged);
    field("good", self.good);
    field("bad", self.bad);
    field("written", self.written);
    field("deleted", self.deleted);
    field("bad_rows", self.bad_rows);
    field("workers", self.workers);
    field("submitted_ms", self.submitted_ms);
    field("committed_ms", self.committed_ms);
    field("ended_ms", self.ended_ms);
    field("commit_revision", self.commit_revision);
  }
};

struct JobReply {
  JobInfo job;
  bool created = false;
  base::Position at;

  static void fields(auto& self, auto&& field) {
    field("job", self.job);
    field("created", self.created);
    base::Position::fields(self.at, field);
  }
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
  std::optional<std::int64_t> timeout_ms;

  static void fields(auto& self, auto&& field) {
    field("label", self.label);
    field("type", self.type);
    field("spec", base::binary(self.spec));
    field("prefix", self.prefix);
    field("replace", self.replace);
    field("all", self.all);
    field("max_filter_ratio", self.max_filter_ratio);
    field("job_timeout_ms", self.job_timeout_ms);
    field("max_attempts", self.max_attempts);
    field("timeout_ms", self.timeout_ms);
  }
};

struct ShowJob {
  static constexpr std::string_view kMethod = "job_show";
  using Reply = JobReply;

  std::string label;
  base::JobId job{};
  std::optional<base::JobState> after;
  std::int64_t wait_ms = 0;
  std::optional<std::int64_t> timeout_ms;

  static void fields(auto& self, auto&& field) {
    field("label", self.label);
    field("job", self.job);
    field("after", self.after);
    field("wait_ms", self.wait_ms);
    field("timeout_ms", self.timeout_ms);
  }
};

struct CancelJob {
  static constexpr std::string_view kMethod = "job_cancel";
  using Reply = JobReply;

  std::string label;
  base::JobId job{};
  std::optional<std::int64_t> timeout_ms;

  static void fields(auto& self, auto&& field) {
    field("label", self.label);
    field("job", self.job);
    field("timeout_ms", self.timeout_ms);
  }
};

struct JobsReply {
  std::vector<JobInfo> jobs;

  static void fields(auto& self, auto&& field) { field("jobs", self.jobs); }
};

struct ListJobs {
  static constexpr std::string_view kMethod = "job_list";
  using Reply = JobsReply;

  std::optional<std::int64_t> timeout_ms;

  static void fields(auto& self, auto&& field) { field("timeout_ms", self.timeout_ms); }
};

struct ClaimReply {
  base::Attempt of;
  std::string_view label;
  std::string_view prefix;
  std::string_view text;
  base::Position at;

  static void fields(auto& self, auto&& field) {
    base::Attempt::fields(self.of, field);
    field("label", self.label);
    field("prefix", self.prefix);
    field("text", base::binary(self.text));
    base::Position::fields(self.at, field);
  }
};

struct Claim {
  static constexpr std::string_view kMethod = "claim";
  using Reply = ClaimReply;

  base::LockHandle handle{};
  std::string type;
  base::JobId job{};
  std::optional<std::int64_t> wait_ms;
  std::optional<std::int64_t> timeout_ms;

  static void fields(auto& self, auto&& field) {
    field("handle", self.handle);
    field("type", self.type);
    field("job", self.job);
    field("wait_ms", self.wait_ms);
    field("timeout_ms", self.timeout_ms);
  }
};

struct Unclaim {
  static constexpr std::string_view kMethod = "unclaim";
  using Reply = base::Position;

  base::LockHandle handle{};

  static void fields(auto& self, auto&& field) { field("handle", self.handle); }
};

/// The task was taken from its worker.
struct Revoked {
  static constexpr std::string_view kMethod = "revoked";

  base::LockHandle handle{};

  static void fields(auto& self, auto&& field) { field("handle", self.handle); }
};

struct TaskText {
  std::string text;

  static void fields(auto& self, auto&& field) { field("text", base::binary(self.text)); }
};

struct Stage {
  static constexpr std::string_view kMethod = "stage";
  using Reply = base::Position;

  base::Attempt of;
  std::int64_t part = 0;
  std::vector<base::Row> rows;
  std::vector<TaskText> tasks;
  std::optional<std::int64_t> timeout_ms;

  static void fields(auto& self, auto&& field) {
    base::Attempt::fields(self.of, field);
    field("part", self.part);
    field("rows", self.rows);
    field("tasks", self.tasks);
    field("timeout_ms", self.timeout_ms);
  }
};

struct FinishTask {
  static constexpr std::string_view kMethod = "finish";
  using Reply = base::Position;

  base::Attempt of;
  std::int64_t parts = 0;
  std::int64_t good = 0;
  std::int64_t bad = 0;
  std::vector<BadRow> bad_rows;
  std::optional<std::int64_t> timeout_ms;

  static void fields(auto& self, auto&& field) {
    base::Attempt::fields(self.of, field);
    field("parts", self.parts);
    field("good", self.good);
    field("bad", self.bad);
    field("bad_rows", self.bad_rows);
    field("timeout_ms", self.timeout_ms);
  }
};

struct FailTask {
  static constexpr std::string_view kMethod = "fail";
  using Reply = base::Position;

  base::Attempt of;
  std::string error;
  bool fatal = false;
  std::optional<std::int64_t> timeout_ms;

  static void fields(auto& self, auto&& field) {
    base::Attempt::fields(self.of, field);
    field("error", self.error);
    field("fatal", self.fatal);
    field("timeout_ms", self.timeout_ms);
  }
};

}  // namespace muster::wire
