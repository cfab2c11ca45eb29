#include "agent/core/jobs/claims.h"

#include <algorithm>

#include "agent/core/jobs/attempts.h"
#include "agent/core/jobs/transitions.h"
#include "libclient/base/path.h"

namespace muster::core {
namespace {

Error no_task(const ClaimRequest& wanted) {
  return {Code::kBusy, "no task of the type " + base::quote(wanted.type) + " is waiting"};
}

Error no_more_tasks() { return {Code::kCancelled, "the job has no more tasks"}; }

/// Whether the worker runs the kind of task that the job has ready, if it has any.
bool suits(const ClaimRequest& wanted, const Job& job) {
  if (job.stored.info.committing) return wanted.commit;
  return !job.stored.info.aborting || wanted.abort;
}

bool may_yet_have_a_task(const Job& job, const ClaimRequest& wanted) {
  const JobSummary& info = job.stored.info;
  if (!job.active()) return info.aborting && wanted.abort;
  return !job.loaded() || (wanted.commit && info.has_commit_task) || (wanted.abort && info.has_abort_task);
}

}  // namespace

/// One try to claim a task for a waiter.
class Claims::ClaimOperation final : public Operation {
 public:
  ClaimOperation(Claims& claims, WaiterPtr waiter)
      : Operation(Mode::kWrite, std::max(waiter->give_up_at, waiter->request->deadline())),
        claims_(claims),
        waiter_(std::move(waiter)) {}

  void plan(Draft& draft) override {
    // Where the log was pruned, the last plan may have committed unseen.
    if (const Task* task = taken_task(); task != nullptr && task->claim() == waiter_->name()) {
      if (claim_stands(draft, *claims_.table_.find(taken_->job), *task)) return;
    }
    const bool conflicted = taken_.has_value();
    taken_.reset();
    refusal_.reset();
    if (waiter_->request) claims_.find_job(*waiter_, [&](const Job& job) { return take(draft, job, conflicted); });
  }

  void finish() override {
    --claims_.queues_.at(waiter_->wanted.type).trying;
    if (!waiter_->request) {
      if (taken_) claims_.give_back(waiter_->session, waiter_->wanted.handle);
    } else if (const Task* task = taken_task()) {
      const Job& job = *claims_.table_.find(taken_->job);
      const JobSummary& info = job.stored.info;
      ClaimedTask claimed{*taken_, info.label, info.prefix, task->text, task->source, claims_.replica_.position()};
      if (taken_->task == base::kCommitTask) claimed.winners = job.winners();
      waiter_->request->reply(std::move(claimed));
      claims_.next_task_[job.id()] = taken_->task + 1;
      claims_.start_running(waiter_->name(), job.id());
      claims_.end_wait(waiter_, std::nullopt);
    } else if (refusal_) {
      claims_.end_wait(waiter_, refusal_);
    } else {
      claims_.found_nothing(waiter_);
    }
    claims_.offer_soon(waiter_->wanted.type);
  }

  void fail(const Error& error) override {
    --claims_.queues_.at(waiter_->wanted.type).trying;
    // The task is given back whether the claim committed or not, so the outcome is known.
    if (waiter_->request) claims_.end_wait(waiter_, claims_.pipeline_.as_not_done(error));
    claims_.give_back(waiter_->session, waiter_->wanted.handle);
    claims_.offer_soon(waiter_->wanted.type);
  }

 private:
  const Task* taken_task() const { return taken_ ? claims_.table_.find(*taken_) : nullptr; }

  /// Where the draft's first claim in the job looks. After a conflict, another agent has probably taken the last
  /// choice, so this agent's workers move to a random part of the job.
  std::int64_t first_choice(const Job& job, bool conflicted) const {
    if (conflicted) return claims_.environment_.make_id<std::int64_t>() % std::ssize(job.tasks);
    const auto next = claims_.next_task_.find(job.id());
    return next != claims_.next_task_.end() ? next->second : 0;
  }

