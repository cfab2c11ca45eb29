#include "libclient/src/session/locks.h"

#include <set>

#include "libclient/base/path.h"

namespace muster::client {
namespace {

base::Error lock_error(base::Code code, const wire::Lock& request, std::string_view text) {
  return {code, "the lock " + base::quote(request.key) + " " + std::string(text)};
}

}  // namespace

LockId Locks::open(wire::Lock request, std::function<void()> on_lost) {
  const LockId id{++last_number_};
  Lock& lock = locks_.try_emplace(id, timers_).first->second;
  lock.request = std::move(request);
  lock.on_lost = std::move(on_lost);
  return id;
}

void Locks::close(LockId id) {
  auto node = locks_.extract(id);
  if (node.empty()) return;
  Lock& lock = node.mapped();
  if (lock.state == State::kHeld) unlock(lock.request.handle);
  if (lock.state == State::kLost) release_lost(lock);
  if (lock.done) fail_wait(lock, lock_error(base::Code::kCancelled, lock.request, "was closed"));
}

void Locks::close_all() {
  // Held locks need no release of their own: they go with the session's keys, in one transaction.
  for (auto& [id, lock] : locks_) {
    if (lock.state == State::kHeld) lock.state = State::kIdle;
  }
  while (!locks_.empty()) close(locks_.begin()->first);
}

void Locks::acquire(LockId id, Time wait_until, Time deadline, Done<wire::LockReply> done) {
  Lock& lock = locks_.at(id);
  switch (lock.state) {
    case State::kHeld:
      ++lock.count;
      return done(lock.grant);
    case State::kLost:
      return done(lock_error(base::Code::kSessionEnded, lock.request, "was lost; release it before taking it again"));
    case State::kWaiting:
    case State::kGranted:
      return done(lock_error(base::Code::kInvalid, lock.request,
                             "is already awaited on this handle; give each thread a handle of its own"));
    case State::kIdle:
      lock.state = State::kWaiting;
      lock.done = std::move(done);
      lock.deadline = std::max(wait_until, deadline);
      lock.request.handle = base::LockHandle{++last_number_};
      lock.call = calls_.send(lock.request, {.deadline = lock.deadline, .wait_until = wait_until},
                              [this, id](const auto& reply) { on_lock_reply(id, reply); });
  }
}

/// A grant reaches the caller only under a valid lease. Without one it waits in kGranted for the next renewal.
void Locks::on_lock_reply(LockId id, const base::Result<wire::LockReply>& reply) {
  Lock& lock = locks_.at(id);
  if (!reply) {
    // An agent that refuses takes the attempt out of the queue itself. One that did not answer may yet grant it.
    if (!is_transient(reply.error()) || !calls_.answered_call_was_sent()) lock.request.handle = {};
    lock.call = 0;
    base::Error error = reply.error();
    if (error.code == base::Code::kUnknownOutcome) error.code = base::Code::kUnavailable;
    return fail_wait(lock, error);
  }
  identity_.owns = true;
  lock.call = 0;
  lock.grant = *reply;
  if (lease_.valid(timers_.now())) return deliver_grant(lock);
  lock.state = State::kGranted;
  granted_.push_back(id);
  lock.timer.set(lock.deadline, [this, id] {
    Lock& late = locks_.at(id);
    fail_wait(late, lock_error(base::Code::kUnavailable, late.request, "was granted, but the session has no lease"));
  });
}

void Locks::deliver_grant(Lock& lock) {
  lock.timer.cancel();
  lock.state = State::kHeld;
  lock.count = 1;
  complete(lock.done, lock.grant);
}

void Locks::lease_renewed() {
  const std::vector<LockId> granted = std::exchange(granted_, {});
  for (const LockId id : granted) {
    const auto found = locks_.find(id);
    if (found != locks_.end() && found->second.state == State::kGranted) deliver_grant(found->second);
  }
}

void Locks::cancel(LockId id) {
  Lock& lock = locks_.at(id);
  if (lock.done) fail_wait(lock, lock_error(base::Code::kCancelled, lock.request, "is no longer awaited"));
}

/// Ends a wait with `error`, and leaves the queue if the agent may have heard of the attempt.
void Locks::fail_wait(Lock& lock, const base::Error& error) {
  if (lock.request.handle != base::LockHandle{} && (lock.call == 0 || calls_.was_sent(lock.call))) unlock(lock);
  lock.request.handle = {};
  calls_.drop(lock.call);
  lock.timer.cancel();
  lock.state = State::kIdle;
  complete(lock.done, error);
}

void Locks::release(LockId id, Time deadline, const Done<base::Position>& done) {
  Lock& lock = locks_.at(id);
  if (lock.count == 0) return done(lock_error(base::Code::kInvalid, lock.request, "is not held by this handle"));
  const bool lost = lock.state == State::kLost;
  if (--lock.count == 0) {
    lock.state = State::kIdle;
    if (!lost) return unlock(lock, deadline, done);
    release_lost(lock);
  }
  if (lost) return done(lock_error(base::Code::kSessionEnded, lock.request, "was lost: " + lock.loss));
  done(lock.grant.at);
}

void Locks::unlock(Lock& lock, Time deadline, Done<base::Position> done) {
  unlock(lock.request.handle, deadline, std::move(done));
  lock.request.handle = {};
}

void Locks::unlock(base::LockHandle handle, Time deadline, Done<base::Position> done) {
  calls_.send(wire::Unlock{handle}, {.deadline = deadline, .repeat = Repeat::kUntilDone},
              [done = std::move(done)](const base::Result<base::Position>& reply) {
                const bool gone_anyway = !reply && reply.error().code == base::Code::kSessionEnded;
                done(gone_anyway ? base::Position{} : reply);
              });
}

base::Revision Locks::token(LockId id) const {
  const Lock& lock = locks_.at(id);
  return lock.state == State::kHeld && lease_.valid(timers_.now()) ? lock.grant.token : 0;
}

Time Locks::deadline(LockId id) const {
  const Lock& lock = locks_.at(id);
  if (lock.state == State::kHeld) return lease_.end();
  return lock.state == State::kLost ? lock.deadline : Time{};
}

std::vector<base::LockHandle> Locks::handles() const {
  std::vector<base::LockHandle> handles;
  for (const auto& [id, lock] : locks_) {
    if (lock.request.handle != base::LockHandle{}) handles.push_back(lock.request.handle);
  }
  return handles;
}

bool Locks::any_held() const {
  return std::ranges::any_of(locks_, [](const auto& pair) { return pair.second.state == State::kHeld; });
}

bool Locks::all_granted_in(const std::vector<base::LockHandle>& queued) const {
  const std::set listed(queued.begin(), queued.end());
  return std::ranges::all_of(locks_, [&](const auto& pair) {
    const Lock& lock = pair.second;
    return (lock.state != State::kHeld && lock.state != State::kGranted) || listed.contains(lock.request.handle);
  });
}

void Locks::release_strays(const std::vector<base::LockHandle>& queued) {
  std::set strays(queued.begin(), queued.end());
  for (const base::LockHandle known : handles()) strays.erase(known);
  for (const base::LockHandle stray : strays) unlock(stray);
}

void Locks::lose_all(const base::Error& error, bool unsent_too) {
  // Every holder is marked before anyone is told, since being told may lead to a release and so to a new session.
  std::vector<LockId> losers;
  std::vector<LockId> waiters;
  for (auto& [id, lock] : locks_) {
    if (lock.done && (unsent_too || lock.call == 0 || calls_.was_sent(lock.call))) waiters.push_back(id);
    if (lock.state != State::kHeld) continue;
    losers.push_back(id);
    lock.loss = error.message;
    lose(id, lock);
  }
  for (const LockId id : losers) {
    if (locks_.contains(id)) std::function(locks_.at(id).on_lost)();
  }
  for (const LockId id : waiters) {
    if (locks_.contains(id) && locks_.at(id).done) fail_wait(locks_.at(id), error);
  }
}

void Locks::lose(LockId id, Lock& lock) {
  lock.state = State::kLost;
  lock.deadline = std::min(lease_.end(), timers_.now() + lease_.time_to_stop());
  ++stopping_count_;
  lock.timer.set(lock.deadline, [this, id] { release_lost(locks_.at(id)); });
}

/// Lets others have a lost lock, once its holder has released it or its time to stop has passed.
void Locks::release_lost(Lock& lock) {
  if (lock.request.handle == base::LockHandle{}) return;
  lock.timer.cancel();
  unlock(lock);
  if (--stopping_count_ == 0) on_all_stopped_();
}

}  // namespace muster::client
