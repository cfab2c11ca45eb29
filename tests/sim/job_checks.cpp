#include "tests/sim/job_checks.h"

#include <cmath>

#include "libclient/base/path.h"
#include "tests/sim/transcript.h"

namespace muster::sim {
namespace {

using base::JobState;
using core::Kind;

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
  return record.kind() == Kind::kData && base::within(record.key(), kJobRoot);
}

/// A task as the records have it.
struct TaskState {
  std::string_view text;
  core::TaskState stored;
  core::Record note;
  bool running = false;

  bool exhausted(const core::JobSummary& job) const {
    return !stored.done && !running && stored.attempts - stored.released_attempts >= job.max_attempts;
  }
};

/// Empty once the job has ended. It goes by attempts, where the agent goes by revisions.
std::vector<TaskState> tasks_at(const Moment& moment, base::JobId job) {
  std::vector<TaskState> tasks;
  for (const core::Record& record : records_of(moment, Kind::kJob)) {
    const core::StoredJob stored = core::stored_job(record).value();
    if (stored.info.job != job || stored.info.state >= JobState::kFinished) continue;
    tasks.push_back({stored.spec});
    if (stored.info.state == JobState::kPending) continue;
    for (const core::Record& part : records_of(moment, Kind::kPart, core::task_prefix(job, 0))) {
      const auto rows = core::stored_rows(part).value();
      for (const core::StoredRow& row : rows) tasks.push_back({row.value});
    }
  }
  const auto rank = [](const core::TaskState& task) { return std::pair(task.attempts, !task.claimed()); };
  for (const core::Record& note : records_of(moment, Kind::kTaskState, core::job_prefix(job))) {
    const auto states = core::task_states(note).value();
    for (const core::TaskState& stored : states) {
      if (tasks.empty() || rank(stored) <= rank(tasks.at(stored.index).stored)) continue;
      const core::Record worker = moment.find(Kind::kWorker, core::worker_key(job, stored.session));
      tasks[stored.index] = {tasks[stored.index].text, stored, note, worker && worker.revision() < note.revision()};
    }
  }
  return tasks;
}

std::string name_of(const base::Attempt& of) { return core::task_prefix(of.job, of.task); }

/// Finds the attempt at a task whose claim, or whose successful end, is in a note.
auto find_attempt(auto& attempts, std::size_t task, const core::Record& note,
                  core::Record JobChecks::Attempt::* which) {
  const auto found = std::ranges::find_if(attempts, [&](const JobChecks::Attempt& attempt) {
    return note && attempt.*which == note && std::cmp_equal(attempt.of.task, task);
  });
  return found == attempts.end() ? nullptr : &*found;
}

}  // namespace

std::optional<core::JobSummary> job_at(const Moment& moment, base::JobId job) {
  for (const core::Record& record : records_of(moment, Kind::kJob)) {
    if (record.key().ends_with(core::job_prefix(job))) return core::stored_job(record)->info;
  }
  return std::nullopt;
}

JobChecks::Attempt& JobChecks::claimed(const wire::ClaimReply& reply) {
  const std::vector<TaskState> tasks = tasks_at(world_.ledger.at(reply.at), reply.of.job);
  const TaskState task = reply.of.task < std::ssize(tasks) ? tasks[reply.of.task] : TaskState{};
  if (!task.running || find_attempt(attempts_, reply.of.task, task.note, &Attempt::claim) != nullptr) {
    throw Violation("J3 claims", "the task {} was handed out with no claim of its own", name_of(reply.of));
  }
  if (task.stored.attempts != reply.of.attempt || task.text != reply.text) {
    throw Violation("J3 claims", "the task {} is not as its worker was told", name_of(reply.of));
  }
  if (reply.of.attempt > 1) world_.scheduler.count("retried tasks");
  return attempts_.emplace_back(Attempt{reply.of, task.note});
}

void JobChecks::finished(const Attempt& attempt) const {
  if (!attempt.done && world_.ledger.rewinds() == 0) {
    throw Violation("J3 truth", "the worker of {} was told that it had finished", name_of(attempt.of));
  }
}

bool JobChecks::stands(const Attempt& attempt) const {
  const std::vector<TaskState> tasks = tasks_at(world_.ledger.head(), attempt.of.job);
  return attempt.of.task < std::ssize(tasks) && tasks.at(attempt.of.task).running &&
         tasks[attempt.of.task].note == attempt.claim;
}

