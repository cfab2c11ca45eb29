#include "agent/core/jobs/claims.h"

#include <algorithm>

#include "agent/core/jobs/attempts.h"
#include "libclient/base/path.h"

namespace muster::core {
namespace {

Error no_task(const wire::Claim& asked) {
  return {Code::kBusy, "no task of the type " + base::quote(asked.type) + " is waiting"};
}

Error no_more_tasks() { return {Code::kCancelled, "the job has no more tasks"}; }

}  // namespace

template <class Suffices>
bool Claims::find_job(const Waiter& waiter, Suffices suffices) const {
  const auto offers = [&](const Job* job) {
    return job != nullptr && !job->ready.empty() && job->stored.info.type == waiter.asked.type &&
           context_.now < job->deadline && job->allows(context_.access, waiter.request->peer(), Right::kWrite) &&
           suffices(*job);
  };
  if (waiter.asked.job != JobId{}) return offers(table_.find(waiter.asked.job));
  const JobTable::Active& offering = table_.offering();
  for (auto rank = offering.lower_bound({waiter.asked.type, INT64_MIN, {}});
       rank != offering.end() && std::get<std::string>(*rank) == waiter.asked.type; ++rank) {
    if (offers(table_.find(std::get<JobId>(*rank)))) return true;
  }
  return false;
}

class Claims::ClaimOperation final : public Operation {
 public:
  ClaimOperation(Claims& claims, WaiterPtr waiter)
      : Operation(Mode::kWrite, std::max(waiter->give_up, claims.context_.deadline(waiter->asked.timeout_ms))),
        claims_(claims),
        waiter_(std::move(waiter)) {}

  void plan(Draft& draft) override {
    // Where the log was pruned, the last plan may have committed unseen.
    if (taken_ && stands(draft, *taken_)) return;
    const bool beaten = std::exchange(taken_, std::nullopt).has_value();
    refusal_.reset();
    if (waiter_->request) claims_.find_job(*waiter_, [&](const Job& job) { return take(draft, job, beaten); });
  }

  void finish() override {
    stop_trying();
    const WaiterPtr& waiter = waiter_;
    if (!waiter->request) {
      if (taken_) claims_.give_back(waiter->session, waiter->asked.handle);
    } else if (taken_) {
      const Job& job = *claims_.table_.find(taken_->job);
      const Task& task = job.tasks.at(taken_->task);
      waiter->request->reply_with([of = *taken_, label = job.stored.info.label, prefix = job.stored.info.prefix,
                                   source = task.source, text = task.text, at = claims_.context_.replica.position()] {
        return wire::ClaimReply{of, label, prefix, text, at};
      });
      claims_.running_[waiter->name()] = std::move(waiter->interest);
      claims_.end_wait(waiter, std::nullopt);
    } else if (refusal_) {
      claims_.end_wait(waiter, refusal_);
    } else {
      claims_.tried_in_vain(waiter);
    }
    claims_.offer_soon(waiter->asked.type);
  }

  void fail(const Error& error) override {
    stop_trying();
    // Whatever became of the claim, it is given back, so the outcome is known.
    if (waiter_->request) claims_.end_wait(waiter_, known_failure(error, claims_.context_));
    claims_.give_back(waiter_->session, waiter_->asked.handle);
    claims_.offer_soon(waiter_->asked.type);
  }

 private:
  void stop_trying() { --claims_.lines_.at(waiter_->asked.type).trying; }

  bool stands(Draft& draft, const base::Attempt& of) const {
    const Job* job = claims_.table_.find(of.job);
    const Task* task = job != nullptr ? job->find(of) : nullptr;
    return task != nullptr && task->claim() == waiter_->name() && claim_stands(draft, *job, *task);
  }

