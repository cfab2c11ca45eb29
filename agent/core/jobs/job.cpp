#include "agent/core/jobs/job.h"

#include <fmt/format.h>

#include <algorithm>

#include "libclient/base/path.h"

namespace muster::core {
namespace {

std::vector<BadRow> first_bad_rows(const Job& job) {
  std::vector<BadRow> rows;
  for (const std::int64_t index : job.with_bad_rows) {
    for (const BadRow& row : job.tasks.at(index).state.bad_rows) {
      if (rows.size() == base::kMaxBadRows) return rows;
      rows.push_back(row);
    }
  }
  return rows;
}

std::vector<Participant> first_workers(const Job& job) {
  constexpr std::size_t kMaxShown = 64;
  std::vector<Participant> workers;
  absl::btree_set<std::string_view> seen;
  for (auto task = job.tasks.begin(); task != job.tasks.end() && seen.size() < kMaxShown; ++task) {
    if (!task->state_record) continue;
    const Author& author = *task->state_record.author();
    if (seen.insert(author.json).second) workers.push_back({author.name, author.host, author.pid});
  }
  return workers;
}

/// The spec is never shown, since it may hold a secret.
std::string name_for_people(const Task& task) {
  const std::int64_t number = task.state.index;
  if (number == 0) return "planning";
  if (number == base::kCommitTask) return "the commit task";
  if (number == base::kAbortTask) return "the abort task";
  if (task.text.empty()) return fmt::format("task {}", number);
  return fmt::format("task {} ({})", number, base::quote(task.text));
}

}  // namespace

std::string Task::describe_failure(std::string_view error) const {
  return fmt::format("{} failed in attempt {}: {}", name_for_people(*this), state.attempts, error);
}

const Task* Job::task(std::int64_t number) const {
  const std::size_t place = number < 0 ? tasks.size() - 1 : number;
  return place < tasks.size() && tasks[place].state.index == number ? &tasks[place] : nullptr;
}

std::vector<std::int64_t> Job::winners() const {
  std::vector<std::int64_t> won;
  for (const Task& each : tasks) {
    if (each.state.index > 0) won.push_back(each.state.attempts);
  }
  return won;
}

bool Job::allows(const Principal& principal, Right right) const {
  return std::ranges::all_of(stored.scope, [&](const std::string& path) { return principal.may(right, path); });
}

JobSummary Job::describe(bool in_full) const {
  JobSummary info = stored.info;
  info.submitted_ms = submitted_ms();
  if (ended()) info.ended_ms = ended_ms();
  if (last_failure && !task(last_failure->first)->state.done) info.last_failure = last_failure->second;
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
    info.bad_rows = first_bad_rows(*this);
    info.workers = first_workers(*this);
  }
  return info;
}

void Job::tally(const Task& task, std::int64_t sign) {
  const auto include = [sign](auto& set, const auto& member) {
    if (sign > 0) set.insert(member);
    if (sign < 0) set.erase(member);
  };
  const TaskState& state = task.state;
  attempts += sign * state.attempts;
  good += sign * state.good;
  bad += sign * state.bad;
  if (state.index > 0 && state.done) done += sign;
  if (state.index > 0 && (state.done || state.claimed())) staged.add(task.staged, sign);
  if (!state.bad_rows.empty()) include(with_bad_rows, state.index);

  if (state.done) return;
  if (state.claimed()) {
    running += sign;
  } else if (state.index >= 0 && state.attempts - state.released_attempts >= stored.info.max_attempts) {
    include(exhausted, state.index);
  } else if (task.retry_at != Instant{}) {
    include(backing_off, std::pair(task.retry_at, state.index));
  } else {
    include(ready, state.index);
  }
}

}  // namespace muster::core
