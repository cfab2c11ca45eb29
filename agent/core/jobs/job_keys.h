// Turns what a job staged into changes of keys.
#pragma once

#include "agent/core/commit/common.h"
#include "agent/core/jobs/job.h"

namespace muster::core {

/// Deletes the job's staged rows, writes the keys that differ from them, and counts those in `info`. An ephemeral key
/// in the way is an error, after which the caller must take the changes back. For a job that is committing nothing is
/// an error, and such a key is deleted first.
std::optional<Error> write_keys(const Common& common, Draft& draft, const Job& job, JobSummary& info);

}  // namespace muster::core