  /// Says whether the job had a task left. A draft takes them in a circle, so it meets none twice.
  bool take(Draft& draft, const Job& job, bool beaten) {
    Cursor& cursor = claims_.cursors_[job.id()];
    if (std::exchange(cursor.draft, draft.number()) != draft.number()) {
      cursor.taken = 0;
      // Another agent took the last choice, so this one moves its workers to another part of the job.
      if (beaten) cursor.next = claims_.context_.make_id<std::int64_t>() % std::ssize(job.tasks);
    }
    if (cursor.taken == job.ready.size() || draft.get(Kind::kJob, job.record.key()) != job.record) return false;
    refusal_ = claims_.sessions_.enrol(draft, *waiter_->session);
    if (refusal_) return true;
    const auto found = job.ready.lower_bound(cursor.next);
    const std::int64_t index = found != job.ready.end() ? *found : *job.ready.begin();
    cursor.next = index + 1;
    ++cursor.taken;
    taken_ = begin_attempt(draft, job, job.tasks.at(index), waiter_->name(), waiter_->session->author);
    return true;
  }

  Claims& claims_;
  WaiterPtr waiter_;
  std::optional<base::Attempt> taken_;
  std::optional<Error> refusal_;
};

Claims::Claims(Context& context, Router& router, Pipeline& pipeline, Sessions& sessions, JobTable& table)
    : context_(context), pipeline_(pipeline), sessions_(sessions), table_(table) {
  router.on(*this, &Claims::claim);
  router.on(*this, &Claims::unclaim);
  table.listen([this](JobId id) { changed(id); });
  table.listen_to_claims([this](ClaimName name, const Job& job) {
    if (running_.erase(name) > 0 && !job.active()) revoke(name);
  });
}

void Claims::claim(Request request, wire::Claim message) {
  const auto session = Sessions::owner(request.connection());
  if (!session) return request.fail(session.error());
  const ClaimName name{(*session)->id, message.handle};
  if (message.handle <= base::LockHandle{} || waiters_.contains(name) || running_.contains(name)) {
    return request.fail({Code::kInvalid, "claim: 'handle' must be above 0, and not in use"});
  }
  if (message.type.empty() || message.type.size() > base::kMaxNameBytes) {
    return request.fail({Code::kInvalid, "claim: 'type' must have from 1 to 255 bytes"});
  }
  const auto waiter = waiters_[name] = std::make_shared<Waiter>(context_.timers);
  waiter->session = *session;
  waiter->give_up = message.wait_ms ? context_.after_ms(*message.wait_ms) : kNever;
  waiter->asked = std::move(message);
  waiter->request.emplace(std::move(request));
  waiter->turn = ++last_turn_;
  waiter->interest = Share(context_.interest);
  try_for(waiter);
}

void Claims::unclaim(Request request, wire::Unclaim message) {
  const std::shared_ptr<Session> session = request.connection().session;
  if (const auto waiter = waiters_.find({session->id, message.handle}); waiter != waiters_.end()) {
    end_wait(waiter->second, Error{Code::kCancelled, "the wait was cancelled"});
  }
  running_.erase({session->id, message.handle});
  give_back(session, message.handle, [this, asked = std::make_shared<Request>(std::move(request))] {
    asked->reply(context_.replica.position());
  });
}

bool Claims::is_hopeless(const Waiter& waiter) const {
  if (waiter.asked.job == JobId{}) return false;
  const Job* job = table_.find(waiter.asked.job);
  return job == nullptr || !job->active() || job->loaded() || job->stored.info.type != waiter.asked.type;
}

void Claims::try_for(const WaiterPtr& waiter) {
  Line& line = lines_[waiter->asked.type];
  line.idle.erase(waiter->turn);
  ++line.trying;
  waiter->patience.cancel();
  pipeline_.submit(std::make_unique<ClaimOperation>(*this, waiter));
}

void Claims::tried_in_vain(const WaiterPtr& waiter) {
  if (is_hopeless(*waiter)) return end_wait(waiter, no_more_tasks());
  if (context_.now >= waiter->give_up) {
    // A task that came while the try was in flight still counts.
    const bool came = find_job(*waiter, [](const Job& /*job*/) { return true; });
    return came ? try_for(waiter) : end_wait(waiter, no_task(waiter->asked));
  }
  lines_.at(waiter->asked.type).idle[waiter->turn] = waiter;
  if (waiter->give_up == kNever) return;
  waiter->patience.set(waiter->give_up, [this, weak = std::weak_ptr(waiter)] {
    const WaiterPtr impatient = weak.lock();
    end_wait(impatient, no_task(impatient->asked));
  });
}

/// Once for all the tries and changes of a batch.
void Claims::offer_soon(const std::string& type) {
  if (!to_offer_.insert(type).second) return;
  offering_.set(context_.now, [this] {
    for (const std::string& each : std::exchange(to_offer_, {})) offer(each);
  });
}

/// Wakes as many waiters as there are tasks for, and forgets a line with none.
void Claims::offer(const std::string& type) {
  const auto line = lines_.find(type);
  if (line == lines_.end()) return;
  auto& [idle, trying] = line->second;
  for (auto next = idle.begin(); next != idle.end();) {
    const WaiterPtr waiter = next->second;
    std::size_t ready = 0;
    const auto has_spare = [&](const Job& job) { return (ready += job.ready.size()) > line->second.trying; };
    if (find_job(*waiter, has_spare)) {
      try_for(waiter);
    } else if (ready > 0) {
      break;  // Each try that ends has this run again, so nobody is passed over for good.
    }
    next = idle.upper_bound(waiter->turn);
  }
  if (idle.empty() && trying == 0) lines_.erase(line);
}

void Claims::changed(JobId id) {
  const Job* job = table_.find(id);
  if (job != nullptr && !job->ready.empty()) return offer_soon(job->stored.info.type);
  if (job != nullptr && job->active() && !job->loaded()) return;
  cursors_.erase(id);
  std::vector<WaiterPtr> hopeless;
  for (const auto& [name, waiter] : waiters_) {
    if (waiter->asked.job == id) hopeless.push_back(waiter);
  }
  for (const WaiterPtr& waiter : hopeless) end_wait(waiter, no_more_tasks());
}

void Claims::end_wait(const WaiterPtr& waiting, const std::optional<Error>& error) {
  // The reference may be to the entry that this erases.
  const WaiterPtr waiter = waiting;  // NOLINT(performance-unnecessary-copy-initialization)
  if (error) waiter->request->fail(*error);
  waiter->request.reset();
  waiter->patience.cancel();
  waiter->interest = {};
  waiters_.erase(waiter->name());
  const auto line = lines_.find(waiter->asked.type);
  if (line == lines_.end()) return;
  line->second.idle.erase(waiter->turn);
  if (line->second.idle.empty() && line->second.trying == 0) lines_.erase(line);
}

void Claims::drop_waiters(const Session& session, const std::optional<Error>& error) {
  for (auto next = waiters_.lower_bound({session.id, {}}); next != waiters_.end() && next->first.first == session.id;
       next = waiters_.lower_bound({session.id, {}})) {
    end_wait(next->second, error);
  }
}

void Claims::give_back(std::shared_ptr<Session> session, base::LockHandle handle, std::function<void()> done) {
  pipeline_.submit(
      [this, session = std::move(session), handle](Draft& draft) {
        if (!sessions_.serves(draft, session->id)) return;
        for (const JobTable::Standing& claim : table_.claims_of(session->id, handle)) {
          const Job& job = *table_.find(claim.job);
          const Task& task = job.tasks.at(claim.task);
          StoredTask ended = task.stored.ended();
          ++ended.forgiven;
          if (claim_stands(draft, job, task)) end_attempt(draft, job, ended, session->author);
        }
      },
      std::move(done));
}

void Claims::resumed(const std::shared_ptr<Session>& session) {
  drop_waiters(*session, Error{Code::kCancelled, "the session was resumed; claim again"});
  for (const auto& claim : table_.claims_of(session->id)) running_[claim.name] = Share(context_.interest);
}

void Claims::closed(Session& session) {
  drop_waiters(session, Error{Code::kSessionEnded, "the session ended while it waited for a task"});
  running_.erase(running_.lower_bound({session.id, {}}),
                 running_.upper_bound({session.id, base::LockHandle{INT64_MAX}}));
}

void Claims::revoke(const ClaimName& name) {
  const std::shared_ptr<Session> session = sessions_.find(name.first);
  if (!session || session->connection == nullptr) return;
  session->connection->send(
      [revoked = wire::Revoked{name.second}](std::string& out) { wire::write_notification(out, revoked); });
}

void Claims::reloaded() {
  absl::erase_if(running_, [&](const auto& entry) {
    const bool gone = table_.claims_of(entry.first.first, entry.first.second).empty();
    if (gone) revoke(entry.first);
    return gone;
  });
}

}  // namespace muster::core
