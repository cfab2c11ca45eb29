#include "agent/core/jobs/attempts.h"

#include <algorithm>

namespace muster::core {
namespace {

/// The note in which `draft` has ended the task's latest attempt, if it has.
Record ending(const Draft& draft, const Job& job, const Task& task) {
  return draft.peek(Kind::kNote, note_key(job.stored.info, task.stored.ended()));
}

}  // namespace

base::Attempt begin_attempt(Draft& draft, const Job& job, const Task& task, ClaimName name, const AuthorPtr& author) {
  const StoredTask claimed{task.stored.index, task.stored.attempts + 1, task.stored.forgiven, name.first, name.second};
  if (task.stored.attempts > 0) {
    for (const Record& part : draft.with_prefix(Kind::kPart, task_prefix(job.id(), claimed.index))) {
      draft.erase(part, author);
    }
  }
  const std::string worker = worker_key(job.id(), claimed.session);
  if (!draft.get(Kind::kWorker, worker)) {
    draft.put(Record({.kind = Kind::kWorker, .key = worker, .owner = claimed.session, .author = author}), {});
  }
  Record note = make_note_record(job.stored.info, claimed, author);
  // Another agent's claim of this task would be in the same series.
  draft.depend(Dependency::On::kPrefix, Kind::kNote, note.key().substr(0, kSeriesBytes));
  draft.add_to_series(std::move(note), kSeriesBytes);
  return {job.id(), claimed.index, claimed.attempts};
}

bool claim_stands(Draft& draft, const Job& job, const Task& task) {
  if (!task.stored.claimed()) return false;
  // The end of the job or of the session takes the worker's record.
  const Record worker = draft.get(Kind::kWorker, worker_key(job.id(), task.stored.session));
  return worker && worker.revision() != 0 && !ending(draft, job, task);
}

void end_attempt(Draft& draft, const Job& job, const StoredTask& ended, AuthorPtr author) {
  draft.add_to_series(make_note_record(job.stored.info, ended, std::move(author)), kSeriesBytes);
}

bool has_finished(const Draft& draft, const Job& job, const base::Attempt& of) {
  const Task* task = job.find(of);
  if (task == nullptr) return false;
  const Record note = task->stored.claimed() ? ending(draft, job, *task) : Record();
  return note ? stored_tasks(note).front().done : task->stored.done;
}

void drop_claims(Draft& draft, const JobTable& table, SessionId session, const std::vector<base::LockHandle>& kept,
                 const AuthorPtr& author) {
  // The session's last agent may have made or ended a claim meanwhile.
  for (const Record& record : draft.owned_by(session)) {
    if (record.kind() == Kind::kWorker) draft.depend(Dependency::On::kPrefix, Kind::kNote, job_prefix(job_of(record)));
  }
  for (const JobTable::Standing& claim : table.claims_of(session)) {
    const Job& job = *table.find(claim.job);
    const Task& task = job.tasks.at(claim.task);
    if (std::ranges::binary_search(kept, claim.name.second) || !claim_stands(draft, job, task)) continue;
    end_attempt(draft, job, task.stored.ended(), author);
  }
}

void drop_outdated_notes(Draft& draft, const Job& job) {
  absl::btree_set<Revision> latest;
  for (const Task& task : job.tasks) {
    if (task.note) latest.insert(task.note.revision());
  }
  for (const Record& note : draft.with_prefix(Kind::kNote, job_prefix(job.id()))) {
    if (note.revision() != 0 && !latest.contains(note.revision())) draft.erase(note, job.record.author());
  }
}

}  // namespace muster::core