void JobChecks::committed(const Moment& before, const Moment& after) {
  bool commits = false;
  const core::Event* loaded = nullptr;
  for (const Moment* moment : between(before, after)) {
    const core::Event& event = moment->event;
    const core::Record& record = event.record;
    if (event.action == core::Action::kDelete) {
      if (is_loaded_key(record) && record.owner() == core::SessionId{}) loaded = &event;
      if (record.kind() == Kind::kTaskState) check_outdated(record, before, after);
      const core::Record job = record.kind() == Kind::kJob ? before.find(Kind::kJob, record.key()) : core::Record{};
      if (job && (core::stored_job(job)->info.state < JobState::kFinished || !world_.scenario.has(Fault::kClockJump))) {
        throw Violation("J2 kept", "the job {} was forgotten", record.key());
      }
      continue;
    }
    if (is_loaded_key(record) && record.value() != kPlainValue) loaded = &event;
    if (record.kind() == Kind::kTaskState) check_note(record, before, after);
    if (record.kind() != Kind::kJob) continue;

    const core::JobSummary job = core::stored_job(record)->info;
    const std::optional<core::JobSummary> earlier = job_at(*moment->previous, job.job);
    earlier ? check_move(job, earlier->state, before, after) : check_submission(job, before, after);
    commits = commits || job.state == JobState::kCommitted;
  }
  if (loaded != nullptr && !commits) throw Violation("J4 all or nothing", "{} is in no commit", render(*loaded));
}

void JobChecks::check_note(const core::Record& note, const Moment& before, const Moment& after) {
  const base::JobId job = core::job_of(note);
  std::vector<TaskState> tasks = tasks_at(before, job);
  const std::vector<core::TaskState> entries = core::task_states(note).value();
  if (entries.size() > 1) world_.scheduler.count("notes of several tasks");
  for (const core::TaskState& entry : entries) {
    const std::string name = name_of({job, entry.index});
    if (entry.index >= std::ssize(tasks)) throw Violation("J3 claims", "there is no task {}", name);
    const TaskState was = std::exchange(tasks[entry.index], {.stored = entry, .running = entry.claimed()});
    if (was.stored.done) throw Violation("J1", "the finished task {} is redone", name);
    const bool follows = entry.claimed() ? !was.running && !was.exhausted(*job_at(before, job)) : was.running;
    if (!follows || entry.attempts != was.stored.attempts + (entry.claimed() ? 1 : 0)) {
      throw Violation("J3 claims", "the task {} was not there to be {}", name, entry.claimed() ? "claimed" : "ended");
    }
    if (!entry.done) continue;

    Attempt* winner = find_attempt(attempts_, entry.index, was.note, &Attempt::claim);
    if (winner == nullptr || !winner->report) {
      throw Violation("J3 late reports", "the task {} was finished, but not by its worker", name);
    }
    winner->done = note;
    if (entry.index > 0) continue;
    const std::vector<TaskState> planned = tasks_at(after, job);
    if (std::ssize(planned) != job_at(after, job)->tasks + 1 ||
        !std::ranges::equal(std::span(planned).subspan(1), winner->staged.tasks, {}, &TaskState::text,
                            &wire::TaskText::text)) {
      throw Violation("J3 plan", "the tasks of {} are not what its planner staged", name);
    }
  }
}

void JobChecks::check_outdated(const core::Record& note, const Moment& before, const Moment& after) const {
  const std::vector<TaskState> tasks = tasks_at(after, core::job_of(note));
  if (tasks.empty()) return;
  world_.scheduler.count("outdated notes dropped");
  if (!std::ranges::equal(tasks, tasks_at(before, core::job_of(note)), {}, &TaskState::note, &TaskState::note)) {
    throw Violation("J1", "the note {} was dropped, though a task's state is in it", note.key());
  }
}

void JobChecks::check_submission(const core::JobSummary& job, const Moment& before, const Moment& after) {
  for (const core::Record& record : records_of(before, Kind::kJob)) {
    const core::JobSummary other = core::stored_job(record)->info;
    if (other.label != job.label) continue;
    if (other.state != JobState::kCancelled) throw Violation("J2 labels", "two jobs are named '{}'", job.label);
    world_.scheduler.count("reused labels");
  }
  if (job.state != JobState::kPending) throw Violation("J1 moves", "'{}' starts wrongly", job.label);
  specs_[job.job] = tasks_at(after, job.job).at(0).text;
}

