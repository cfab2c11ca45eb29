#include "agent/core/jobs/jobs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "agent/core/jobs/transitions.h"
#include "libclient/base/path.h"

namespace muster::core {
namespace {

// These two are for each type, so that one type's backlog refuses no other.
constexpr std::size_t kMaxActiveJobs = 1000;
constexpr std::size_t kMaxKeptJobs = 50'000;

constexpr std::int64_t kMaxAttempts = 100;
constexpr std::int64_t kMaxJobTimeoutMs = std::chrono::milliseconds(30 * 24h).count();

std::optional<Error> check_name(std::string_view what, std::string_view name) {
  if (name.size() > base::kMaxNameBytes) {
    return Error{Code::kLimit, fmt::format("a job's {} is limited to 255 bytes", what)};
  }
  if (!name.empty() && base::is_printable(name)) return std::nullopt;
  return Error{Code::kInvalid, fmt::format("the job's {} {} is empty or not printable UTF-8", what, base::quote(name))};
}

std::optional<Error> check(JobSubmission& submission) {
  JobSummary& job = submission.settings;
  if (auto error = check_name("label", job.label)) return error;
  if (auto error = check_name("type", job.type)) return error;
  if (auto error = base::normalize(job.prefix)) return error;
  if (submission.spec.size() > base::kMaxValueBytes) return Error{Code::kLimit, "a job's spec is limited to 1 MiB"};
  if (std::isnan(job.max_filter_ratio) || job.max_filter_ratio < 0 || job.max_filter_ratio > 1) {
    return Error{Code::kInvalid, "the max filter ratio must be from 0 to 1"};
  }
  if (job.job_timeout_ms < 1 || job.job_timeout_ms > kMaxJobTimeoutMs) {
    return Error{Code::kLimit, "a job's timeout must be from 1 ms to 30 days"};
  }
  if (job.max_attempts < 1 || job.max_attempts > kMaxAttempts) {
    return Error{Code::kLimit, "a task may have from 1 to 100 attempts"};
  }
  if (job.replace && job.prefix == "/" && !submission.all) {
    return Error{Code::kInvalid, "that would replace every key; give a prefix, or say so with 'all'"};
  }
  return std::nullopt;
}

bool is_past(const Job& job, JobState state) { return job.state() > state || job.ended(); }

}  // namespace

Jobs::Jobs(const Common& common, const JobTable& table, Poller& poller, const Clients& clients)
    : Common(common),
      table_(table),
      poller_(poller),
      subscriptions_{table.changed.subscribe(std::bind_front(&Jobs::job_changed, this)),
                     clients.departed.subscribe(std::bind_front(&Jobs::departed, this))} {}

void Jobs::submit(Request<JobAnswer> request, JobSubmission submission) {
  if (auto error = check(submission)) return request.reply(*error);
  const Principal& principal = request.principal();
  const AuthorPtr author = request.client().author;
  StoredJob job{.info = {std::move(submission.settings)}, .may_empty = submission.all};
  job.scope = principal.subtrees(Right::kWrite, job.info.prefix);
  if (job.scope.empty() || (job.info.replace && job.scope.front() != job.info.prefix)) {
    return request.reply(principal.denial(Right::kWrite, job.info.prefix));
  }
  const JobId fresh = job.info.job = environment_.make_id<JobId>();
  job.info.submitter = {author->name, author->host, author->pid};
  job.digest = digest_of(job.info, submission.spec);
  auto plan = [this, job = std::move(job), spec = std::move(submission.spec), author](Draft& draft) {
    return plan_submit(draft, job, spec, author);
  };
  pipeline_.submit(make_write(std::move(request), std::move(plan),
                              [this, &principal, fresh](JobId id) { return answer(principal, id, id == fresh); }));
}

/// Gives the job that has the label, which is `job` if the label was free.
Result<JobId> Jobs::plan_submit(Draft& draft, StoredJob job, std::string_view spec, const AuthorPtr& author) const {
  const std::string& label = job.info.label;
  for (const Record& record : draft.with_prefix(Kind::kJob, label_prefix(label))) {
    if (record.key() != label_prefix(label) + job_prefix(job_of(record))) continue;
    const std::optional<StoredJob> other = stored_job(record);
    if (other && other->info.state == JobState::kCancelled) continue;
    if (other && other->digest == job.digest) return other->info.job;
    return Error{Code::kCondition,
                 fmt::format("the label {} belongs to a different job, which is {}; choose another", base::quote(label),
                             other ? base::name_of(other->info.state) : "unreadable to this agent")};
  }
  const JobTable::Counts counts = table_.counts(job.info.type);
  if (counts.active >= kMaxActiveJobs || counts.kept >= kMaxKeptJobs) {
    return Error{Code::kLimit, fmt::format("the job type {} is limited to 1,000 running jobs, and 50,000 in three days",
                                           base::quote(job.info.type))};
  }
  job.spec = spec;
  draft.put(make_job_record(job, author), {});
  if (auto error = quota_.check(draft)) return *error;
  return job.info.job;
}

Result<const Job*> Jobs::find(const Principal& principal, Right right, const JobName& name) const {
  const Job* job = table_.find(name.id, name.label);
  if (job == nullptr) {
    return Error{Code::kNotFound,
                 "there is no job " + (name.id == JobId{} ? base::quote(name.label) : job_prefix(name.id))};
  }
  if (job->allows(principal, right)) return job;
  return Error{Code::kDenied, fmt::format("no rule gives uid {} {} access to all that the job may write",
                                          principal.peer().uid, base::name_of(right))};
}

Result<JobAnswer> Jobs::answer(const Principal& principal, JobId id, bool created) const {
  const Result<const Job*> job = find(principal, Right::kRead, {id});
  if (!job) return job.error();
  return JobAnswer{(*job)->describe(true), created, replica_.position()};
}

void Jobs::show(Request<JobAnswer> request, JobName name, std::optional<JobState> after, std::int64_t wait_ms) {
  read(pipeline_, std::move(request), [this, name = std::move(name), after, wait_ms](Request<JobAnswer>& asked) {
    const Result<const Job*> job = find(asked.principal(), Right::kRead, name);
    if (!job) return asked.reply(job.error());
    const JobId id = (*job)->id();
    if (!after || is_past(**job, *after) || !asked.client().connected())
      return asked.reply(answer(asked.principal(), id));

    std::list<Waiter>& waiters = waiters_[id];
    const auto waiter = waiters.insert(
        waiters.end(), {std::move(asked), *after,
                        poller_.declare({{Dependency::On::kRecord, Kind::kJob, std::string((*job)->record.key())}}),
                        std::make_unique<Timer>(timers_)});
    waiter->wait_timer->set(timers_.after_ms(wait_ms), [this, id, &waiters, waiter] {
      waiter->request.reply(answer(waiter->request.principal(), id));
      waiters.erase(waiter);
    });
  });
}

void Jobs::job_changed(JobId id) {
  const auto waiters = waiters_.find(id);
  if (waiters == waiters_.end()) return;
  const Job* job = table_.find(id);
  waiters->second.remove_if([&](const Waiter& waiter) {
    if (job != nullptr && !is_past(*job, waiter.after)) return false;
    waiter.request.reply(answer(waiter.request.principal(), id));
    return true;
  });
  if (waiters->second.empty()) waiters_.erase(waiters);
}

void Jobs::departed(const Client& client) {
  if (client.requests == 0) return;
  for (auto& [id, waiters] : waiters_) {
    waiters.remove_if([&](const Waiter& waiter) { return &waiter.request.client() == &client; });
  }
}

void Jobs::cancel(Request<JobAnswer> request, JobName name) {
  const Client& client = request.client();
  pipeline_.submit(make_write(
      std::move(request),
      [this, &client, name = std::move(name)](Draft& draft) { return plan_cancel(draft, client, name); },
      [this, &client](JobId id) { return answer(client.principal, id); }));
}

Result<JobId> Jobs::plan_cancel(Draft& draft, const Client& client, const JobName& name) const {
  const Result<const Job*> found = find(client.principal, Right::kWrite, name);
  if (!found || name.id == JobId{}) {
    // The table lacks a job that is submitted in this same batch, so then the cancellation waits for the next one.
    const std::vector<Record> jobs = draft.with_prefix(Kind::kJob, name.id == JobId{} ? label_prefix(name.label) : "");
    if (!std::ranges::all_of(jobs, &Record::committed)) draft.postpone();
  }
  if (!found) return found.error();
  const std::optional<StoredJob> job = read_job(draft, **found);
  if (job && job->info.committing) {
    return Error{Code::kCondition, "the job " + base::quote(job->info.label) +
                                       " is committing, and only its commit task can still cancel it"};
  }
  if (job && job->info.state <= JobState::kLoading) {
    const Author& author = *client.author;
    cancel_job(
        draft, **found, base::Cause::kUser,
        fmt::format("cancelled by {} (pid {} on {})", base::quote(author.name), author.pid, base::quote(author.host)));
  } else if (job && job->info.state != JobState::kCancelled) {
    return Error{Code::kCondition,
                 "the job " + base::quote(job->info.label) + " has committed, and cannot be cancelled"};
  }
  return (*found)->id();
}

void Jobs::list(Request<std::vector<JobSummary>> request) {
  request.count_scan(ScanCost::kRecords);
  read(pipeline_, std::move(request), [this](auto& asked) {
    std::vector<JobSummary> jobs;
    for (const auto& [id, job] : table_.all()) {
      if (job.allows(asked.principal(), Right::kRead)) jobs.push_back(job.describe(false));
    }
    std::ranges::stable_sort(jobs, {}, &JobSummary::submitted_ms);
    asked.reply(std::move(jobs));
  });
}

}  // namespace muster::core
