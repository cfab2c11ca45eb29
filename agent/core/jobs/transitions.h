// A job's moves from one state to the next, each planned as part of one transaction.
#pragma once

#include <string>

#include "agent/core/commit/common.h"
#include "agent/core/jobs/job_table.h"

namespace muster::core {

/// The job as `draft` has it, with the table's counts. The batch comes to depend on its record.
std::optional<StoredJob> read_job(Draft& draft, const Job& job);

/// Gives a job that is PENDING or LOADING a commit task, an abort task or both, unless it has them.
void require_tasks(Draft& draft, const Job& job, bool commit, bool abort);

/// Moves a job from PENDING to LOADING, with the tasks that the pending task staged.
void start_loading(Draft& draft, const Job& job, std::int64_t tasks);

/// Moves a job from PENDING or LOADING to CANCELLED. It takes back every claim, discards what was staged, and
/// offers the abort task if there is one.
void cancel_job(Draft& draft, const Job& job, base::Cause cause, std::string error);

/// The task has failed for good. That cancels its job, unless it is the abort task, which just ends.
void give_up_on(Draft& draft, const Job& job, const Task& task, std::string_view error);

/// Ends a cancelled job's abort task, and adds `more_error` to the job's error.
void end_abort(Draft& draft, const Job& job, std::string_view more_error = {});

/// Moves a job from LOADING, with every task done, to COMMITTED with all the staged writes, or else to CANCELLED with
/// none. A job with a commit task takes two calls. The first makes every check and leaves it committing, and the
/// second, once that task is done, makes none. It must begin its transaction.
void commit_job(const Common& common, Draft& draft, const Job& job);

/// Moves a job from COMMITTED to FINISHED.
void finish_job(Draft& draft, const Job& job);

/// Removes a job that has ended.
void forget_job(Draft& draft, const Job& job, const AuthorPtr& author);

/// The cause of a job's cancellation, if this task is to blame.
inline base::Cause cause_for(std::int64_t task) { return task == 0 ? base::Cause::kPlanning : base::Cause::kLoading; }

/// Why a job that stages this much must be cancelled, if it must.
std::optional<std::string> past_job_limits(Volume staged);

}  // namespace muster::core
