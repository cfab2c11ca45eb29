#include "agent/core/jobs/job_table.h"

#include <algorithm>

namespace muster::core {
namespace {

constexpr std::size_t kMaxShownWorkers = 64;

template <class Set, class Member>
void include(Set& set, const Member& member, std::int64_t sign) {
  sign > 0 ? void(set.insert(member)) : void(set.erase(member));
}

std::int64_t submitted_ms(const Job& job) {
  return job.stored.info.submitted_ms != 0 ? job.stored.info.submitted_ms : job.record.time_ms();
}

JobTable::Active::value_type rank_of(const Job& job) { return {job.stored.info.type, submitted_ms(job), job.id()}; }

}  // namespace

const Task* Job::find(const base::Attempt& of) const {
  const bool known = of.task >= 0 && of.task < std::ssize(tasks);
  return known && tasks[of.task].stored.attempts == of.attempt ? &tasks[of.task] : nullptr;
}

wire::JobInfo Job::describe(bool in_full) const {
  wire::JobInfo info = stored.info;
  info.submitted_ms = submitted_ms(*this);
  if (ended()) info.ended_ms = record.time_ms();
  if (state() == JobState::kCommitted) {
    info.committed_ms = record.time_ms();
    info.commit_revision = record.revision();
  }
  if (active()) {
    info.tasks_done = done;
    info.tasks_running = running;
    info.attempts = attempts;
    info.staged = staged.rows;
    info.good = good;
    info.bad = bad;
  }
  if (!in_full) {
    info.bad_rows.clear();
    info.workers.clear();
  } else if (active()) {
    info.bad_rows = first_bad_rows();
    info.workers.clear();
    absl::btree_set<std::string_view> seen;
    const Author* last = nullptr;
    for (auto task = tasks.begin(); task != tasks.end() && seen.size() < kMaxShownWorkers; ++task) {
      if (!task->note || task->note.author().get() == last) continue;
      last = task->note.author().get();
      if (seen.insert(last->json).second) info.workers.push_back({last->name, last->host, last->pid});
    }
  }
  return info;
}

std::vector<wire::BadRow> Job::first_bad_rows() const {
  std::vector<wire::BadRow> rows;
  for (const std::int64_t index : with_bad_rows) {
    for (const wire::BadRow& row : tasks.at(index).stored.bad_rows) {
      if (rows.size() == base::kMaxBadRows) return rows;
      rows.push_back(row);
    }
  }
  return rows;
}

bool Job::allows(const Access& access, const Peer& peer, Right right) const {
  return std::ranges::all_of(stored.scope, [&](const std::string& path) { return access.allows(peer, right, path); });
}

const Job* JobTable::find(JobId job) const {
  const auto found = jobs_.find(job);
  return found == jobs_.end() ? nullptr : &found->second;
}

const Job* JobTable::find(JobId job, std::string_view label) const {
  if (job != JobId{}) return find(job);
  // A label is used again only after its job was cancelled, which was that job's last change.
  const Job* latest = nullptr;
  for (const Record& record : context_.replica.records().with_prefix(Kind::kJob, label_prefix(label))) {
    const Job* other = find(stored_job(record).info.job);
    if (other->stored.info.label != label) continue;
    if (latest == nullptr || record.revision() > latest->record.revision()) latest = other;
  }
  return latest;
}

std::ranges::subrange<absl::btree_set<JobTable::Standing>::const_iterator> JobTable::claims_of(
    SessionId session, std::optional<base::LockHandle> handle) const {
  const ClaimName last{session, handle.value_or(base::LockHandle{INT64_MAX})};
  return {claims_.lower_bound({{session, handle.value_or(base::LockHandle{})}}),
          claims_.upper_bound({last, JobId{INT64_MAX}, INT64_MAX})};
}

JobTable::Counts JobTable::counts(const std::string& type) const {
  const auto kept = kept_by_type_.find(type);
  if (kept == kept_by_type_.end()) return {};
  const auto active =
      std::distance(active_.lower_bound({type, INT64_MIN, {}}), active_.lower_bound({type, INT64_MAX, {}}));
  return {static_cast<std::size_t>(active), kept->second};
}

void JobTable::applied(const Event& event, const Record& previous) {
  take(event.record, previous, event.action != Action::kDelete);
}

void JobTable::take(const Record& record, const Record& previous, bool present) {
  const Kind kind = record.kind();
  if (kind == Kind::kJob) return take_job(record, previous, present);
  if (kind != Kind::kNote && kind != Kind::kWorker && kind != Kind::kPart) return;
  Job& job = jobs_.at(job_of(record));
  if (job.ended()) return;
  changed_.insert(job.id());

  if (kind == Kind::kPart) {
    change_task(job, task_of(record), [&](Task& task) {
      if (previous) task.staged.add(volume_of(previous), -1);
      if (present) task.staged.add(volume_of(record));
    });
  } else if (kind == Kind::kNote) {
    job.notes += present ? 1 : -1;
    if (present) take_note(job, record);
  } else if (!present) {
    release_claims(job, record.owner());
  }
}

void JobTable::take_job(const Record& record, const Record& previous, bool present) {
  StoredJob stored = stored_job(present ? record : previous);
  const JobId id = stored.info.job;
  changed_.insert(id);
  const auto [entry, added] = jobs_.try_emplace(id, context_.timers);
  Job& job = entry->second;
  if (!added && job.active()) active_.erase(rank_of(job));
  if (added) ++kept_by_type_[stored.info.type];
  if (!present) {
    if (--kept_by_type_.at(stored.info.type) == 0) kept_by_type_.erase(stored.info.type);
    jobs_.erase(entry);
    return;
  }
  job.record = record;
  job.stored = std::move(stored);
  if (job.active()) active_.insert(rank_of(job));
  if (job.ended()) {
    job.deadline = when(record.time_ms(), to_ms(kEndedJobLifetime));
    for (const Record& worker : context_.replica.records().with_prefix(Kind::kWorker, job_prefix(id))) {
      release_claims(job, worker.owner());
    }
    static_cast<Progress&>(job) = {};
    return;
  }
  if (added) {
    job.deadline = when(submitted_ms(job), job.stored.info.job_timeout_ms);
    add_task(job, job.stored.spec, record);
  }
  if (std::ssize(job.tasks) <= job.stored.info.tasks) take_plan(job);
}

void JobTable::take_plan(Job& job) {
  job.tasks.reserve(job.stored.info.tasks + 1);
  for (const Record& part : context_.replica.records().with_prefix(Kind::kPart, task_prefix(job.id(), 0))) {
    for (const StoredRow& row : stored_rows(part)) add_task(job, row.value, part);
  }
}

void JobTable::take_note(Job& job, const Record& note) {
  Record worker;
  for (StoredTask& stored : stored_tasks(note)) {
    if (stored.claimed() && (!worker || worker.owner() != stored.session)) {
      worker = context_.replica.records().find(Kind::kWorker, worker_key(job.id(), stored.session));
    }
    // Only a reload meets a claim whose session has gone since.
    if (stored.claimed() && (!worker || worker.revision() > note.revision())) stored = stored.ended();
    change_task(job, stored.index, [&](Task& task) {
      task.retry_at = stored.backoff_ms > 0 ? when(note.time_ms(), stored.backoff_ms) : Instant{};
      task.stored = std::move(stored);
      task.note = note;
    });
  }
}

void JobTable::release_claims(Job& job, SessionId session) {
  std::vector<std::int64_t> indexes;
  for (const Standing& claim : claims_of(session)) {
    if (claim.job == job.id()) indexes.push_back(claim.task);
  }
  for (const std::int64_t index : indexes) {
    change_task(job, index, [](Task& task) { task.stored = task.stored.ended(); });
  }
}

void JobTable::add_task(Job& job, std::string_view text, const Record& source) {
  job.tasks.push_back({text, source, {.index = std::ssize(job.tasks)}});
  tally(job, job.tasks.back(), 1);
}

template <class Change>
void JobTable::change_task(Job& job, std::int64_t index, Change change) {
  Task& task = job.tasks.at(index);
  const ClaimName before = task.claim();
  tally(job, task, -1);
  change(task);
  tally(job, task, 1);
  if (before == task.claim()) return;
  if (task.stored.claimed()) claims_.insert({task.claim(), job.id(), index});
  if (claims_.erase({before, job.id(), index}) > 0) released_(before, job);
}

/// When a wait is over that began at `since_ms` on the database's clock, which may have gone back since.
Instant JobTable::when(std::int64_t since_ms, std::int64_t wait_ms) const {
  return context_.after_ms(wait_ms - std::max<std::int64_t>(database_ms_() - since_ms, 0));
}

/// Adds the task to its job's totals, or takes it out.
void JobTable::tally(Job& job, const Task& task, std::int64_t sign) {
  const StoredTask& stored = task.stored;
  const std::int64_t index = stored.index;
  job.attempts += sign * stored.attempts;
  job.good += sign * stored.good;
  job.bad += sign * stored.bad;
  if (index > 0 && stored.done) job.done += sign;
  if (index > 0 && (stored.done || stored.claimed())) job.staged.add(task.staged, sign);
  if (!stored.bad_rows.empty()) include(job.with_bad_rows, index, sign);

  if (stored.done) return;
  if (stored.claimed()) {
    job.running += sign;
  } else if (stored.attempts - stored.forgiven >= job.stored.info.max_attempts) {
    include(job.exhausted, index, sign);
  } else if (task.retry_at != Instant{}) {
    include(job.backing_off, std::pair(task.retry_at, index), sign);
  } else {
    include(job.ready, index, sign);
  }
}

void JobTable::await_retry(Job& job) {
  if (job.backing_off.empty()) return;
  job.retry.set(job.backing_off.begin()->first, [this, &job] {
    while (!job.backing_off.empty() && job.backing_off.begin()->first <= context_.now) {
      const std::int64_t index = job.backing_off.begin()->second;
      job.backing_off.erase(job.backing_off.begin());
      job.tasks.at(index).retry_at = {};
      job.ready.insert(index);
    }
    changed_.insert(job.id());
    settled();
  });
}

void JobTable::settled() {
  if (changed_.empty()) return;
  for (const JobId id : std::exchange(changed_, {})) {
    if (const auto job = jobs_.find(id); job != jobs_.end()) {
      include(offering_, rank_of(job->second), job->second.ready.empty() ? -1 : 1);
      await_retry(job->second);
    }
    for (const auto& changed : listeners_) changed(id);
  }
}

void JobTable::reloaded() {
  for (const auto& [id, job] : jobs_) changed_.insert(id);
  jobs_.clear();
  kept_by_type_.clear();
  active_.clear();
  offering_.clear();
  claims_.clear();
  const auto released = std::exchange(released_, [](ClaimName /*name*/, const Job& /*job*/) {});
  for (const Kind kind : {Kind::kJob, Kind::kPart, Kind::kNote}) {
    std::vector<Record> records = context_.replica.records().with_prefix(kind);
    std::ranges::sort(records, {}, &Record::revision);
    for (const Record& record : records) take(record, {}, true);
  }
  released_ = released;
  settled();
}

}  // namespace muster::core
