#include "tests/sim/job_checks.h"

#include <cmath>

#include "libclient/wire/path.h"
#include "tests/sim/transcript.h"

namespace muster::sim {
namespace {

using core::Kind;
using wire::JobState;

std::vector<core::Record> records_of(const Moment& moment, Kind kind, std::string_view prefix = {}) {
  std::vector<core::Record> found;
  for (const core::Record& record : moment.records) {
    if (record.kind() == kind && record.key().starts_with(prefix)) found.push_back(record);
  }
  return found;
}

bool is_legal_move(JobState from, JobState to) {
  if (to == JobState::kCancelled) return from <= JobState::kLoading;
  return static_cast<int>(to) == static_cast<int>(from) + 1;
}

bool is_loaded_key(const core::Record& record) {
  return record.kind() == Kind::kData && wire::within(record.key(), kJobRoot);
}

bool is_exhausted(const core::Record& task, const wire::JobInfo& job, const Moment& moment) {
  const core::StoredTask stored = core::stored_task(task);
  return !stored.done && stored.attempts - stored.forgiven >= job.max_attempts &&
         records_of(moment, Kind::kClaim, task.key()).empty();
}

}  // namespace

std::optional<wire::JobInfo> job_at(const Moment& moment, wire::JobId job) {
  for (const core::Record& record : records_of(moment, Kind::kJob)) {
    if (record.key().ends_with(core::job_prefix(job))) return core::stored_job(record).info;
  }
  return std::nullopt;
}

JobChecks::Attempt& JobChecks::claimed(const wire::ClaimReply& reply) {
  const Moment& moment = world_.ledger.at(reply.at);
  const std::string key = core::task_key(reply.of.job, reply.of.task);
  const std::vector<core::Record> claims = records_of(moment, Kind::kClaim, key);
  if (claims.empty() || std::ranges::count(attempts_, claims.front(), &Attempt::claim) > 0) {
    throw Violation("J3 claims", "the task {} was handed out with no claim of its own", key);
  }
  const core::StoredTask task = core::stored_task(moment.find(Kind::kTask, key));
  if (task.attempts != reply.of.attempt || task.text != reply.text) {
    throw Violation("J3 claims", "the task {} is not as its worker was told", key);
  }
  if (reply.of.attempt > 1) world_.scheduler.count("retried tasks");
  return attempts_.emplace_back(Attempt{reply.of, claims.front()});
}

void JobChecks::finished(const Attempt& attempt) const {
  if (!attempt.done && world_.ledger.rewinds() == 0) {
    throw Violation("J3 truth", "the worker of {} was told that it had finished", attempt.claim.key());
  }
}

void JobChecks::committed(const Moment& before, const Moment& after) {
  bool commits = false;
  const core::Event* loaded = nullptr;
  for (const Moment* moment : between(before, after)) {
    const core::Event& event = moment->event;
    const core::Record& record = event.record;
    if (event.action == core::Action::kDelete) {
      if (is_loaded_key(record) && record.owner() == core::SessionId{}) loaded = &event;
      const core::Record job = record.kind() == Kind::kJob ? before.find(Kind::kJob, record.key()) : core::Record{};
      if (job && (core::stored_job(job).info.state < JobState::kFinished || !world_.scenario.has(Fault::kClockJump))) {
        throw Violation("J2 kept", "the job {} was forgotten", record.key());
      }
      continue;
    }
    if (is_loaded_key(record) && record.value() != kPlainValue) loaded = &event;
    if (record.kind() == Kind::kClaim) check_claim(record, before, after);
    if (record.kind() == Kind::kTask) check_task(record, before, after);
    if (record.kind() != Kind::kJob) continue;

    const wire::JobInfo job = core::stored_job(record).info;
    const std::optional<wire::JobInfo> earlier = job_at(*moment->previous, job.job);
    earlier ? check_move(job, earlier->state, before, after) : check_submission(job, before, after);
    commits = commits || job.state == JobState::kCommitted;
  }
  if (loaded != nullptr && !commits) throw Violation("J4 all or nothing", "{} is in no commit", render(*loaded));
}

void JobChecks::check_claim(const core::Record& claim, const Moment& before, const Moment& after) const {
  const std::string key = core::task_key(core::job_of(claim), core::task_of(claim));
  const core::Record task = before.find(Kind::kTask, key);
  if (!task || records_of(after, Kind::kClaim, key).size() != 1 ||
      is_exhausted(task, *job_at(before, core::job_of(claim)), before) ||
      core::stored_task(after.find(Kind::kTask, key)).attempts != core::stored_task(task).attempts + 1) {
    throw Violation("J3 claims", "the task {} was not there to be claimed", key);
  }
}

void JobChecks::check_task(const core::Record& task, const Moment& before, const Moment& after) {
  const core::Record earlier = before.find(Kind::kTask, task.key());
  if (earlier && core::stored_task(earlier).done) throw Violation("J1", "the finished task {} is redone", task.key());
  if (!core::stored_task(task).done) return;

  const std::vector<core::Record> claims = records_of(before, Kind::kClaim, task.key());
  const auto winner = claims.empty() ? attempts_.end() : std::ranges::find(attempts_, claims.front(), &Attempt::claim);
  if (winner == attempts_.end() || !winner->report) {
    throw Violation("J3 late reports", "the task {} was finished, but not by its worker", task.key());
  }
  winner->done = task;
  if (winner->of.task > 0) return;
  const std::vector<core::Record> tasks = records_of(after, Kind::kTask, core::job_prefix(winner->of.job));
  const auto text_of = [](const core::Record& record) { return core::stored_task(record).text; };
  if (!std::ranges::equal(std::span(tasks).subspan(1), winner->staged.tasks, {}, text_of, &wire::TaskText::text)) {
    throw Violation("J3 plan", "the tasks of {} are not what its planner staged", task.key());
  }
}

void JobChecks::check_submission(const wire::JobInfo& job, const Moment& before, const Moment& after) {
  for (const core::Record& record : records_of(before, Kind::kJob)) {
    const wire::JobInfo other = core::stored_job(record).info;
    if (other.label != job.label) continue;
    if (other.state != JobState::kCancelled) throw Violation("J2 labels", "two jobs are named '{}'", job.label);
    world_.scheduler.count("reused labels");
  }
  const core::Record pending = after.find(Kind::kTask, core::task_key(job.job, 0));
  if (job.state != JobState::kPending || !pending) throw Violation("J1 moves", "'{}' starts wrongly", job.label);
  origins_[job.job] = {std::string(core::stored_task(pending).text), world_.scheduler.now()};
}

void JobChecks::check_move(const wire::JobInfo& job, JobState from, const Moment& before, const Moment& after) {
  if (!is_legal_move(from, job.state)) {
    throw Violation("J1 moves", "'{}' went from {} to {}", job.label, wire::name_of(from), wire::name_of(job.state));
  }
  if (job.state == JobState::kCommitted) check_commit(job, before, after);
  if (job.state < JobState::kFinished) return;

  for (const Kind kind : {Kind::kTask, Kind::kClaim, Kind::kPart}) {
    if (!records_of(after, kind, core::job_prefix(job.job)).empty()) {
      throw Violation("J4 nothing left", "'{}' has ended, and still has records", job.label);
    }
  }
  world_.scheduler.count(job.state == JobState::kFinished ? "finished jobs" : "cancelled jobs");
  if (job.state == JobState::kFinished) return expect_visible(job.commit_revision);
  if (!job.cause || !has_cause(job, before)) {
    throw Violation("J3 to J5 causes", "'{}' was cancelled for no reason: {}", job.label, job.error);
  }
}

std::optional<JobChecks::Outcome> JobChecks::outcome_of(const wire::JobInfo& job, const Moment& moment) const {
  Outcome outcome;
  if (job.replace) {
    for (const core::Record& record : moment.subtree(job.prefix)) {
      if (record.owner() == core::SessionId{}) outcome.changes[std::string(record.key())];
    }
  }
  for (const core::Record& task : records_of(moment, Kind::kTask, core::job_prefix(job.job))) {
    const auto winner = std::ranges::find(attempts_, task, &Attempt::done);
    if (winner == attempts_.end()) return std::nullopt;
    outcome.good += winner->report->good;
    outcome.bad += winner->report->bad;
    for (const wire::Row& row : winner->staged.rows) {
      outcome.changes[job.prefix + '/' + row.key] = row.erase ? std::nullopt : std::optional(row.value);
    }
  }
  // In whole numbers, since the workload's ratios are all in hundredths.
  outcome.poor = 100 * outcome.bad > (outcome.good + outcome.bad) * std::llround(100 * job.max_filter_ratio);
  std::erase_if(outcome.changes, [&](const auto& change) {
    const core::Record record = moment.find(Kind::kData, change.first);
    if (change.second && record && record.owner() != core::SessionId{}) outcome.breaks_ownership = true;
    return !change.second && !record;
  });
  return outcome;
}

void JobChecks::check_commit(const wire::JobInfo& job, const Moment& before, const Moment& after) const {
  const std::optional<Outcome> outcome = outcome_of(job, before);
  if (!outcome) throw Violation("J1 moves", "'{}' committed with a task still to do", job.label);
  if (outcome->poor || job.good != outcome->good || job.bad != outcome->bad) {
    throw Violation("J5", "'{}' committed with {} good rows and {} bad", job.label, outcome->good, outcome->bad);
  }
  decltype(Outcome::changes) changes;
  std::int64_t count = 0;
  for (const Moment* moment : between(before, after)) {
    const auto& [record, batch, action, last] = moment->event;
    if (record.kind() != Kind::kData) continue;
    std::optional<std::string>& value = changes[std::string(record.key())];
    if (action != core::Action::kDelete) value = record.value();
    ++count;
  }
  if (changes != outcome->changes || count != std::ssize(changes) || count != job.written + job.deleted) {
    throw Violation("J6", "'{}' did not commit just what its winning attempts staged", job.label);
  }
}

bool JobChecks::has_cause(const wire::JobInfo& job, const Moment& before) const {
  if (job.cause == wire::Cause::kUser) return std::ranges::count(cancelled_labels_, job.label) > 0;
  if (job.cause == wire::Cause::kTimeout) {
    // Records are stamped in whole milliseconds, by the database's clock.
    const std::int64_t age_ms = core::to_ms(world_.scheduler.now() - origins_.at(job.job).submitted) + 2;
    return age_ms >= job.job_timeout_ms || world_.scenario.has(Fault::kClockJump);
  }
  const std::optional<Outcome> outcome = outcome_of(job, before);
  if (job.cause == wire::Cause::kQuality) return outcome && outcome->poor;
  if (outcome) return job.cause == wire::Cause::kLoading && outcome->breaks_ownership;

  return std::ranges::any_of(records_of(before, Kind::kTask, core::job_prefix(job.job)), [&](const core::Record& task) {
    const auto gave_up = [&](const Attempt& attempt) {
      return attempt.failed_fatally && attempt.claim.key().starts_with(task.key()) &&
             before.find(Kind::kClaim, attempt.claim.key()) == attempt.claim;
    };
    return (core::task_of(task) == 0) == (job.cause == wire::Cause::kPlanning) &&
           (is_exhausted(task, job, before) || std::ranges::any_of(attempts_, gave_up));
  });
}

void JobChecks::expect_visible(core::Revision commit) {
  for (ClientProcess* client : world_.active_clients()) {
    const auto check = [this, client, commit](const wire::Result<wire::GetReply>& reply) {
      if (!reply || !client->in_touch() || world_.ledger.rewinds() > 0 || reply->at.revision >= commit) return;
      throw Violation("J7", "{} is connected, and read revision {} after the commit at {} was published", client->name,
                      reply->at.revision, commit);
    };
    client->later({}, [client, check] {
      client->session().submit(wire::Get{std::string(kJobRoot), /*cached=*/true}, client->session().now() + 5s, check);
    });
  }
}

std::string JobChecks::outstanding() const {
  const bool has_workers = !world_.active_clients().empty();
  for (const core::Record& record : records_of(world_.ledger.head(), Kind::kJob)) {
    const JobState state = core::stored_job(record).info.state;
    if (state == JobState::kCommitted || (state < JobState::kCommitted && has_workers)) {
      return fmt::format("the job {} is still {}", record.key(), wire::name_of(state));
    }
  }
  return {};
}

}  // namespace muster::sim
