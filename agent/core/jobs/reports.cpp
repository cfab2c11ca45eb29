#include "agent/core/jobs/reports.h"

#include <fmt/format.h>

#include <algorithm>

#include "agent/core/jobs/attempts.h"
#include "agent/core/jobs/transitions.h"
#include "agent/core/key_rules.h"
#include "libclient/base/path.h"

namespace muster::core {
namespace {

constexpr std::size_t kMaxReportedTextBytes = 2048;
constexpr std::int64_t kMaxParts = 1'000'000;
/// Keeps the sums over all tasks far from overflow.
constexpr std::int64_t kMaxRowCount = 1'000'000'000'000;
constexpr std::int64_t kFirstBackoffMs = 250;
constexpr std::int64_t kMaxBackoffMs = 60'000;

Error attempt_over() {
  return {Code::kCancelled, "the attempt is over: its job has ended, or its task was taken back"};
}

std::string kept_text(std::string_view text) {
  text = base::clip(text, kMaxReportedTextBytes);
  return base::is_utf8(text) ? std::string(text) : base::quote(text);
}

base::Cause cause_for(const base::Attempt& of) { return of.task == 0 ? base::Cause::kPlanning : base::Cause::kLoading; }

std::optional<Error> check_part(const wire::Stage& message) {
  if (message.part < 0 || message.part >= kMaxParts) return Error{Code::kLimit, "a task is limited to a million parts"};
  if (message.of.task == 0 ? !message.rows.empty() : !message.tasks.empty()) {
    return Error{Code::kInvalid, "the pending task stages only tasks, and a loading task only rows"};
  }
  std::size_t bytes = 0;
  for (const base::Row& row : message.rows) {
    if (auto error = check_value(row.key, row.value)) return error;
    bytes += row.key.size() + row.value.size();
  }
  for (const wire::TaskText& task : message.tasks) {
    if (task.text.size() > base::kMaxTaskBytes) return Error{Code::kLimit, "a task's text is limited to 64 KiB"};
    bytes += task.text.size();
  }
  if (message.rows.size() + message.tasks.size() <= base::kMaxPartRows && bytes <= base::kMaxPartBytes)
    return std::nullopt;
  return Error{Code::kLimit, "a part is limited to 10,000 rows, and to 1 MiB and 1 KiB"};
}

/// The rows view `message`, and `keys`, where their full keys are put.
base::Result<std::vector<StoredRow>> rows_to_store(const wire::Stage& message, const StoredJob& job,
                                                   std::vector<std::string>& keys) {
  std::vector<StoredRow> rows;
  keys.reserve(message.rows.size());
  for (const base::Row& row : message.rows) {
    if (row.key.empty()) return Error{Code::kInvalid, "the key is empty"};
    std::string& key = keys.emplace_back(job.info.prefix + '/' + row.key);
    if (auto error = base::normalize(key)) return *error;
    if (std::ranges::none_of(job.scope, [&](const std::string& path) { return base::within(key, path); })) {
      return Error{Code::kDenied, "the job's submitter may not write " + base::quote(key)};
    }
    rows.push_back(
        {std::string_view(key).substr(job.info.prefix.size()), row.erase ? std::string_view() : row.value, row.erase});
  }
  for (const wire::TaskText& task : message.tasks) rows.push_back({.value = task.text});
  return rows;
}

std::optional<std::string> past_plan_limits(Volume plan) {
  if (std::cmp_greater(plan.rows, base::kMaxJobTasks)) return "the plan has more than the limit of 100,000 tasks";
  return past_job_limits({0, plan.bytes});
}

}  // namespace

Reports::Reports(Context& context, Router& router, Pipeline& pipeline, const Sessions& sessions, const JobTable& table,
                 Carrier& carrier)
    : context_(context), pipeline_(pipeline), sessions_(sessions), table_(table), carrier_(carrier) {
  router.on(*this, &Reports::stage);
  router.on(*this, &Reports::finish);
  router.on(*this, &Reports::fail);
}

base::Result<Reports::Running> Reports::running(Draft& draft, const Session& session, const base::Attempt& of) const {
  const Job* job = table_.find(of.job);
  const Task* task = job != nullptr ? job->find(of) : nullptr;
  if (task == nullptr || task->stored.session != session.id || !claim_stands(draft, *job, *task)) return attempt_over();
  if (auto error = sessions_.fence(draft, session)) return *error;
  return Running{job, task};
}

void Reports::stage(Request request, wire::Stage message) {
  if (auto error = check_part(message)) return request.fail(*error);
  const Instant deadline = context_.deadline(message.timeout_ms);
  auto plan = [this, session = request.connection().session, message = std::move(message)](Draft& draft) {
    return plan_stage(draft, *session, message);
  };
  write(pipeline_, std::move(request), deadline, std::move(plan),
        [this](Request& asked, const std::optional<Error>& refusal) {
          refusal ? asked.fail(*refusal) : asked.reply(context_.replica.position());
        });
}

base::Result<std::optional<Error>> Reports::plan_stage(Draft& draft, const Session& session,
                                                       const wire::Stage& message) const {
  const auto attempt = running(draft, session, message.of);
  if (!attempt) return attempt.error();
  const Job& job = *attempt->job;
  std::vector<std::string> keys;
  const auto rows = rows_to_store(message, job.stored, keys);
  if (!rows) return rows.error();
  const Volume volume = volume_of(*rows, message.of.task == 0 ? 0 : job.stored.info.prefix.size());
  Record part = make_part_record(message.of, message.part, *rows, volume, session.author);
  const Record previous = draft.get(Kind::kPart, part.key());

  // This misses the parts in the same batch. Finishing and committing count them all.
  Volume total = message.of.task == 0 ? job.tasks.at(0).staged : job.staged;
  if (previous) total.add(volume_of(previous), -1);
  total.add(volume);
  if (auto problem = message.of.task == 0 ? past_plan_limits(total) : past_job_limits(total)) {
    cancel_job(draft, job, cause_for(message.of), *problem);
    return std::optional(Error{Code::kLimit, *problem});
  }
  draft.put(std::move(part), previous);
  return std::optional<Error>();
}

void Reports::finish(Request request, wire::FinishTask message) {
  if (std::min(message.good, message.bad) < 0 || std::max(message.good, message.bad) > kMaxRowCount) {
    return request.fail({Code::kInvalid, "finish: 'good' and 'bad' must be counts of rows"});
  }
  message.bad_rows.resize(std::min(message.bad_rows.size(), base::kMaxBadRows));
  message.bad = std::max(message.bad, std::ssize(message.bad_rows));
  for (wire::BadRow& row : message.bad_rows) row = {kept_text(row.file), row.line, kept_text(row.reason)};

  const Instant deadline = context_.deadline(message.timeout_ms);
  const JobId id = message.of.job;
  auto plan = [this, session = request.connection().session, message = std::move(message)](Draft& draft) {
    return plan_finish(draft, *session, message);
  };
  write(pipeline_, std::move(request), deadline, std::move(plan), [this, id](Request& asked, wire::Empty /*done*/) {
    asked.reply(context_.replica.position());
    if (const Job* job = table_.find(id); job != nullptr && job->loaded()) carrier_.take_charge(id);
  });
}

base::Result<wire::Empty> Reports::plan_finish(Draft& draft, const Session& session,
                                               const wire::FinishTask& message) const {
  const base::Attempt& of = message.of;
  const auto attempt = running(draft, session, of);
  if (!attempt) {
    if (const Job* job = table_.find(of.job); job != nullptr && has_finished(draft, *job, of)) return wire::Empty{};
    return attempt.error();
  }
  const Job& job = *attempt->job;
  // While the claim stands, no other agent touches them.
  const std::vector<Record> parts = draft.peek_prefix(Kind::kPart, task_prefix(of.job, of.task));
  if (std::ssize(parts) != message.parts) {
    return Error{Code::kInvalid, fmt::format("the task has staged {} parts, not {}", parts.size(), message.parts)};
  }

  if (of.task == 0) {
    Volume plan;
    for (const Record& part : parts) plan.add(volume_of(part));
    if (auto problem = past_plan_limits(plan)) {
      cancel_job(draft, job, base::Cause::kPlanning, *problem);
      return wire::Empty{};
    }
    start_loading(draft, job, plan.rows);
  }

  StoredTask done{.index = of.task, .attempts = of.attempt, .done = true, .good = message.good, .bad = message.bad};
  // They can never be shown if earlier tasks have as many as are kept.
  std::size_t earlier = 0;
  for (auto index = job.with_bad_rows.begin();
       index != job.with_bad_rows.end() && *index < of.task && earlier < base::kMaxBadRows; ++index) {
    earlier += job.tasks.at(*index).stored.bad_rows.size();
  }
  if (earlier < base::kMaxBadRows) done.bad_rows = message.bad_rows;
  end_attempt(draft, job, done, session.author);
  return wire::Empty{};
}

void Reports::fail(Request request, wire::FailTask message) {
  message.error = message.error.empty() ? "the worker gave no reason" : kept_text(message.error);
  const Instant deadline = context_.deadline(message.timeout_ms);
  auto plan = [this, session = request.connection().session, message = std::move(message)](Draft& draft) {
    return plan_fail(draft, *session, message);
  };
  write(pipeline_, std::move(request), deadline, std::move(plan),
        [this](Request& asked, wire::Empty /*done*/) { asked.reply(context_.replica.position()); });
}

base::Result<wire::Empty> Reports::plan_fail(Draft& draft, const Session& session,
                                             const wire::FailTask& message) const {
  const auto attempt = running(draft, session, message.of);
  if (!attempt) return attempt.error();
  if (message.fatal) {
    cancel_job(draft, *attempt->job, cause_for(message.of), message.error);
    return wire::Empty{};
  }
  StoredTask failed = attempt->task->stored.ended();
  failed.error = message.error;
  const std::int64_t doublings = std::min<std::int64_t>(failed.attempts - failed.forgiven - 1, 16);
  failed.backoff_ms = std::min(kFirstBackoffMs << doublings, kMaxBackoffMs);
  for (const Record& part : draft.peek_prefix(Kind::kPart, task_prefix(message.of.job, message.of.task))) {
    draft.erase(part, session.author);
  }
  end_attempt(draft, *attempt->job, failed, session.author);
  return wire::Empty{};
}

}  // namespace muster::core
