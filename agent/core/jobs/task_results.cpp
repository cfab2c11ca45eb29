#include "agent/core/jobs/task_results.h"

#include <fmt/format.h>

#include <algorithm>

#include "agent/core/commit/key_rules.h"
#include "agent/core/jobs/attempts.h"
#include "agent/core/jobs/transitions.h"
#include "libclient/base/path.h"

namespace muster::core {
namespace {

constexpr std::size_t kMaxReportedTextBytes = 2048;
constexpr std::int64_t kMaxParts = 1'000'000;
/// This keeps the sums over all tasks far from overflow.
constexpr std::int64_t kMaxRowCount = 1'000'000'000'000;
constexpr std::int64_t kFirstBackoffMs = 250;
constexpr std::int64_t kMaxBackoffMs = 60'000;

std::string kept_text(std::string_view text) {
  text = base::clip(text, kMaxReportedTextBytes);
  return base::is_utf8(text) ? std::string(text) : base::quote(text);
}

std::optional<Error> check_part(const StagedPart& part) {
  if (part.number < 0 || part.number >= kMaxParts) return Error{Code::kLimit, "a task is limited to a million parts"};
  if (part.of.task < 0) return Error{Code::kInvalid, "a commit task or an abort task stages nothing"};
  if (part.of.task == 0 ? !part.rows.empty() : !part.tasks.empty()) {
    return Error{Code::kInvalid, "the pending task stages only tasks, and a loading task only rows"};
  }
  std::size_t bytes = 0;
  for (const base::Row& row : part.rows) {
    if (auto error = check_value(row.key, row.value)) return error;
    if (auto error = check_ttl(row.key, row.ttl_ms)) return error;
    if (row.erase && row.ttl_ms != 0) return Error{Code::kInvalid, "a row that deletes its key takes no TTL"};
    bytes += row.key.size() + row.value.size();
  }
  for (const std::string& text : part.tasks) {
    if (text.size() > base::kMaxTaskBytes) return Error{Code::kLimit, "a task's text is limited to 64 KiB"};
    bytes += text.size();
  }
  if (part.rows.size() + part.tasks.size() <= base::kMaxPartRows && bytes <= base::kMaxPartBytes) return std::nullopt;
  return Error{Code::kLimit, "a part is limited to 10,000 rows, and to 1 MiB and 1 KiB"};
}

Result<Record> make_part(const StagedPart& part, const StoredJob& job, const AuthorPtr& author) {
  std::vector<std::string> keys;
  keys.reserve(part.rows.size());  // The rows view the keys, so they must not move.
  std::vector<StoredRow> rows;
  Volume volume;
  for (const base::Row& row : part.rows) {
    if (row.key.empty()) return Error{Code::kInvalid, "the key is empty"};
    std::string& key = keys.emplace_back(job.info.prefix + '/' + row.key);
    if (auto error = base::normalize(key)) return *error;
    if (std::ranges::none_of(job.scope, [&](const std::string& path) { return base::within(key, path); })) {
      return Error{Code::kDenied, "the job's submitter may not write " + base::quote(key)};
    }
    const std::string_view value = row.erase ? std::string_view() : row.value;
    rows.push_back({std::string_view(key).substr(job.info.prefix.size()), value, row.erase});
    if (row.ttl_ms != 0) rows.back().ttl_ms = row.ttl_ms;
    volume.add({1, std::ssize(key) + std::ssize(value)});
  }
  for (const std::string& text : part.tasks) {
    rows.push_back({.value = text});
    volume.add({1, std::ssize(text)});
  }
  return make_part_record(part.of, part.number, rows, volume, author);
}

std::optional<std::string> past_plan_limits(Volume plan) {
  if (std::cmp_greater(plan.rows, base::kMaxJobTasks)) return "the plan has more than the limit of 100,000 tasks";
  return past_job_limits({0, plan.bytes});
}

/// A job shows only its first bad rows, so a task need not store any if earlier tasks have enough.
bool may_show_bad_rows(const Job& job, std::int64_t task) {
  std::size_t earlier = 0;
  for (const std::int64_t index : job.with_bad_rows) {
    if (index >= task || earlier >= base::kMaxBadRows) break;
    earlier += job.tasks.at(index).state.bad_rows.size();
  }
  return earlier < base::kMaxBadRows;
}

}  // namespace

/// The attempt's job, if the attempt is still running and is this session's.
Result<const Job*> TaskResults::running_job(Draft& draft, const Session& session, const Attempt& of) const {
  const Job* job = table_.find(of.job);
  const Task* task = table_.find(of);
  if (task == nullptr || task->state.session != session.id || !claim_stands(draft, *job, *task)) {
    return Error{Code::kCancelled, "the attempt is over: its job has ended, or its task was taken back"};
  }
  if (auto error = sessions_.require_current(draft, session)) return *error;
  return job;
}

void TaskResults::stage(Request<Position> request, StagedPart part) {
  if (auto error = check_part(part)) return request.reply(*error);
  auto plan = [this, session = request.client().session, part = std::move(part)](Draft& draft) {
    return plan_stage(draft, *session, part);
  };
  pipeline_.submit(make_write(std::move(request), std::move(plan), [this](const std::optional<Error>& refusal) {
    return refusal ? Result<Position>(*refusal) : replica_.position();
  }));
}

/// An outer error changes nothing. An inner one is a refusal that has cancelled the job, which must be committed.
Result<std::optional<Error>> TaskResults::plan_stage(Draft& draft, const Session& session,
                                                     const StagedPart& part) const {
  const Result<const Job*> running = running_job(draft, session, part.of);
  if (!running) return running.error();
  const Job& job = **running;
  Result<Record> record = make_part(part, job.stored, session.author);
  if (!record) return record.error();
  const Record previous = draft.get(Kind::kPart, record->key());

  // This total misses other parts in the same batch. Finishing and committing count them all.
  Volume total = part.of.task == 0 ? job.tasks.at(0).staged : job.staged;
  if (previous) total.add(*volume_of(previous), -1);
  total.add(*volume_of(*record));
  draft.put(std::move(*record), previous);
  const std::optional<std::string> problem = part.of.task == 0 ? past_plan_limits(total) : past_job_limits(total);
  std::optional<Error> refusal = problem ? Error{Code::kLimit, *problem} : quota_.check(draft);
  if (refusal) {
    draft.roll_back();
    cancel_job(draft, job, cause_for(part.of.task), refusal->message);
  }
  return refusal;
}

void TaskResults::finish(Request<Position> request, TaskSuccess success) {
  if (std::min(success.good, success.bad) < 0 || std::max(success.good, success.bad) > kMaxRowCount) {
    return request.reply(Error{Code::kInvalid, "finish: 'good' and 'bad' must be counts of rows"});
  }
  success.bad_rows.resize(std::min(success.bad_rows.size(), base::kMaxBadRows));
  success.bad = std::max(success.bad, std::ssize(success.bad_rows));
  for (BadRow& row : success.bad_rows) row = {kept_text(row.file), row.line, kept_text(row.reason)};

  const Attempt of = success.of;
  const SessionPtr session = request.client().session;
  auto plan = [this, session, success = std::move(success)](Draft& draft) {
    return plan_finish(draft, *session, success);
  };
  auto operation = make_write(std::move(request), std::move(plan), [this, of](Done) {
    if (const Job* job = table_.find(of.job); job != nullptr && job->ready_to_commit()) committer_.take_charge(of.job);
    return replica_.position();
  });
  // The end of any other than a loading task moves the job on, so it is a transaction by itself.
  if (of.task <= 0) return pipeline_.submit(std::move(operation));
  TaskBatch::submit(pipeline_, TaskBatch::Of::kResults, session->author, std::move(operation));
}

Result<Done> TaskResults::plan_finish(Draft& draft, const Session& session, const TaskSuccess& success) const {
  const Attempt& of = success.of;
  const Result<const Job*> running = running_job(draft, session, of);
  if (!running) {
    const Task* task = table_.find(of);
    return task != nullptr && has_finished(draft, *task) ? Result<Done>(Done{}) : running.error();
  }
  const Job& job = **running;
  if (of.task == base::kAbortTask) {
    end_abort(draft, job);
    return Done{};
  }
  if (of.task == base::kCommitTask) {
    // Nothing in the report is checked, since nothing may refuse a commit task that has succeeded.
    end_attempt(draft, job, {.index = of.task, .attempts = of.attempt, .done = true});
    write_task_states(draft, session.author);
    return Done{};
  }
  // While the claim stands no other agent changes these parts, so the draft need not depend on them.
  const std::vector<Record> parts = draft.peek_prefix(Kind::kPart, task_prefix(of.job, of.task));
  if (std::ssize(parts) != success.parts) {
    return Error{Code::kInvalid, fmt::format("the task has staged {} parts, not {}", parts.size(), success.parts)};
  }

  TaskState done{.index = of.task, .attempts = of.attempt, .done = true, .good = success.good, .bad = success.bad};
  if (may_show_bad_rows(job, of.task)) done.bad_rows = success.bad_rows;
  if (of.task > 0) {
    end_attempt(draft, job, done);
    return Done{};
  }
  Volume plan;
  for (const Record& part : parts) plan.add(*volume_of(part));
  if (auto problem = past_plan_limits(plan)) {
    cancel_job(draft, job, base::Cause::kPlanning, *problem);
  } else {
    start_loading(draft, job, plan.rows);
    end_attempt(draft, job, done);
    write_task_states(draft, session.author);
  }
  return Done{};
}

void TaskResults::fail(Request<Position> request, Attempt of, const std::string& error, bool fatal) {
  auto plan = [this, session = request.client().session, of, fatal,
               reason = error.empty() ? "the worker gave no reason" : kept_text(error)](Draft& draft) {
    return plan_fail(draft, *session, of, reason, fatal);
  };
  pipeline_.submit(make_write(std::move(request), std::move(plan), [this](Done) { return replica_.position(); }));
}

Result<Done> TaskResults::plan_fail(Draft& draft, const Session& session, const Attempt& of, const std::string& error,
                                    bool fatal) const {
  const Result<const Job*> running = running_job(draft, session, of);
  if (!running) return running.error();
  const Task& task = *table_.find(of);
  const std::int64_t used = task.state.attempts - task.state.released_attempts;
  if (fatal || (of.task == base::kAbortTask && used >= (*running)->stored.info.max_attempts)) {
    give_up_on(draft, **running, task, error);
    return Done{};
  }
  TaskState failed = task.state.ended();
  failed.error = error;
  const std::int64_t doublings = std::min<std::int64_t>(used - 1, 16);
  failed.backoff_ms = std::min(kFirstBackoffMs << doublings, kMaxBackoffMs);
  erase_parts(draft, draft.peek_prefix(Kind::kPart, task_prefix(of.job, of.task)), session.author);
  end_attempt(draft, **running, failed);
  write_task_states(draft, session.author);
  return Done{};
}

}  // namespace muster::core
