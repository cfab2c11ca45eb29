#include "agent/core/jobs/carrier.h"

#include <fmt/format.h>

#include "agent/core/jobs/attempts.h"
#include "agent/core/jobs/transitions.h"

namespace muster::core {
namespace {

constexpr Duration kTakeOver = 2s;
constexpr Duration kTakeOverForEachRow = 20us;
/// Agents that are not in charge differ by up to this much, so that they seldom race.
constexpr Duration kStagger = 250ms;
constexpr Duration kFirstVisibilityPoll = 5ms;
constexpr Duration kSlowestVisibilityPoll = 100ms;
/// An agent that has been silent for this long is not waited for. It reports itself out of touch well before.
constexpr Duration kSilentAgent = 10s;
/// The database's clock can jump, so its word for a silence counts only once the agent is sure to be out of touch.
constexpr Duration kSurelyOutOfTouch = kStaleAfter + 500ms;

std::string last_error(const Job& job, std::int64_t index) {
  const StoredTask& task = job.tasks.at(index).stored;
  return fmt::format("{} failed in attempt {}: {}", index == 0 ? "planning" : fmt::format("task {}", index),
                     task.attempts, task.error.empty() ? "its worker died or lost its session" : task.error);
}

}  // namespace

Carrier::Carrier(Context& context, Pipeline& pipeline, Link& link, JobTable& table)
    : context_(context), pipeline_(pipeline), link_(link), table_(table) {
  table.listen([this](JobId id) { review(id); });
}

void Carrier::take_charge(JobId id) {
  errands_.at(id).in_charge = true;
  review(id);
}

void Carrier::review(JobId id) {
  const Job* job = table_.find(id);
  if (job == nullptr) {
    errands_.erase(id);
    return;
  }
  Errand& errand = errands_.try_emplace(id, context_.timers).first->second;
  if (std::exchange(errand.state, job->state()) != job->state()) {
    errand.due = kNever;
    // Whoever publishes the job is waiting to hear that this agent has applied it.
    if (job->state() == JobState::kCommitted) link_.beat_now();
  }
  const Instant due = next_step(*job, errand);
  if (errand.under_way || due >= errand.due) return;
  errand.due = due;
  errand.timer.set(due, [this, id] { step(id); });
}

Instant Carrier::next_step(const Job& job, const Errand& errand) const {
  const Duration stagger(static_cast<std::int64_t>(context_.settings.agent) % kStagger.count());
  const Instant take_over = context_.now + kTakeOver + stagger;
  if (job.state() == JobState::kCommitted) return errand.in_charge ? context_.now + errand.poll : take_over;
  if (job.loaded()) return errand.in_charge ? context_.now : take_over + job.staged.rows * kTakeOverForEachRow;
  if (!job.exhausted.empty()) return context_.now;
  return std::min(job.deadline + stagger, job.cluttered() ? take_over : kNever);
}

void Carrier::step(JobId id) {
  Errand& errand = errands_.at(id);
  errand.due = kNever;
  errand.under_way = true;
  const auto advance = [this, id](bool visible) {
    pipeline_.submit([this, id, visible](Draft& draft) { plan(draft, id, visible); },
                     [this, id] {
                       if (const auto found = errands_.find(id); found != errands_.end())
                         found->second.under_way = false;
                       review(id);
                     });
  };
  const Job& job = *table_.find(id);
  errand.in_charge = errand.in_charge || job.loaded() || job.state() == JobState::kCommitted;
  if (job.state() != JobState::kCommitted) return advance(false);

  errand.poll = std::clamp(2 * errand.poll, kFirstVisibilityPoll, kSlowestVisibilityPoll);
  link_.refresh_roster();
  pipeline_.after_sync([this, advance, revision = job.record.revision()] { advance(is_visible(revision)); });
}

void Carrier::plan(Draft& draft, JobId id, bool visible) const {
  const Job* job = table_.find(id);
  if (job == nullptr || draft.get(Kind::kJob, job->record.key()) != job->record) return;
  const bool overdue = context_.now >= job->deadline;
  if (job->ended()) {
    if (overdue) draft.erase(job->record, context_.self);
  } else if (job->state() == JobState::kCommitted) {
    if (visible) finish_job(draft, *job);
  } else if (overdue) {
    cancel_job(draft, *job, base::Cause::kTimeout,
               fmt::format("the job did not commit within its timeout of {} ms", job->stored.info.job_timeout_ms));
  } else if (!job->exhausted.empty()) {
    const std::int64_t index = *job->exhausted.begin();
    cancel_job(draft, *job, index == 0 ? base::Cause::kPlanning : base::Cause::kLoading, last_error(*job, index));
  } else if (job->loaded()) {
    commit_job(draft, *job, context_.settings);
  } else if (job->cluttered()) {
    drop_outdated_notes(draft, *job);
  }
}

/// Whether every live agent had applied `revision` at the latest roster.
bool Carrier::is_visible(Revision revision) {
  const Link::Roster& roster = link_.roster();
  // An older roster can lack an agent that started before the commit.
  bool visible = roster.head >= revision;
  absl::btree_map<AgentId, Sighting> sightings;
  for (const AgentRow& row : roster.agents) {
    const auto seen = sightings_.find(row.agent);
    const bool unmoved = seen != sightings_.end() && seen->second.beat == row.heartbeat_count;
    const Sighting& sighting = sightings[row.agent] =
        unmoved ? seen->second : Sighting{row.heartbeat_count, context_.now};
    const Duration watched = roster.asked - sighting.since;
    const bool silent = watched >= kSilentAgent ||
                        (watched >= kSurelyOutOfTouch && roster.now_ms - row.heartbeat_ms >= to_ms(kSilentAgent));
    visible = visible && (row.agent == context_.settings.agent || row.applied >= revision || silent);
  }
  sightings_ = std::move(sightings);
  return visible;
}

}  // namespace muster::core
