#include "tests/sim/job_checks.h"

#include <cmath>
#include <ranges>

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
    return stored.index >= 0 && !stored.done && !running &&
           stored.attempts - stored.released_attempts >= job.max_attempts;
  }
};

using Tasks = std::map<std::int64_t, TaskState>;

/// Empty once the job and its abort task have ended. It goes by attempts, where the agent goes by revisions.
Tasks tasks_at(const Moment& moment, base::JobId job) {
  Tasks tasks;
  const auto add = [&](std::int64_t index, std::string_view text) { tasks[index] = {text, {.index = index}}; };
  for (const core::Record& record : records_of(moment, Kind::kJob)) {
    const core::StoredJob stored = core::stored_job(record).value();
    if (stored.info.job != job) continue;
    if (stored.info.aborting) add(base::kAbortTask, stored.spec);
    if (stored.info.state >= JobState::kFinished) continue;
    add(0, stored.spec);
    if (stored.info.state == JobState::kPending) continue;
    for (const core::Record& part : records_of(moment, Kind::kPart, core::task_prefix(job, 0))) {
      const auto rows = core::stored_rows(part).value();
      for (const core::StoredRow& row : rows) add(std::ssize(tasks), row.value);
    }
    if (stored.info.committing || (stored.info.has_commit_task && stored.info.state == JobState::kCommitted)) {
      add(base::kCommitTask, stored.spec);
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
auto find_attempt(auto& attempts, std::int64_t task, const core::Record& note,
                  core::Record JobChecks::Attempt::* which) {
  const auto found = std::ranges::find_if(attempts, [&](const JobChecks::Attempt& attempt) {
    return note && attempt.*which == note && attempt.of.task == task;
  });
  return found == attempts.end() ? nullptr : &*found;
}

void check_nothing_left(const core::JobSummary& job, const Moment& moment) {
  for (const Kind kind : {Kind::kTaskState, Kind::kWorker, Kind::kPart}) {
    if (!records_of(moment, kind, core::job_prefix(job.job)).empty()) {
      throw Violation("J4 nothing left", "'{}' has ended, and still has records", job.label);
    }
  }
}

}  // namespace

std::optional<core::JobSummary> job_at(const Moment& moment, base::JobId job) {
  for (const core::Record& record : records_of(moment, Kind::kJob)) {
    if (record.key().ends_with(core::job_prefix(job))) return core::stored_job(record)->info;
  }
  return std::nullopt;
}

JobChecks::Attempt& JobChecks::claimed(const wire::Claim& request, const wire::ClaimReply& reply) {
  const TaskState task = tasks_at(world_.ledger.at(reply.at), reply.of.job)[reply.of.task];
  if (!task.running || find_attempt(attempts_, reply.of.task, task.note, &Attempt::claim) != nullptr) {
    throw Violation("J3 claims", "the task {} was handed out with no claim of its own", name_of(reply.of));
  }
  if (task.stored.attempts != reply.of.attempt || task.text != reply.text) {
    throw Violation("J3 claims", "the task {} is not as its worker was told", name_of(reply.of));
  }
  check_closing_claim(request, reply);
  if (reply.of.attempt > 1) world_.scheduler.count("retried tasks");
  return attempts_.emplace_back(Attempt{reply.of, task.note});
}

/// Checks all that a claim has to do with commit tasks and abort tasks.
void JobChecks::check_closing_claim(const wire::Claim& request, const wire::ClaimReply& reply) const {
  const Moment& moment = world_.ledger.at(reply.at);
  const core::JobSummary job = job_at(moment, reply.of.job).value();
  const std::int64_t task = reply.of.task;
  if ((task == base::kCommitTask && !request.commit) || (task == base::kAbortTask && !request.abort)) {
    throw Violation("J8 workers", "the task {} went to a worker that does not run such tasks", name_of(reply.of));
  }
  if (task >= 0 && ((request.commit && !job.has_commit_task) || (request.abort && !job.has_abort_task))) {
    throw Violation("J8 workers", "'{}' lacks a task that its worker asked for", job.label);
  }
  if (task < 0 && reply.text != spec_of(job.job)) throw Violation("J8 spec", "{} lacks the spec", name_of(reply.of));
  if (task == base::kAbortTask) world_.scheduler.count("abort tasks");
  if (task != base::kCommitTask) return;
  if (reply.of.attempt > 1) world_.scheduler.count("commit tasks run again");
  const std::optional<Outcome> outcome = outcome_of(job, moment);
  if (!outcome || reply.winners != outcome->winners) {
    throw Violation("J8 winners", "the commit task of '{}' was not told which attempts won", job.label);
  }
}

void JobChecks::finished(const Attempt& attempt) const {
  if (!attempt.done && attempt.of.task != base::kAbortTask && world_.ledger.rewinds() == 0) {
    throw Violation("J3 truth", "the worker of {} was told that it had finished", name_of(attempt.of));
  }
}

bool JobChecks::stands(const Attempt& attempt) const {
  return running_attempt(world_.ledger.head(), attempt.of.job, attempt.of.task) == &attempt;
}

const JobChecks::Attempt* JobChecks::running_attempt(const Moment& moment, base::JobId job, std::int64_t task) const {
  const TaskState state = tasks_at(moment, job)[task];
  return state.running ? find_attempt(attempts_, task, state.note, &Attempt::claim) : nullptr;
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
    if (!earlier) {
      check_submission(job, before, after);
    } else if (earlier->state == job.state) {
      check_stay(job, *earlier, before, after);
    } else {
      check_move(job, *earlier, before, after);
    }
    commits = commits || job.state == JobState::kCommitted;
  }
  if (loaded != nullptr && !commits) throw Violation("J4 all or nothing", "{} is in no commit", render(*loaded));
}

void JobChecks::check_note(const core::Record& note, const Moment& before, const Moment& after) {
  const base::JobId job = core::job_of(note);
  Tasks tasks = tasks_at(before, job);
  const std::vector<core::TaskState> entries = core::task_states(note).value();
  if (entries.size() > 1) world_.scheduler.count("notes of several tasks");
  for (const core::TaskState& entry : entries) {
    const std::string name = name_of({job, entry.index});
    if (!tasks.contains(entry.index)) throw Violation("J3 claims", "there is no task {}", name);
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
    if (entry.index != 0) continue;
    const Tasks planned = tasks_at(after, job);
    if (std::ssize(planned) != job_at(after, job)->tasks + 1 ||
        !std::ranges::equal(planned | std::views::values | std::views::drop(1), winner->staged.tasks, {},
                            &TaskState::text, &wire::TaskText::text)) {
      throw Violation("J3 plan", "the tasks of {} are not what its planner staged", name);
    }
  }
}

void JobChecks::check_outdated(const core::Record& note, const Moment& before, const Moment& after) const {
  const Tasks tasks = tasks_at(after, core::job_of(note));
  if (tasks.empty() || job_at(before, core::job_of(note))->state != job_at(after, core::job_of(note))->state) return;
  world_.scheduler.count("outdated notes dropped");
  const auto note_of = [](const Tasks::value_type& task) { return task.second.note; };
  if (!std::ranges::equal(tasks, tasks_at(before, core::job_of(note)), {}, note_of, note_of)) {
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

void JobChecks::check_stay(const core::JobSummary& job, const core::JobSummary& was, const Moment& before,
                           const Moment& after) const {
  if (was.aborting) {
    const Attempt* attempt = running_attempt(before, job.job, base::kAbortTask);
    if (job.aborting || attempt == nullptr || !(attempt->report || attempt->failed)) {
      throw Violation("J9 abort task", "that of '{}' was ended, but not by its worker", job.label);
    }
    return check_nothing_left(job, after);
  }
  if (job.state > JobState::kLoading || was.committing > job.committing || was.has_commit_task > job.has_commit_task ||
      was.has_abort_task > job.has_abort_task) {
    throw Violation("J1 moves", "'{}' went back, or was changed after its verdict", job.label);
  }
  if (was.committing == job.committing) return;
  const std::optional<Outcome> outcome = outcome_of(job, before);
  if (!outcome || outcome->poor || outcome->ephemeral_keys > 0) {
    throw Violation("J8 checks first", "'{}' began to commit though it could be refused", job.label);
  }
}

void JobChecks::check_move(const core::JobSummary& job, const core::JobSummary& was, const Moment& before,
                           const Moment& after) {
  const JobState from = was.state;
  if (!is_legal_move(from, job.state)) {
    throw Violation("J1 moves", "'{}' went from {} to {}", job.label, base::name_of(from), base::name_of(job.state));
  }
  if (job.state == JobState::kCommitted && was.has_commit_task) {
    if (!was.committing || !tasks_at(before, job.job).at(base::kCommitTask).stored.done) {
      throw Violation("J8 commit task", "'{}' committed before its commit task succeeded", job.label);
    }
    world_.scheduler.count("commit tasks that committed");
  }
  if (job.state == JobState::kCommitted) check_commit(job, before, after);
  if (job.state < JobState::kFinished) return;

  check_nothing_left(job, after);
  world_.scheduler.count(job.state == JobState::kFinished ? "finished jobs" : "cancelled jobs");
  if (job.state == JobState::kFinished) return expect_visible(job.commit_revision);
  if (job.aborting != was.has_abort_task) throw Violation("J9 abort task", "'{}' has it wrongly, or not", job.label);
  if (was.committing) {
    const Attempt* attempt = running_attempt(before, job.job, base::kCommitTask);
    if (attempt == nullptr || !attempt->failed_fatally) {
      throw Violation("J8 no way back", "'{}' was cancelled, and not by its commit task: {}", job.label, job.error);
    }
    world_.scheduler.count("commit tasks that cancelled");
  } else if (!job.cause || !has_cause(job, before)) {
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
  for (const auto& [index, task] : tasks_at(moment, job.job)) {
    if (index < 0) continue;
    const Attempt* winner = find_attempt(attempts_, index, task.note, &Attempt::done);
    if (winner == nullptr) return std::nullopt;
    if (index > 0) outcome.winners.push_back(winner->of.attempt);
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
    if (!change.second || !record) return !change.second && !record;
    const bool ephemeral = record.owner() != core::SessionId{};
    const bool unchanged = !ephemeral && record.value() == *change.second;
    outcome.ephemeral_keys += ephemeral ? 1 : 0;
    outcome.unchanged += unchanged ? 1 : 0;
    return unchanged;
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
  std::map<core::Action, std::int64_t> counts;
  for (const Moment* moment : between(before, after)) {
    const auto& [record, batch, action, last, deleted] = moment->event;
    if (record.kind() != Kind::kData) continue;
    std::optional<std::string>& value = changes[std::string(record.key())];
    if (action != core::Action::kDelete) value = record.value();
    ++counts[action];
    if (record.author()->job != job.label) throw Violation("K6", "{} does not name its job", render(moment->event));
  }
  // Only after a commit task may an ephemeral key be deleted to make way.
  const std::int64_t displaced = job.has_commit_task ? outcome->ephemeral_keys : 0;
  if (changes != outcome->changes || job.written + job.deleted != std::ssize(changes) + displaced ||
      displaced != outcome->ephemeral_keys) {
    throw Violation("J6", "'{}' did not commit just what its winning attempts staged", job.label);
  }
  if (job.added != counts[core::Action::kAdd] || job.changed != counts[core::Action::kUpdate] ||
      job.written != job.added + job.changed || job.deleted != counts[core::Action::kDelete] ||
      job.unchanged != outcome->unchanged) {
    throw Violation("J6 counts", "'{}' miscounted its keys", job.label);
  }
  if (job.unchanged > 0) world_.scheduler.count("unchanged keys");
  if (displaced > 0) world_.scheduler.count("ephemeral keys in a commit's way");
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
  if (outcome) return job.cause == base::Cause::kLoading && outcome->ephemeral_keys > 0;

  return std::ranges::any_of(tasks_at(before, job.job), [&](const Tasks::value_type& each) {
    const TaskState& task = each.second;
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
    const core::JobSummary job = core::stored_job(record)->info;
    const JobState state = job.state;
    if (job.aborting && has_workers) return fmt::format("the job {} is still aborting", record.key());
    if (state == JobState::kCommitted || (state < JobState::kCommitted && has_workers)) {
      return fmt::format("the job {} is still {}", record.key(), base::name_of(state));
    }
  }
  return {};
}

}  // namespace muster::sim
