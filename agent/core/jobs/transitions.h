// A job's moves from one state to the next, each planned as part of one transaction.
#pragma once

#include <string>

#include "agent/core/commit/quota.h"
#include "agent/core/jobs/job_table.h"

namespace muster::core {

/// The job as `draft` has it, with the table's counts. The batch comes to depend on its record.
std::optional<StoredJob> read_job(Draft& draft, const Job& job);

/// Moves a job from PENDING to LOADING, with the tasks that the pending task staged.
void start_loading(Draft& draft, const Job& job, std::int64_t tasks);

/// Moves a job from PENDING or LOADING to CANCELLED. It takes back every claim, and discards what was staged.
void cancel_job(Draft& draft, const Job& job, base::Cause cause, std::string error);

/// Moves a job from LOADING, with every task done, to COMMITTED with all the staged writes, or else to CANCELLED with
/// none. It must begin its transaction.
void commit_job(Draft& draft, const Job& job, const Quota& quota);

/// Moves a job from COMMITTED to FINISHED.
void finish_job(Draft& draft, const Job& job);

/// Why a job that stages this much must be cancelled, if it must.
std::optional<std::string> past_job_limits(Volume staged);

}  // namespace muster::core