  /// Says whether the search for a job is over, because this one had a task left or the session is refused.
  bool take(Draft& draft, const Job& job, bool conflicted) {
    const auto [entry, first] = draft.scratch<TaskChanges>().cursors.try_emplace(job.id());
    TaskChanges::Cursor& cursor = entry->second;
    if (first) cursor.next = first_choice(job, conflicted);
    if (cursor.taken == job.ready.size() || draft.get(Kind::kJob, job.record.key()) != job.record) return false;
    refusal_ = claims_.sessions_.ensure_stored(draft, *waiter_->session);
    if (refusal_) return true;
    const auto found = job.ready.lower_bound(cursor.next);
    const std::int64_t index = found != job.ready.end() ? *found : *job.ready.begin();
    cursor = {index + 1, cursor.taken + 1};
    taken_ = begin_attempt(draft, job, *job.task(index), waiter_->name(), waiter_->session->author);
    require_tasks(draft, job, waiter_->wanted.commit, waiter_->wanted.abort);
    return true;
  }

  Claims& claims_;
  WaiterPtr waiter_;
  std::optional<Attempt> taken_;
  std::optional<Error> refusal_;
};

Claims::Claims(const Common& common, const JobTable& table, const LogFollower& follower, Poller& poller,
               const Sessions& sessions)
    : Common(common),
      table_(table),
      poller_(poller),
      sessions_(sessions),
      subscriptions_{table.changed.subscribe(std::bind_front(&Claims::job_changed, this)),
                     table.claim_ended.subscribe(std::bind_front(&Claims::claim_ended, this)),
                     follower.failed_over.subscribe([this] { revoke_running(); }),
                     replica_.reloaded.subscribe([this] { give_back_strays(); }),
                     sessions.moving.subscribe(std::bind_front(&Claims::plan_move, this)),
                     sessions.resumed.subscribe(std::bind_front(&Claims::resumed, this)),
                     sessions.detached.subscribe([this](const Session& session) { drop_waiters(session, {}); }),
                     sessions.closed.subscribe(std::bind_front(&Claims::closed, this))} {}

void Claims::claim(Request<ClaimedTask> request, ClaimRequest wanted) {
  const Result<SessionPtr> session = Sessions::owner(request.client());
  if (!session) return request.reply(session.error());
  const ClaimName name{(*session)->id, wanted.handle};
  if (wanted.handle <= LockHandle{} || waiters_.contains(name) || running_.contains(name)) {
    return request.reply(Error{Code::kInvalid, "claim: 'handle' must be above 0, and not in use"});
  }
  if (wanted.type.empty() || wanted.type.size() > base::kMaxNameBytes) {
    return request.reply(Error{Code::kInvalid, "claim: 'type' must have from 1 to 255 bytes"});
  }
  const auto waiter = waiters_[name] = std::make_shared<Waiter>(timers_);
  waiter->session = *session;
  waiter->give_up_at = wanted.wait_ms ? timers_.after_ms(*wanted.wait_ms) : kNever;
  waiter->wanted = std::move(wanted);
  waiter->request.emplace(std::move(request));
  waiter->arrival = ++last_arrival_;
  // A task becomes ready when a job is submitted or planned, an attempt ends, or a worker's session does.
  constexpr auto kAny = Dependency::On::kPrefix;
  waiter->interest = poller_.declare({{kAny, Kind::kJob}, {kAny, Kind::kTaskState}, {kAny, Kind::kWorker}});
  try_claim(waiter);
}

void Claims::unclaim(Request<Position> request, LockHandle handle) {
  const SessionPtr session = request.client().session;
  if (const auto waiter = waiters_.find({session->id, handle}); waiter != waiters_.end()) {
    end_wait(waiter->second, Error{Code::kCancelled, "the wait was cancelled"});
  }
  running_.erase({session->id, handle});
  give_back(session, handle, reply_with_position(std::move(request), replica_));
}

/// Goes through the jobs with a ready task that the waiter may take, oldest first, until one of them suffices.
bool Claims::find_job(const Waiter& waiter, const std::function<bool(const Job&)>& suffices) const {
  const std::string& type = waiter.wanted.type;
  const auto offers = [&](const Job* job) {
    if (job == nullptr || job->ready.empty() || job->stored.info.type != type) return false;
    // An abort task that clears up by label must not meet the work of the label's next job.
    if (!suits(waiter.wanted, *job) || (waiter.wanted.abort && table_.follows_an_aborting_job(*job))) return false;
    return timers_.now() < job->deadline && job->allows(waiter.request->principal(), Right::kWrite) && suffices(*job);
  };
  if (waiter.wanted.job != JobId{}) return offers(table_.find(waiter.wanted.job));
  const JobTable::Ranking& offering = table_.offering();
  for (auto rank = offering.lower_bound({type, INT64_MIN, {}});
       rank != offering.end() && std::get<std::string>(*rank) == type; ++rank) {
    if (offers(table_.find(std::get<JobId>(*rank)))) return true;
  }
  return false;
}

bool Claims::has_no_more_tasks(const Waiter& waiter) const {
  if (waiter.wanted.job == JobId{}) return false;
  const Job* job = table_.find(waiter.wanted.job);
  return job == nullptr || !may_yet_have_a_task(*job, waiter.wanted) || job->stored.info.type != waiter.wanted.type;
}

void Claims::try_claim(const WaiterPtr& waiter) {
  Queue& queue = queues_[waiter->wanted.type];
  queue.idle.erase(waiter->arrival);
  ++queue.trying;
  waiter->wait_timer.cancel();
  TaskBatch::submit(pipeline_, TaskBatch::Of::kClaims, waiter->session->author,
                    std::make_unique<ClaimOperation>(*this, waiter));
}

void Claims::found_nothing(const WaiterPtr& waiter) {
  if (has_no_more_tasks(*waiter)) return end_wait(waiter, no_more_tasks());
  if (timers_.now() >= waiter->give_up_at) {
    // A task that came while the try was in flight still counts.
    if (find_job(*waiter, [](const Job& /*job*/) { return true; })) return try_claim(waiter);
    return end_wait(waiter, no_task(waiter->wanted));
  }
  queues_.at(waiter->wanted.type).idle[waiter->arrival] = waiter;
  if (waiter->give_up_at == kNever) return;
  waiter->wait_timer.set(waiter->give_up_at, [this, weak = std::weak_ptr(waiter)] {
    const WaiterPtr late = weak.lock();
    end_wait(late, no_task(late->wanted));
  });
}

/// Offers the type's tasks once, after all the tries and changes of the batch that is being applied.
void Claims::offer_soon(const std::string& type) {
  if (!to_offer_.insert(type).second) return;
  offer_timer_.set(timers_.now(), [this] {
    for (const std::string& each : to_offer_) offer(each);
    to_offer_.clear();
  });
}

/// Wakes idle waiters in their order of arrival, but only as many as there are ready tasks beyond those that the tries
/// in the pipeline will take. A waiter that may take none of the ready tasks is passed over.
void Claims::offer(const std::string& type) {
  const auto found = queues_.find(type);
  if (found == queues_.end()) return;
  Queue& queue = found->second;
  for (auto next = queue.idle.begin(); next != queue.idle.end();) {
    const WaiterPtr waiter = next->second;
    std::size_t ready = 0;
    const auto has_spare = [&](const Job& job) {
      ready += job.ready.size();
      return ready > queue.trying;
    };
    if (find_job(*waiter, has_spare)) {
      try_claim(waiter);
    } else if (ready > 0) {
      break;  // This runs again whenever a try ends, so nobody is passed over for good.
    }
    next = queue.idle.upper_bound(waiter->arrival);
  }
  if (queue.idle.empty() && queue.trying == 0) queues_.erase(found);
}

void Claims::job_changed(JobId id) {
  const Job* job = table_.find(id);
  // The end of an abort task lets the label's next job begin.
  if (job != nullptr && (!job->ready.empty() || job->ended())) offer_soon(job->stored.info.type);
  if (job != nullptr && job->active() && !job->loaded()) return;
  next_task_.erase(id);
  std::vector<WaiterPtr> in_vain;
  for (const auto& [name, waiter] : waiters_) {
    if (waiter->wanted.job == id && has_no_more_tasks(*waiter)) in_vain.push_back(waiter);
  }
  for (const WaiterPtr& waiter : in_vain) end_wait(waiter, no_more_tasks());
}

/// It takes a copy of the pointer, since the caller's may be the entry that this erases.
// NOLINTNEXTLINE(performance-unnecessary-value-param)
void Claims::end_wait(WaiterPtr waiter, const std::optional<Error>& error) {
  if (error) waiter->request->reply(*error);
  waiter->request.reset();
  waiter->wait_timer.cancel();
  waiter->interest = {};
  waiters_.erase(waiter->name());
  const auto queue = queues_.find(waiter->wanted.type);
  if (queue == queues_.end()) return;
  queue->second.idle.erase(waiter->arrival);
  if (queue->second.idle.empty() && queue->second.trying == 0) queues_.erase(queue);
}

void Claims::drop_waiters(const Session& session, const std::optional<Error>& error) {
  for (auto next = waiters_.lower_bound({session.id, {}}); next != waiters_.end() && next->first.first == session.id;
       next = waiters_.lower_bound({session.id, {}})) {
    end_wait(next->second, error);
  }
}

void Claims::give_back(SessionPtr session, LockHandle handle, std::function<void()> done) {
  auto plan = [this, session = std::move(session), handle](Draft& draft) {
    if (!sessions_.serves(draft, session->id)) return;
    for (const JobTable::Claim& claim : table_.claims_of(session->id, handle)) {
      const Job& job = *table_.find(claim.job);
      const Task& task = *job.task(claim.task);
      TaskState ended = task.state.ended();
      ++ended.released_attempts;
      if (claim_stands(draft, job, task)) end_attempt(draft, job, ended);
    }
    write_task_states(draft, session->author);
  };
  pipeline_.submit(std::move(plan), std::move(done));
}

void Claims::start_running(const ClaimName& name, JobId job) {
  running_[name] =
      poller_.declare({{Dependency::On::kRecord, Kind::kJob, std::string(table_.find(job)->record.key())}});
}

/// The commits that a failover lost may have held rows that a worker staged, so every task starts again.
void Claims::revoke_running() {
  while (!running_.empty()) claim_ended(running_.begin()->first, /*revoked=*/true);
}

/// After a failover the log has claims that no worker has: those just revoked, and those whose end was lost.
void Claims::give_back_strays() {
  for (const auto& [id, job] : table_.all()) {
    for (const Task& task : job.tasks) {
      SessionPtr session = task.state.claimed() ? sessions_.find(task.state.session) : nullptr;
      if (!session || running_.contains(task.claim()) || waiters_.contains(task.claim())) continue;
      give_back(std::move(session), task.state.handle);
    }
  }
}

void Claims::claim_ended(ClaimName name, bool revoked) {
  if (running_.erase(name) == 0 || !revoked) return;
  const SessionPtr session = sessions_.find(name.first);
  if (session && session->client != nullptr) session->client->notify(ClaimRevoked{name.second});
}

/// Ends the attempts that the client no longer has. They count as used.
void Claims::plan_move(Draft& draft, const SessionMove& move) const {
  // The session's last agent may be making or ending a claim at this moment.
  for (const Record& record : move.owned) {
    if (record.kind() == Kind::kWorker)
      draft.depend(Dependency::On::kPrefix, Kind::kTaskState, job_prefix(job_of(record)));
  }
  for (const JobTable::Claim& claim : table_.claims_of(move.session)) {
    const Job& job = *table_.find(claim.job);
    const Task& task = *job.task(claim.task);
    if (std::ranges::binary_search(move.kept, claim.name.second) || !claim_stands(draft, job, task)) continue;
    end_attempt(draft, job, task.state.ended());
  }
  write_task_states(draft, move.author);
}

void Claims::resumed(const SessionPtr& session, std::vector<LockHandle>& handles) {
  drop_waiters(*session, Error{Code::kCancelled, "the session was resumed; claim again"});
  for (const JobTable::Claim& claim : table_.claims_of(session->id)) {
    start_running(claim.name, claim.job);
    handles.push_back(claim.name.second);
  }
}

void Claims::closed(const Session& session) {
  drop_waiters(session, Error{Code::kSessionEnded, "the session ended while it waited for a task"});
  running_.erase(running_.lower_bound({session.id, {}}), running_.upper_bound({session.id, LockHandle{INT64_MAX}}));
}

}  // namespace muster::core
