// The start and the end of an attempt at a task, each planned as part of one transaction.
#pragma once

#include <vector>

#include "agent/core/draft.h"
#include "agent/core/jobs/job_table.h"

namespace muster::core {

/// Claims a ready task, which `draft` has not claimed yet, for a session that is enrolled. It discards what an earlier
/// attempt staged.
base::Attempt begin_attempt(Draft& draft, const Job& job, const Task& task, ClaimName name, const AuthorPtr& author);

/// Whether the claim that the table has on the task still stands in `draft`. Only the agent that serves its session
/// may end it, so a caller that is about to must also note a read of the session.
bool claim_stands(Draft& draft, const Job& job, const Task& task);

/// Ends an attempt whose claim stands. This should be the last change of its transaction.
void end_attempt(Draft& draft, const Job& job, const StoredTask& ended, AuthorPtr author);

/// Whether this very attempt has finished its task, in the table or in `draft`.
bool has_finished(const Draft& draft, const Job& job, const base::Attempt& of);

/// Ends the session's attempts other than those with the handles in `kept`, which is sorted. They count as used.
void drop_claims(Draft& draft, const JobTable& table, SessionId session, const std::vector<base::LockHandle>& kept,
                 const AuthorPtr& author);

/// Removes the notes that are the latest of no task.
void drop_outdated_notes(Draft& draft, const Job& job);

}  // namespace muster::core
