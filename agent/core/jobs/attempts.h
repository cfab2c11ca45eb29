// The start and the end of an attempt at a task, each planned as part of one transaction.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

#include "agent/core/commit/pipeline.h"
#include "agent/core/jobs/job_table.h"

namespace muster::core {

/// What a draft has done to tasks so far. Its records say the same, but many states share a record, so they cannot be
/// looked up by task.
struct TaskChanges {
  /// How far the draft has got in claiming a job's ready tasks. It goes round them in a circle, so it meets none twice.
  struct Cursor {
    std::int64_t next = 0;
    std::size_t taken = 0;
  };
  struct Unwritten {
    std::string prefix;
    std::string key;
    std::string value;
  };

  absl::flat_hash_map<JobId, Cursor> cursors;
  /// The tasks whose latest attempts the draft has ended, and whether each finished.
  absl::flat_hash_map<const Task*, bool> ended;
  std::vector<Unwritten> unwritten;
};

/// Claims a ready task that the draft has not claimed yet, for a session that has a record. This discards what an
/// earlier attempt staged.
Attempt begin_attempt(Draft& draft, const Job& job, const Task& task, ClaimName name, const AuthorPtr& author);
/// Ends an attempt whose claim stands.
void end_attempt(Draft& draft, const Job& job, const TaskState& ended);
/// Writes the states from the two functions above, in as few records as it can. It must come before the transaction
/// ends.
void write_task_states(Draft& draft, const AuthorPtr& author);

/// Whether the claim that the table has on the task still stands in the draft. Only the agent that serves the claim's
/// session may end it, so a caller that is about to do so must also make the draft depend on the session.
bool claim_stands(Draft& draft, const Job& job, const Task& task);
/// Whether the task has finished, in the table or in the draft.
bool has_finished(Draft& draft, const Task& task);
void erase_parts(Draft& draft, const std::vector<Record>& parts, const AuthorPtr& author);
/// Removes the task-state records that are the latest of no task.
void drop_outdated_states(Draft& draft, const Job& job);

/// Makes one transaction of a client's claims that follow each other in the pipeline, and likewise of its reports of
/// finished tasks. They then share records, so thousands of tasks take only a few events.
class TaskBatch final : public Operation {
 public:
  enum class Of { kClaims, kResults };

  /// A step must not take changes back, and must not change a job's state.
  static void submit(Pipeline& pipeline, Of of, const AuthorPtr& author, std::unique_ptr<Operation> step);

  TaskBatch(Of of, AuthorPtr author, Instant its_deadline)
      : Operation(Mode::kWrite, its_deadline), of_(of), author_(std::move(author)) {}
  void plan(Draft& draft) override;
  void finish() override;
  void fail(const Error& error) override;

 private:
  Of of_;
  AuthorPtr author_;
  std::vector<std::unique_ptr<Operation>> steps_;
};

}  // namespace muster::core
