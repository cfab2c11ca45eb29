// What workers report of their tasks: staged rows, success and failure.
#pragma once

#include "agent/core/jobs/job_committer.h"
#include "agent/core/sessions/sessions.h"

namespace muster::core {

/// The pending task stages the texts of tasks, and a loading task stages rows.
struct StagedPart {
  Attempt of;
  std::int64_t number = 0;
  std::vector<base::Row> rows;
  std::vector<std::string> tasks;
};

struct TaskSuccess {
  Attempt of;
  std::int64_t parts = 0;
  std::int64_t good = 0;
  std::int64_t bad = 0;
  std::vector<BadRow> bad_rows;
};

/// A report counts only while its attempt's claim stands, so a late or repeated one changes nothing.
class TaskResults : private Common {
 public:
  TaskResults(const Common& common, const JobTable& table, const Sessions& sessions, JobCommitter& committer)
      : Common(common), table_(table), sessions_(sessions), committer_(committer) {}

  void stage(Request<Position> request, StagedPart part);
  void finish(Request<Position> request, TaskSuccess success);
  /// The task is tried again after a pause. If the failure is fatal, or no attempt is left, the job is cancelled.
  /// The commit task never runs out of attempts, since an earlier one may have committed.
  void fail(Request<Position> request, Attempt of, const std::string& error, bool fatal);

 private:
  Result<const Job*> running_job(Draft& draft, const Session& session, const Attempt& of) const;
  Result<std::optional<Error>> plan_stage(Draft& draft, const Session& session, const StagedPart& part) const;
  Result<Done> plan_finish(Draft& draft, const Session& session, const TaskSuccess& success) const;
  Result<Done> plan_fail(Draft& draft, const Session& session, const Attempt& of, const std::string& error,
                         bool fatal) const;

  const JobTable& table_;
  const Sessions& sessions_;
  JobCommitter& committer_;
};

}  // namespace muster::core
