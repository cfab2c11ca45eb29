#include "agent/core/jobs/job_table.h"

#include <algorithm>

namespace muster::core {
namespace {

constexpr Duration kEndedJobLifetime = 72h;

JobTable::Ranking::value_type rank_of(const Job& job) { return {job.stored.info.type, job.submitted_ms(), job.id()}; }

void add_task(Job& job, std::int64_t number, std::string_view text, const Record& source) {
  job.tasks.push_back({text, source, {.index = number}});
  job.tally(job.tasks.back(), 1);
}

/// Whether a record of this kind can say anything of the job's tasks. The abort task stages no parts.
bool follows(const Job& job, Kind kind) { return !job.ended() || (job.stored.info.aborting && kind != Kind::kPart); }

}  // namespace

JobTable::JobTable(Timers& timers, const DatabaseStatus& database, const Replica& replica)
    : timers_(timers),
      database_(database),
      replica_(replica),
      subscriptions_{replica.replaced.subscribe([this] { rebuild(); }),
                     replica.committed.subscribe([this](std::span<const Event>) { announce(); }),
                     replica.reloaded.subscribe([this] { announce(); }),
                     replica.updated.subscribe([this](const Event& event, const Record& previous) {
                       update(event.record, previous, event.action != Action::kDelete);
                     })} {}

const Job* JobTable::find(JobId job) const {
  const auto found = jobs_.find(job);
  return found == jobs_.end() ? nullptr : &found->second;
}

std::vector<const Job*> JobTable::with_label(std::string_view label) const {
  std::vector<const Job*> found;
  for (const Record& record : replica_.records().with_prefix(Kind::kJob, label_prefix(label))) {
    const Job* job = find(job_of(record));
    if (job != nullptr && job->stored.info.label == label) found.push_back(job);
  }
  return found;
}

const Job* JobTable::find(JobId job, std::string_view label) const {
  if (job != JobId{}) return find(job);
  const std::vector<const Job*> jobs = with_label(label);
  if (jobs.empty()) return nullptr;
  return std::ranges::max(jobs, {}, [](const Job* each) { return each->record.lineage().created; });
}

bool JobTable::follows_an_aborting_job(const Job& job) const {
  return job.state() == JobState::kPending &&
         std::ranges::any_of(with_label(job.stored.info.label), [&](const Job* other) {
           return other->stored.info.aborting && other->stored.info.type == job.stored.info.type;
         });
}

const Task* JobTable::find(const Attempt& of) const {
  const Job* job = find(of.job);
  const Task* task = job != nullptr ? job->task(of.task) : nullptr;
  return task != nullptr && task->state.attempts == of.attempt ? task : nullptr;
}

JobTable::Counts JobTable::counts(const std::string& type) const {
  const auto kept = kept_by_type_.find(type);
  if (kept == kept_by_type_.end()) return {};
  const auto active =
      std::distance(active_.lower_bound({type, INT64_MIN, {}}), active_.lower_bound({type, INT64_MAX, {}}));
  return {static_cast<std::size_t>(active), kept->second};
}

std::ranges::subrange<absl::btree_set<JobTable::Claim>::const_iterator> JobTable::claims_of(
    SessionId session, std::optional<LockHandle> handle) const {
  const ClaimName last{session, handle.value_or(LockHandle{INT64_MAX})};
  return {claims_.lower_bound({{session, handle.value_or(LockHandle{})}}),
          claims_.upper_bound({last, JobId{INT64_MAX}, INT64_MAX})};
}

/// The functions that this calls say whether they could read the record.
void JobTable::update(const Record& record, const Record& previous, bool present) {
  const Kind kind = record.kind();
  if (kind != Kind::kJob && kind != Kind::kTaskState && kind != Kind::kWorker && kind != Kind::kPart) return;
  const JobId id = job_of(record);
  const auto found = jobs_.find(id);
  if (kind != Kind::kJob && (found == jobs_.end() || !follows(found->second, kind))) return;
  changed_jobs_.insert(id);

  bool readable = true;
  if (kind == Kind::kJob) {
    if (!present) return remove(id);
    readable = update_job(record);
  } else if (kind == Kind::kPart) {
    readable = update_part(found->second, record, previous, present);
  } else if (kind == Kind::kTaskState) {
    found->second.state_records += present ? 1 : -1;
    readable = !present || update_states(found->second, record);
  } else if (!present) {
    end_claims(found->second, record.owner());
  }
  if (readable) return;
  replica_.report_unreadable(record);
  remove(id);
}

bool JobTable::update_job(const Record& record) {
  std::optional<StoredJob> stored = stored_job(record);
  if (!stored) return false;
  const auto [entry, added] = jobs_.try_emplace(stored->info.job, timers_);
  Job& job = entry->second;
  if (added) ++kept_by_type_[stored->info.type];
  if (!added) active_.erase(rank_of(job));
  job.record = record;
  job.stored = std::move(*stored);
  if (job.active()) active_.insert(rank_of(job));
  if (job.ended()) {
    job.deadline = when(job.ended_ms(), to_ms(kEndedJobLifetime));
    end_claims(job, std::nullopt);
    static_cast<Progress&>(job) = {};
    if (!job.stored.info.aborting) return true;
    add_task(job, base::kAbortTask, job.stored.spec, record);
    // The transaction that cancels a job goes on to delete the states of its other tasks.
    job.state_records = std::ssize(replica_.records().with_prefix(Kind::kTaskState, job_prefix(job.id())));
    return !added || read_progress(job);
  }
  if (added) {
    job.deadline = when(job.submitted_ms(), job.stored.info.job_timeout_ms);
    add_task(job, 0, job.stored.spec, record);
  }
  if (!read_plan(job)) return false;
  const JobSummary& info = job.stored.info;
  const bool reached_commit_task = info.committing || (info.has_commit_task && info.state == JobState::kCommitted);
  if (reached_commit_task && job.task(base::kCommitTask) == nullptr) {
    job.deadline = kNever;
    add_task(job, base::kCommitTask, job.stored.spec, record);
  }
  return !added || read_progress(job);
}

/// Makes the loading tasks from the pending task's parts, once the job has left PENDING.
bool JobTable::read_plan(Job& job) {
  if (std::ssize(job.tasks) > job.stored.info.tasks) return true;
  job.tasks.reserve(job.stored.info.tasks + 1);
  for (const Record& part : replica_.records().with_prefix(Kind::kPart, task_prefix(job.id(), 0))) {
    const auto rows = stored_rows(part);
    if (!rows) return false;
    for (const StoredRow& row : *rows) add_task(job, std::ssize(job.tasks), row.value, part);
  }
  return true;
}

/// Takes the records that a job has already when this agent first sees it, as it does after a reload.
bool JobTable::read_progress(Job& job) {
  std::vector<Record> states = replica_.records().with_prefix(Kind::kTaskState, job_prefix(job.id()));
  std::ranges::sort(states, {}, &Record::revision);
  job.state_records = std::ssize(states);
  return std::ranges::all_of(replica_.records().with_prefix(Kind::kPart, job_prefix(job.id())),
                             [&](const Record& part) { return update_part(job, part, {}, true); }) &&
         std::ranges::all_of(states, [&](const Record& record) { return update_states(job, record); });
}

bool JobTable::update_part(Job& job, const Record& part, const Record& previous, bool present) {
  if (present && (!volume_of(part) || !stored_rows(part))) return false;
  return change_task(job, task_of(part), [&](Task& task) {
    if (previous) task.staged.add(*volume_of(previous), -1);
    if (present) task.staged.add(*volume_of(part));
  });
}

bool JobTable::update_states(Job& job, const Record& record) {
  auto states = task_states(record);
  Record worker;
  return states && std::ranges::all_of(*states, [&](TaskState& state) {
           if (state.claimed() && (!worker || worker.owner() != state.session)) {
             worker = replica_.records().find(Kind::kWorker, worker_key(job.id(), state.session));
           }
           // A claim stands only as long as the worker's record does. Only a reload meets one whose record has gone.
           if (state.claimed() && (!worker || worker.revision() > record.revision())) state = state.ended();
           return change_task(job, state.index, [&](Task& task) {
             task.retry_at = state.backoff_ms > 0 ? when(record.time_ms(), state.backoff_ms) : Instant{};
             task.state = std::move(state);
             task.state_record = record;
             if (!task.state.error.empty())
               job.last_failure = {task.state.index, task.describe_failure(task.state.error)};
           });
         });
}

void JobTable::remove(JobId id) {
  const auto found = jobs_.find(id);
  if (found == jobs_.end()) return;
  Job& job = found->second;
  end_claims(job, std::nullopt);
  active_.erase(rank_of(job));
  offering_.erase(rank_of(job));
  if (--kept_by_type_[job.stored.info.type] == 0) kept_by_type_.erase(job.stored.info.type);
  jobs_.erase(found);
  changed_jobs_.insert(id);
}

void JobTable::rebuild() {
  while (!jobs_.empty()) remove(jobs_.begin()->first);
  for (const Record& record : replica_.records().with_prefix(Kind::kJob)) update(record, {}, true);
  std::erase_if(ended_claims_,
                [&](const auto& ended) { return !claims_of(ended.first.first, ended.first.second).empty(); });
}

/// Ends one session's claims on the job's tasks, which is part of that session's end. With no session, revokes them
/// all.
void JobTable::end_claims(Job& job, std::optional<SessionId> of) {
  const auto end = [&](std::int64_t index) {
    change_task(job, index, [](Task& task) { task.state = task.state.ended(); });
  };
  if (of) {
    const auto claims = claims_of(*of);
    for (const Claim& claim : std::vector(claims.begin(), claims.end())) {
      if (claim.job == job.id()) end(claim.task);
    }
    return;
  }
  for (const Task& task : job.tasks) {
    if (!task.state.claimed()) continue;
    end(task.state.index);
    ended_claims_.back().second = true;
  }
}

/// Changes a task, and keeps the job's totals and the claims in step. Says whether there is such a task.
bool JobTable::change_task(Job& job, std::int64_t index, const std::function<void(Task&)>& change) {
  const Task* found = job.task(index);
  if (found == nullptr) return false;
  Task& task = job.tasks[found - job.tasks.data()];
  const ClaimName before = task.claim();
  job.tally(task, -1);
  change(task);
  job.tally(task, 1);
  if (before == task.claim()) return true;
  if (task.state.claimed()) claims_.insert({task.claim(), job.id(), index});
  if (claims_.erase({before, job.id(), index}) > 0) ended_claims_.emplace_back(before, false);
  return true;
}

/// When a wait is over that began at `since_ms` on the database's clock, which may have gone back since.
Instant JobTable::when(std::int64_t since_ms, std::int64_t wait_ms) const {
  return timers_.after_ms(wait_ms - std::max<std::int64_t>(database_.now_ms() - since_ms, 0));
}

void JobTable::await_retry(Job& job) {
  if (job.backing_off.empty()) return;
  job.retry.set(job.backing_off.begin()->first, [this, &job] {
    while (!job.backing_off.empty() && job.backing_off.begin()->first <= timers_.now()) {
      change_task(job, job.backing_off.begin()->second, [](Task& task) { task.retry_at = {}; });
    }
    changed_jobs_.insert(job.id());
    announce();
  });
}

void JobTable::announce() {
  for (const auto& [name, revoked] : ended_claims_) claim_ended.emit(name, revoked);
  ended_claims_.clear();
  for (const JobId id : changed_jobs_) {
    if (const auto found = jobs_.find(id); found != jobs_.end()) {
      Job& job = found->second;
      offering_.erase(rank_of(job));
      if (!job.ready.empty()) offering_.insert(rank_of(job));
      await_retry(job);
    }
    changed.emit(id);
  }
  changed_jobs_.clear();
}

}  // namespace muster::core
