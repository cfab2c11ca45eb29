#include "agent/core/jobs/job_committer.h"

#include <fmt/format.h>

#include "agent/core/jobs/attempts.h"
#include "agent/core/jobs/transitions.h"

namespace muster::core {
namespace {

constexpr Duration kTakeOver = 2s;
constexpr Duration kTakeOverForEachRow = 20us;
/// The agents that are not in charge differ by up to this much, so that they seldom race.
constexpr Duration kStagger = 250ms;
constexpr Duration kFirstVisibilityPoll = 5ms;
constexpr Duration kSlowestVisibilityPoll = 100ms;
/// An agent that has been silent for this long is not waited for. It reports itself out of touch well before.
constexpr Duration kSilentAgent = 10s;
/// The database's clock can jump, so its word for a silence counts only once the agent is sure to be out of touch.
constexpr Duration kSurelyOutOfTouch = kOutOfTouchAfter + 500ms;

}  // namespace

JobCommitter::JobCommitter(const Common& common, const JobTable& table, Heartbeats& heartbeats)
    : Common(common),
      table_(table),
      heartbeats_(heartbeats),
      subscription_(table.changed.subscribe([this](JobId id) { schedule(id); })) {}

void JobCommitter::take_charge(JobId id) {
  steps_.at(id).in_charge = true;
  schedule(id);
}

/// Sets the timer for the job's next step. Within one state the step only ever moves earlier, so that a job which keeps
/// changing cannot put it off for ever.
void JobCommitter::schedule(JobId id) {
  const Job* job = table_.find(id);
  if (job == nullptr) {
    steps_.erase(id);
    return;
  }
  JobStep& step = steps_.try_emplace(id, timers_).first->second;
  if (step.state != job->state()) {
    step.state = job->state();
    step.due = kNever;
    // The agent that is in charge is waiting to hear that this one has applied the commit.
    if (job->state() == JobState::kCommitted) heartbeats_.send_now();
  }
  // The agent that hears the end of the commit task takes charge anew.
  if (job->awaits_commit_task()) step.in_charge = false;
  const Instant due = step_due(*job, step);
  if (step.in_pipeline || due >= step.due) return;
  step.due = due;
  step.timer.set(due, [this, id] { start_step(id); });
}

Instant JobCommitter::step_due(const Job& job, const JobStep& step) const {
  const Instant now = timers_.now();
  const Duration stagger(static_cast<std::int64_t>(settings_.agent) % kStagger.count());
  const Instant take_over = now + kTakeOver + stagger;
  if (job.state() == JobState::kCommitted) return step.in_charge ? now + step.poll_interval : take_over;
  if (job.ready_to_commit()) return step.in_charge ? now : take_over + job.staged.rows * kTakeOverForEachRow;
  if (!job.exhausted.empty()) return now;
  const Instant tidy = job.has_many_outdated_states() ? take_over : kNever;
  return job.deadline == kNever ? tidy : std::min(job.deadline + stagger, tidy);
}

void JobCommitter::start_step(JobId id) {
  const Job& job = *table_.find(id);
  JobStep& step = steps_.at(id);
  step.due = kNever;
  step.in_pipeline = true;
  step.in_charge = step.in_charge || job.ready_to_commit() || job.state() == JobState::kCommitted;
  if (job.state() != JobState::kCommitted) return submit_step(id, false);

  // A committed job is finished once every live agent has its keys, which takes a fresh look at their rows.
  step.poll_interval = std::clamp(2 * step.poll_interval, kFirstVisibilityPoll, kSlowestVisibilityPoll);
  heartbeats_.refresh_roster();
  pipeline_.after_sync([this, id, revision = job.record.revision()] { submit_step(id, is_visible(revision)); });
}

void JobCommitter::submit_step(JobId id, bool visible) {
  const Job* job = table_.find(id);
  const bool commits = job != nullptr && job->ready_to_commit();
  pipeline_.submit([this, id, visible](Draft& draft) { plan(draft, id, visible); },
                   [this, id] {
                     if (const auto found = steps_.find(id); found != steps_.end()) found->second.in_pipeline = false;
                     schedule(id);
                   },
                   commits ? Operation::Mode::kBackgroundWrite : Operation::Mode::kWrite);
}

void JobCommitter::plan(Draft& draft, JobId id, bool visible) const {
  const Job* job = table_.find(id);
  if (job == nullptr || draft.get(Kind::kJob, job->record.key()) != job->record) return;
  const bool overdue = timers_.now() >= job->deadline;
  if (job->ended() && overdue) {
    forget_job(draft, *job, self_);
  } else if (job->state() == JobState::kCommitted) {
    if (visible) finish_job(draft, *job);
  } else if (overdue) {
    cancel_job(draft, *job, base::Cause::kTimeout,
               fmt::format("the job did not commit within its timeout of {} ms", job->stored.info.job_timeout_ms));
  } else if (!job->exhausted.empty()) {
    const Task& task = *job->task(*job->exhausted.begin());
    give_up_on(draft, *job, task, task.state.error.empty() ? "its worker died or lost its session" : task.state.error);
  } else if (job->ready_to_commit()) {
    commit_job(*this, draft, *job);
  } else if (job->has_many_outdated_states()) {
    drop_outdated_states(draft, *job);
  }
}

/// Whether every live agent had applied `revision` at the latest roster.
bool JobCommitter::is_visible(Revision revision) {
  const Roster& roster = heartbeats_.roster();
  // An older roster can lack an agent that started before the commit.
  bool visible = roster.head >= revision;
  absl::btree_map<AgentId, HeartbeatObservation> observations;
  for (const AgentRow& row : roster.agents) {
    const auto known = observations_.find(row.agent);
    const bool unmoved = known != observations_.end() && known->second.heartbeat_count == row.heartbeat_count;
    observations[row.agent] = {row.heartbeat_count, unmoved ? known->second.since : timers_.now()};
    const Duration watched = roster.asked_at - observations[row.agent].since;
    const bool silent = watched >= kSilentAgent ||
                        (watched >= kSurelyOutOfTouch && roster.now_ms - row.heartbeat_ms >= to_ms(kSilentAgent));
    visible = visible && (row.agent == settings_.agent || row.applied >= revision || silent);
  }
  observations_ = std::move(observations);
  return visible;
}

}  // namespace muster::core
