#include "agent/core/jobs/attempts.h"

namespace muster::core {
namespace {

constexpr std::size_t kTaskStateRecordBytes = 64 * kKiB;
constexpr std::size_t kMaxBatchSteps = 1024;
/// The steps of a batch share the deadline of the first, so a later one may fail this much early.
constexpr Duration kDeadlineSlack = 20ms;

void add_state(Draft& draft, std::string prefix, const TaskState& state) {
  auto& unwritten = draft.scratch<TaskChanges>().unwritten;
  if (unwritten.empty() || unwritten.back().prefix != prefix || unwritten.back().value.size() > kTaskStateRecordBytes) {
    std::string key = task_state_key(prefix, state);
    unwritten.push_back({std::move(prefix), std::move(key)});
  }
  base::Writer writer(unwritten.back().value);
  base::encode(writer, state);
}

}  // namespace

Attempt begin_attempt(Draft& draft, const Job& job, const Task& task, ClaimName name, const AuthorPtr& author) {
  const TaskState claimed{task.state.index, task.state.attempts + 1, task.state.released_attempts, name.first,
                          name.second};
  if (task.state.attempts > 0)
    erase_parts(draft, draft.with_prefix(Kind::kPart, task_prefix(job.id(), claimed.index)), author);
  const std::string worker = worker_key(job.id(), claimed.session);
  if (!draft.get(Kind::kWorker, worker)) {
    draft.put(Record({.kind = Kind::kWorker, .key = worker, .owner = claimed.session, .author = author}), {});
  }
  // Another agent's claim on this task would have the same prefix.
  std::string prefix = task_state_prefix(job.stored.info, claimed);
  draft.depend(Dependency::On::kPrefix, Kind::kTaskState, prefix);
  add_state(draft, std::move(prefix), claimed);
  return {job.id(), claimed.index, claimed.attempts};
}

void end_attempt(Draft& draft, const Job& job, const TaskState& ended) {
  draft.scratch<TaskChanges>().ended[job.task(ended.index)] = ended.done;
  add_state(draft, task_state_prefix(job.stored.info, ended), ended);
}

void write_task_states(Draft& draft, const AuthorPtr& author) {
  auto& unwritten = draft.scratch<TaskChanges>().unwritten;
  for (const auto& [prefix, key, value] : unwritten) {
    draft.put(Record({.kind = Kind::kTaskState, .key = key, .value = value, .author = author}), {});
  }
  unwritten.clear();
}

bool claim_stands(Draft& draft, const Job& job, const Task& task) {
  if (!task.state.claimed()) return false;
  // The end of the job or of the session removes the worker's record.
  const Record worker = draft.get(Kind::kWorker, worker_key(job.id(), task.state.session));
  return worker && worker.committed() && !draft.scratch<TaskChanges>().ended.contains(&task);
}

bool has_finished(Draft& draft, const Task& task) {
  const auto& ended = draft.scratch<TaskChanges>().ended;
  const auto found = ended.find(&task);
  return found != ended.end() ? found->second : task.state.done;
}

void erase_parts(Draft& draft, const std::vector<Record>& parts, const AuthorPtr& author) {
  for (const Record& part : parts) draft.erase(part, author);
}

void drop_outdated_states(Draft& draft, const Job& job) {
  absl::btree_set<Revision> latest;
  for (const Task& task : job.tasks) {
    if (task.state_record) latest.insert(task.state_record.revision());
  }
  for (const Record& record : draft.with_prefix(Kind::kTaskState, job_prefix(job.id()))) {
    if (record.committed() && !latest.contains(record.revision())) draft.erase(record, job.record.author());
  }
}

void TaskBatch::submit(Pipeline& pipeline, Of of, const AuthorPtr& author, std::unique_ptr<Operation> step) {
  auto* batch = dynamic_cast<TaskBatch*>(pipeline.last_queued());
  if (batch == nullptr || batch->of_ != of || batch->author_ != author || batch->steps_.size() == kMaxBatchSteps ||
      step->deadline < batch->deadline || step->deadline - batch->deadline > kDeadlineSlack) {
    auto added = std::make_unique<TaskBatch>(of, author, step->deadline);
    batch = added.get();
    pipeline.submit(std::move(added));
  }
  batch->steps_.push_back(std::move(step));
}

void TaskBatch::plan(Draft& draft) {
  for (const auto& step : steps_) step->plan(draft);
  write_task_states(draft, author_);
}

void TaskBatch::finish() {
  for (const auto& step : steps_) step->finish();
}

void TaskBatch::fail(const Error& error) {
  for (const auto& step : steps_) step->fail(error);
}

}  // namespace muster::core