void JobChecks::check_move(const core::JobSummary& job, JobState from, const Moment& before, const Moment& after) {
  if (!is_legal_move(from, job.state)) {
    throw Violation("J1 moves", "'{}' went from {} to {}", job.label, base::name_of(from), base::name_of(job.state));
  }
  if (job.state == JobState::kCommitted) check_commit(job, before, after);
  if (job.state < JobState::kFinished) return;

  for (const Kind kind : {Kind::kTaskState, Kind::kWorker, Kind::kPart}) {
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

std::optional<JobChecks::Outcome> JobChecks::outcome_of(const core::JobSummary& job, const Moment& moment) const {
  Outcome outcome;
  if (job.replace) {
    for (const core::Record& record : moment.subtree(job.prefix)) {
      if (record.owner() == core::SessionId{}) outcome.changes[std::string(record.key())];
    }
  }
  const std::vector<TaskState> tasks = tasks_at(moment, job.job);
  for (std::size_t index = 0; index < tasks.size(); ++index) {
    const Attempt* winner = find_attempt(attempts_, index, tasks[index].note, &Attempt::done);
    if (winner == nullptr) return std::nullopt;
    outcome.good += winner->report->good;
    outcome.bad += winner->report->bad;
    for (const base::Row& row : winner->staged.rows) {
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

void JobChecks::check_commit(const core::JobSummary& job, const Moment& before, const Moment& after) const {
  const std::optional<Outcome> outcome = outcome_of(job, before);
  if (!outcome) throw Violation("J1 moves", "'{}' committed with a task still to do", job.label);
  if (outcome->poor || job.good != outcome->good || job.bad != outcome->bad) {
    throw Violation("J5", "'{}' committed with {} good rows and {} bad", job.label, outcome->good, outcome->bad);
  }
  decltype(Outcome::changes) changes;
  std::int64_t count = 0;
  for (const Moment* moment : between(before, after)) {
    const auto& [record, batch, action, last, deleted] = moment->event;
    if (record.kind() != Kind::kData) continue;
    std::optional<std::string>& value = changes[std::string(record.key())];
    if (action != core::Action::kDelete) value = record.value();
    ++count;
  }
  if (changes != outcome->changes || count != std::ssize(changes) || count != job.written + job.deleted) {
    throw Violation("J6", "'{}' did not commit just what its winning attempts staged", job.label);
  }
}

bool JobChecks::has_cause(const core::JobSummary& job, const Moment& before) const {
  if (job.cause == base::Cause::kUser) return std::ranges::count(cancelled_labels_, job.label) > 0;
  if (job.cause == base::Cause::kTimeout) {
    // Records are stamped in whole milliseconds, by the database's clock.
    const std::int64_t age_ms = world_.database.store().now_ms - job.submitted_ms + 2;
    return age_ms >= job.job_timeout_ms || world_.scenario.has(Fault::kClockJump);
  }
  const std::optional<Outcome> outcome = outcome_of(job, before);
  if (job.cause == base::Cause::kQuality) return outcome && outcome->poor;
  if (outcome) return job.cause == base::Cause::kLoading && outcome->breaks_ownership;

  return std::ranges::any_of(tasks_at(before, job.job), [&](const TaskState& task) {
    const Attempt* attempt = find_attempt(attempts_, task.stored.index, task.note, &Attempt::claim);
    const bool gave_up = task.running && attempt != nullptr && attempt->failed_fatally;
    return (task.stored.index == 0) == (job.cause == base::Cause::kPlanning) && (task.exhausted(job) || gave_up);
  });
}

void JobChecks::expect_visible(core::Revision commit) {
  for (ClientProcess* client : world_.active_clients()) {
    const auto check = [this, client, commit](const base::Result<wire::GetReply>& reply) {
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
    const JobState state = core::stored_job(record)->info.state;
    if (state == JobState::kCommitted || (state < JobState::kCommitted && has_workers)) {
      return fmt::format("the job {} is still {}", record.key(), base::name_of(state));
    }
  }
  return {};
}

}  // namespace muster::sim
