#include "agent/core/jobs/jobs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "agent/core/jobs/transitions.h"
#include "libclient/base/path.h"

namespace muster::core {
namespace {

constexpr std::size_t kMaxActiveJobs = 1000;
constexpr std::size_t kMaxKeptJobs = 50'000;
constexpr std::int64_t kMaxAttempts = 100;
constexpr std::int64_t kMaxJobTimeoutMs = std::int64_t{30} * 24 * 3600 * 1000;

std::optional<Error> check_name(std::string_view what, std::string_view name) {
  if (name.size() > base::kMaxNameBytes)
    return Error{Code::kLimit, fmt::format("a job's {} is limited to 255 bytes", what)};
  if (!name.empty() && base::is_printable(name)) return std::nullopt;
  return Error{Code::kInvalid, fmt::format("the job's {} {} is empty or not printable UTF-8", what, base::quote(name))};
}

std::optional<Error> check_submission(wire::SubmitJob& message) {
  if (auto error = check_name("label", message.label)) return error;
  if (auto error = check_name("type", message.type)) return error;
  if (auto error = base::normalize(message.prefix)) return error;
  if (message.spec.size() > base::kMaxValueBytes) return Error{Code::kLimit, "a job's spec is limited to 1 MiB"};
  if (std::isnan(message.max_filter_ratio) || message.max_filter_ratio < 0 || message.max_filter_ratio > 1) {
    return Error{Code::kInvalid, "the max filter ratio must be from 0 to 1"};
  }
  if (message.job_timeout_ms < 1 || message.job_timeout_ms > kMaxJobTimeoutMs) {
    return Error{Code::kLimit, "a job's timeout must be from 1 ms to 30 days"};
  }
  if (message.max_attempts < 1 || message.max_attempts > kMaxAttempts) {
    return Error{Code::kLimit, "a task may have from 1 to 100 attempts"};
  }
  if (message.replace && message.prefix == "/" && !message.all) {
    return Error{Code::kInvalid, "that would replace every key; give a prefix, or say so with 'all'"};
  }
  return std::nullopt;
}

}  // namespace

Jobs::Jobs(Context& context, Router& router, Pipeline& pipeline, JobTable& table)
    : context_(context), pipeline_(pipeline), table_(table) {
  router.on(*this, &Jobs::submit);
  router.on(*this, &Jobs::show);
  router.on(*this, &Jobs::cancel);
  router.on(*this, &Jobs::list);
  table.listen([this](JobId id) { changed(id); });
}

base::Result<StoredJob> Jobs::check(const Connection& connection, wire::SubmitJob& message) const {
  if (auto error = check_submission(message)) return *error;
  std::vector<std::string> scope = context_.access.subtrees(connection.peer, Right::kWrite, message.prefix);
  if (scope.empty() || (message.replace && scope.front() != message.prefix)) {
    return Access::denial(connection.peer, Right::kWrite, message.prefix);
  }
  const Author& author = *connection.author;
  return StoredJob{{.job = context_.make_id<JobId>(),
                    .label = message.label,
                    .type = message.type,
                    .prefix = message.prefix,
                    .replace = message.replace,
                    .max_filter_ratio = message.max_filter_ratio,
                    .job_timeout_ms = message.job_timeout_ms,
                    .max_attempts = message.max_attempts,
                    .submitter = {author.name, author.host, author.pid}},
                   digest_of(message),
                   std::move(scope)};
}

void Jobs::submit(Request request, wire::SubmitJob message) {
  base::Result<StoredJob> job = check(request.connection(), message);
  if (!job) return request.fail(job.error());
  const JobId fresh = job->info.job;
  const AuthorPtr author = request.connection().author;
  write(
      pipeline_, std::move(request), context_.deadline(message.timeout_ms),
      [this, job = std::move(*job), spec = std::move(message.spec), author](Draft& draft) {
        return plan_submit(draft, job, spec, author);
      },
      [this, fresh](Request& asked, JobId id) { reply(asked, id, id == fresh); });
}

base::Result<JobId> Jobs::plan_submit(Draft& draft, StoredJob job, std::string_view spec,
                                      const AuthorPtr& author) const {
  const std::string& label = job.info.label;
  for (const Record& record : draft.with_prefix(Kind::kJob, label_prefix(label))) {
    const StoredJob other = stored_job(record);
    if (other.info.label != label || other.info.state == JobState::kCancelled) continue;
    if (other.digest == job.digest) return other.info.job;
    return Error{Code::kCondition, fmt::format("the label {} belongs to a different job, which is {}; choose another",
                                               base::quote(label), base::name_of(other.info.state))};
  }
  const JobTable::Counts counts = table_.counts(job.info.type);
  if (counts.active >= kMaxActiveJobs || counts.kept >= kMaxKeptJobs) {
    return Error{Code::kLimit, fmt::format("the job type {} is limited to 1,000 running jobs, and 50,000 in three days",
                                           base::quote(job.info.type))};
  }
  job.spec = spec;
  draft.put(make_job_record(job, author), {});
  return job.info.job;
}

base::Result<const Job*> Jobs::find(const Peer& peer, Right right, JobId id, std::string_view label) const {
  const Job* job = table_.find(id, label);
  if (job == nullptr) {
    return Error{Code::kNotFound, "there is no job " + (id == JobId{} ? base::quote(label) : job_prefix(id))};
  }
  if (job->allows(context_.access, peer, right)) return job;
  return Error{Code::kDenied, fmt::format("no rule gives uid {} {} access to all that the job may write", peer.uid,
                                          base::name_of(right))};
}

void Jobs::reply(Request& request, JobId id, bool created) const {
  const auto job = find(request.peer(), Right::kRead, id, {});
  if (!job) return request.fail(job.error());
  request.reply(wire::JobReply{(*job)->describe(true), created, context_.replica.position()});
}

void Jobs::show(Request request, wire::ShowJob message) {
  const Instant deadline = context_.deadline(message.timeout_ms);
  read(pipeline_, std::move(request), false, deadline, [this, message = std::move(message)](Request& asked) {
    const auto job = find(asked.peer(), Right::kRead, message.job, message.label);
    if (!job) return asked.fail(job.error());
    const JobId id = (*job)->id();
    if (!message.after || (*job)->state() > *message.after || (*job)->ended() || asked.connection().left) {
      return reply(asked, id);
    }
    std::list<Waiter>& waiters = waiters_[id];
    const auto waiter = waiters.emplace(waiters.end(), std::move(asked), *message.after, context_);
    waiter->patience.set(context_.after_ms(message.wait_ms), [this, id, &waiters, waiter] {
      reply(waiter->request, id);
      waiters.erase(waiter);
    });
  });
}

void Jobs::changed(JobId id) {
  const auto waiters = waiters_.find(id);
  if (waiters == waiters_.end()) return;
  const Job* job = table_.find(id);
  waiters->second.remove_if([&](Waiter& waiter) {
    if (job != nullptr && job->state() <= waiter.after && !job->ended()) return false;
    reply(waiter.request, id);
    return true;
  });
  if (waiters->second.empty()) waiters_.erase(waiters);
}

void Jobs::leaving(Connection& connection) {
  if (connection.requests == 0) return;
  for (auto& [id, waiters] : waiters_) {
    waiters.remove_if([&](const Waiter& waiter) { return &waiter.request.connection() == &connection; });
  }
}

void Jobs::cancel(Request request, wire::CancelJob message) {
  const Instant deadline = context_.deadline(message.timeout_ms);
  const auto plan = [this, message = std::move(message), peer = request.peer(),
                     author = request.connection().author](Draft& draft) -> base::Result<JobId> {
    // The table lacks a job that is submitted in this same batch.
    const std::string prefix = message.job == JobId{} ? label_prefix(message.label) : "";
    const auto found = find(peer, Right::kWrite, message.job, message.label);
    if (!found || message.job == JobId{}) {
      const auto pending = [](const Record& record) { return record.revision() == 0; };
      if (std::ranges::any_of(draft.with_prefix(Kind::kJob, prefix), pending)) draft.postpone();
    }
    if (!found) return found.error();
    const std::optional<StoredJob> job = read_job(draft, **found);
    if (job && job->info.state <= JobState::kLoading) {
      cancel_job(draft, **found, base::Cause::kUser,
                 fmt::format("cancelled by {} (pid {} on {})", base::quote(author->name), author->pid,
                             base::quote(author->host)));
    } else if (job && job->info.state != JobState::kCancelled) {
      return Error{Code::kCondition,
                   "the job " + base::quote(job->info.label) + " has committed, and cannot be cancelled"};
    }
    return (*found)->id();
  };
  write(pipeline_, std::move(request), deadline, plan, [this](Request& asked, JobId id) { reply(asked, id); });
}

void Jobs::list(Request request, wire::ListJobs message) {
  request.count_as(ScanLoad::kRecords);
  read(pipeline_, std::move(request), false, context_.deadline(message.timeout_ms), [this](Request& asked) {
    asked.reply_with([this, peer = asked.peer()] {
      wire::JobsReply reply;
      for (const auto& [id, job] : table_.all()) {
        if (job.allows(context_.access, peer, Right::kRead)) reply.jobs.push_back(job.describe(false));
      }
      std::ranges::stable_sort(reply.jobs, {}, &wire::JobInfo::submitted_ms);
      return reply;
    });
  });
}

}  // namespace muster::core
