#include "agent/core/jobs/transitions.h"

#include <fmt/format.h>

#include <algorithm>

#include "agent/core/jobs/job_keys.h"

namespace muster::core {
namespace {

void store_job(Draft& draft, const Job& job, StoredJob next) {
  if (next.info.state > JobState::kLoading) {
    next.info.committing = false;
    next.reserved.reset();
    if (!next.info.aborting) next.spec = {};
  }
  draft.put(make_job_record(next, job.record.author()), draft.peek(Kind::kJob, job.record.key()));
}

/// Removes all the job's records but its own.
void erase_work(Draft& draft, const Job& job) {
  for (const Kind kind : {Kind::kWorker, Kind::kPart, Kind::kTaskState}) {
    for (const Record& record : draft.with_prefix(kind, job_prefix(job.id()))) draft.erase(record, job.record.author());
  }
}

struct Refusal {
  base::Cause cause;
  std::string error;
};

/// Writes the job's keys into the draft, unless something refuses them. These are all the checks that there are.
std::optional<Refusal> check_and_write(const Common& common, Draft& draft, const Job& job, JobSummary& info) {
  // The quotient rounds as the ratio did when it was typed. A product would not: 100 times 0.29 is less than 29.
  if (info.bad > 0 &&
      static_cast<double>(info.bad) / static_cast<double>(info.good + info.bad) > info.max_filter_ratio) {
    return Refusal{base::Cause::kQuality, fmt::format("{} of {} rows are bad, and the max filter ratio is {}", info.bad,
                                                      info.good + info.bad, info.max_filter_ratio)};
  }
  if (info.replace && job.staged.rows == 0 && !job.stored.may_empty) {
    return Refusal{base::Cause::kLoading,
                   "the job staged no rows, so it would only empty its prefix; to allow that, submit it with 'all'"};
  }
  if (auto problem = past_job_limits(job.staged)) return Refusal{base::Cause::kLoading, *problem};
  std::optional<Error> error = write_keys(common, draft, job, info);
  if (!error) error = common.quota_.check(draft);
  if (error) return Refusal{base::Cause::kLoading, error->message};
  return std::nullopt;
}

/// The keys in the draft have passed every check. This takes them back, and keeps the room that they took.
void start_committing(Draft& draft, const Job& job) {
  const auto growth = [&](std::size_t Usage::* measure) {
    return std::max(draft.usage().*measure, draft.usage_before().*measure) - draft.usage_before().*measure;
  };
  const Room room{growth(&Usage::keys), growth(&Usage::bytes), growth(&Usage::memory)};
  draft.roll_back();
  StoredJob next = *read_job(draft, job);
  next.info.committing = true;
  next.reserved = room;
  store_job(draft, job, std::move(next));
}

}  // namespace

std::optional<StoredJob> read_job(Draft& draft, const Job& job) {
  const Record record = draft.get(Kind::kJob, job.record.key());
  if (!record) return std::nullopt;
  if (record != job.record) return stored_job(record);
  StoredJob current = job.stored;
  current.info = {job.describe(true)};
  return current;
}

void require_tasks(Draft& draft, const Job& job, bool commit, bool abort) {
  const JobSummary& info = job.stored.info;
  const bool is_new = (commit && !info.has_commit_task) || (abort && !info.has_abort_task);
  if (!is_new || !job.active()) return;
  StoredJob next = *read_job(draft, job);
  next.info.has_commit_task |= commit;
  next.info.has_abort_task |= abort;
  store_job(draft, job, std::move(next));
}

void start_loading(Draft& draft, const Job& job, std::int64_t tasks) {
  StoredJob next = *read_job(draft, job);
  next.info.state = JobState::kLoading;
  next.info.tasks = tasks;
  store_job(draft, job, std::move(next));
}

void cancel_job(Draft& draft, const Job& job, base::Cause cause, std::string error) {
  StoredJob next = *read_job(draft, job);
  next.info.state = JobState::kCancelled;
  next.info.cause = cause;
  next.info.error = std::move(error);
  next.info.tasks_running = 0;
  next.info.aborting = next.info.has_abort_task;
  store_job(draft, job, std::move(next));
  erase_work(draft, job);
}

void give_up_on(Draft& draft, const Job& job, const Task& task, std::string_view error) {
  std::string failure = task.describe_failure(error);
  if (task.state.index == base::kAbortTask) return end_abort(draft, job, "; then " + failure);
  cancel_job(draft, job, cause_for(task.state.index), std::move(failure));
}

void end_abort(Draft& draft, const Job& job, std::string_view more_error) {
  StoredJob next = *read_job(draft, job);
  next.info.aborting = false;
  next.info.error += more_error;
  store_job(draft, job, std::move(next));
  erase_work(draft, job);
}

void commit_job(const Common& common, Draft& draft, const Job& job) {
  StoredJob next = *read_job(draft, job);
  if (next.info.committing) {
    write_keys(common, draft, job, next.info);
  } else if (std::optional<Refusal> refusal = check_and_write(common, draft, job, next.info)) {
    draft.roll_back();
    return cancel_job(draft, job, refusal->cause, std::move(refusal->error));
  } else if (next.info.has_commit_task) {
    return start_committing(draft, job);
  }
  next.info.state = JobState::kCommitted;
  store_job(draft, job, std::move(next));
}

void finish_job(Draft& draft, const Job& job) {
  StoredJob next = *read_job(draft, job);
  next.info.state = JobState::kFinished;
  erase_work(draft, job);
  store_job(draft, job, std::move(next));
}

void forget_job(Draft& draft, const Job& job, const AuthorPtr& author) {
  draft.erase(job.record, author);
  if (job.stored.info.aborting) erase_work(draft, job);
}

std::optional<std::string> past_job_limits(Volume staged) {
  if (std::cmp_greater(staged.rows, base::kMaxJobKeys)) return "the job stages more than the limit of 250,000 keys";
  if (std::cmp_greater(staged.bytes, base::kMaxJobBytes)) return "the job stages more than the limit of 128 MiB";
  return std::nullopt;
}

}  // namespace muster::core
