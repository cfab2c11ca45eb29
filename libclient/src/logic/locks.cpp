#include "libclient/src/logic/locks.h"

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
  locks_.emplace(id, Lock{.request = std::move(request), .on_lost = std::move(on_lost)});
  return id;
}

void Locks::close(LockId id) {
  auto node = locks_.extract(id);
  if (node.empty()) return;
  Lock& lock = node.mapped();
  if (lock.state == State::kHeld) unlock(lock.request.handle);
  if (lock.state == State::kLost) yield(lock);
  if (lock.done) give_up(lock, lock_error(base::Code::kCancelled, lock.request, "was closed"));
}

void Locks::close_all() {
  // Held locks need no release of their own: they go with the session's keys, in one transaction.
  for (auto& [id, lock] : locks_) {
    if (lock.state == State::kHeld) lock.state = State::kIdle;
  }
  for (const LockId id : ids()) close(id);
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
      lock.call = context_.calls.send(lock.request, {.deadline = lock.deadline, .wait_until = wait_until},
                                      [this, id](const auto& reply) { answered(id, reply); });
  }
}

void Locks::answered(LockId id, const base::Result<wire::LockReply>& reply) {
  Lock& lock = locks_.at(id);
  if (!reply) {
    // An agent that refuses clears the place itself, but a silent one may yet grant it.
    if (!is_passing(reply.error()) || !context_.calls.answered_call_was_sent()) lock.request.handle = {};
    lock.call = 0;
    base::Error error = reply.error();
    if (error.code == base::Code::kUnknownOutcome) error.code = base::Code::kUnavailable;
    return give_up(lock, error);
  }
  context_.owns = true;
  lock.call = 0;
  lock.grant = *reply;
  if (context_.lease.valid(context_.now())) return hand_over(lock);
  lock.state = State::kGranted;
  granted_.push_back(id);
  context_.timers.set(lock.timer, lock.deadline, [this, id] {
    Lock& late = locks_.at(id);
    give_up(late, lock_error(base::Code::kUnavailable, late.request, "was granted, but the session has no lease"));
  });
}

void Locks::hand_over(Lock& lock) {
  context_.timers.cancel(lock.timer);
  lock.state = State::kHeld;
  lock.count = 1;
  std::exchange(lock.done, {})(lock.grant);
}

void Locks::lease_renewed() {
  for (const LockId id : std::exchange(granted_, {})) {
    const auto found = locks_.find(id);
    if (found != locks_.end() && found->second.state == State::kGranted) hand_over(found->second);
  }
}

void Locks::cancel(LockId id) {
  Lock& lock = locks_.at(id);
  if (lock.done) give_up(lock, lock_error(base::Code::kCancelled, lock.request, "is no longer awaited"));
}

void Locks::give_up(Lock& lock, const base::Error& error) {
  const base::LockHandle handle = std::exchange(lock.request.handle, {});
  if (handle != base::LockHandle{} && (lock.call == 0 || context_.calls.was_sent(lock.call))) unlock(handle);
  context_.calls.drop(std::exchange(lock.call, 0));
  context_.timers.cancel(lock.timer);
  lock.state = State::kIdle;
  std::exchange(lock.done, {})(error);
}

void Locks::release(LockId id, Time deadline, const Done<base::Position>& done) {
  Lock& lock = locks_.at(id);
  if (lock.count == 0) return done(lock_error(base::Code::kInvalid, lock.request, "is not held by this handle"));
  const bool lost = lock.state == State::kLost;
  if (--lock.count == 0) {
    lock.state = State::kIdle;
    if (!lost) return unlock(std::exchange(lock.request.handle, {}), deadline, done);
    yield(lock);
  }
  if (lost) return done(lock_error(base::Code::kSessionEnded, lock.request, "was lost before its release"));
  done(lock.grant.at);
}

void Locks::unlock(base::LockHandle handle, Time deadline, Done<base::Position> done) {
  context_.calls.send(wire::Unlock{handle}, {.deadline = deadline, .repeat = Repeat::kUntilDone},
                      [done = std::move(done)](const base::Result<base::Position>& reply) {
                        const bool gone_anyway = !reply && reply.error().code == base::Code::kSessionEnded;
                        gone_anyway ? done(base::Position{}) : done(reply);
                      });
}

base::Revision Locks::token(LockId id) const {
  const Lock& lock = locks_.at(id);
  return lock.state == State::kHeld && context_.lease.valid(context_.now()) ? lock.grant.token : 0;
}

Time Locks::deadline(LockId id) const {
  const Lock& lock = locks_.at(id);
  if (lock.state == State::kHeld) return context_.lease.end();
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

bool Locks::all_granted_in(const std::vector<base::LockHandle>& places) const {
  const std::set listed(places.begin(), places.end());
  return std::ranges::all_of(locks_, [&](const auto& pair) {
    const Lock& lock = pair.second;
    return (lock.state != State::kHeld && lock.state != State::kGranted) || listed.contains(lock.request.handle);
  });
}

void Locks::release_strays(const std::vector<base::LockHandle>& places) {
  std::set strays(places.begin(), places.end());
  for (const base::LockHandle known : handles()) strays.erase(known);
  for (const base::LockHandle stray : strays) unlock(stray);
}

void Locks::lose_all(const base::Error& error, bool unsent_too) {
  // Every holder is marked before anyone is told, since being told may lead to a release and so to a new session.
  std::vector<LockId> losers;
  std::vector<LockId> waiters;
  for (auto& [id, lock] : locks_) {
    if (lock.done && (unsent_too || lock.call == 0 || context_.calls.was_sent(lock.call))) waiters.push_back(id);
    if (lock.state != State::kHeld) continue;
    losers.push_back(id);
    lose(id, lock);
  }
  for (const LockId id : losers) {
    if (locks_.contains(id)) std::function(locks_.at(id).on_lost)();
  }
  for (const LockId id : waiters) {
    if (locks_.contains(id) && locks_.at(id).done) give_up(locks_.at(id), error);
  }
}

void Locks::lose(LockId id, Lock& lock) {
  lock.state = State::kLost;
  lock.deadline = std::min(context_.lease.end(), context_.now() + context_.lease.time_to_stop());
  ++yielding_;
  context_.timers.set(lock.timer, lock.deadline, [this, id] { yield(locks_.at(id)); });
}

void Locks::yield(Lock& lock) {
  if (lock.request.handle == base::LockHandle{}) return;
  context_.timers.cancel(lock.timer);
  unlock(std::exchange(lock.request.handle, {}));
  if (--yielding_ == 0) on_yielded_();
}

std::vector<LockId> Locks::ids() const {
  std::vector<LockId> ids;
  ids.reserve(locks_.size());
  for (const auto& [id, lock] : locks_) ids.push_back(id);
  return ids;
}

}  // namespace muster::client
