#include "agent/core/locks/locks.h"

#include <fmt/format.h>

#include "agent/core/commit/key_rules.h"
#include "libclient/base/path.h"

namespace muster::core {
namespace {

/// The error for a contender that asks for another limit than the first in the queue has.
std::optional<Error> check_limit(std::string_view lock, std::int64_t theirs, std::int64_t asked) {
  if (theirs == asked || theirs == kUnknownLimit) return std::nullopt;
  return Error{Code::kInvalid, fmt::format("the lock {} is in use with the limit {}, not {}; all its users must agree",
                                           base::quote(lock), theirs, asked)};
}

std::optional<Error> check(const Principal& principal, LockRequest& wanted) {
  if (wanted.handle <= LockHandle{}) return Error{Code::kInvalid, "lock: 'handle' must be above 0"};
  if (wanted.mode.limit < 1) return Error{Code::kInvalid, "a lock's limit must be at least 1"};
  if (wanted.mode.shared && (wanted.mode.limit != 1 || !wanted.value.empty())) {
    return Error{Code::kInvalid, "a shared lock takes no limit and publishes no value"};
  }
  if (auto error = principal.authorize(Right::kWrite, wanted.key)) return error;
  return check_value(wanted.key, wanted.value);
}

}  // namespace

/// Adds the handle's record to the queue. That reads no other contender's record, so contenders never conflict with
/// each other. A try is the exception, since it must write nothing unless it gets the lock.
class Locks::EnqueueOperation final : public Operation {
 public:
  EnqueueOperation(Locks& locks, PlacePtr place, const LockRequest& wanted, Instant give_up_at)
      : Operation(Mode::kWrite, std::max(give_up_at, place->waiting->deadline())),
        locks_(locks),
        place_(std::move(place)),
        record_({.kind = Kind::kLock,
                 .key = place_->record_key(),
                 .value = wanted.value,
                 .detail = lock_detail(wanted.mode),
                 .owner = place_->session->id,
                 .author = place_->session->author}),
        mode_(wanted.mode),
        only_try_(wanted.wait_ms && *wanted.wait_ms <= 0),
        give_up_at_(give_up_at),
        charge_(place_->waiting->take_charge()) {}

  void plan(Draft& draft) override {
    refusal_.reset();
    if (!locks_.is_current(place_) || draft.get(Kind::kLock, record_.key())) return;
    if (only_try_) refusal_ = check_free(draft);
    if (!refusal_) refusal_ = locks_.sessions_.ensure_stored(draft, *place_->session);
    if (refusal_) return;
    draft.put(record_, {});
    refusal_ = locks_.quota_.check(draft, Quota::Use::kLock);
    if (refusal_) draft.roll_back();
  }

  void finish() override {
    if (!locks_.is_current(place_)) return;
    if (refusal_) return locks_.drop_place(place_, *refusal_);
    locks_.joined(place_, mode_, give_up_at_);
  }

  void fail(const Error& error) override {
    if (!locks_.is_current(place_)) return;
    // The record is removed whether it committed or not, so the outcome is known.
    locks_.leave(place_, locks_.pipeline_.as_not_done(error),
                 [charge = std::make_shared<MemoryCharge>(std::move(charge_))] {});
  }

 private:
  std::optional<Error> check_free(Draft& draft) const {
    if (draft.get(Kind::kMarker, kPauseKey)) return locks_.busy(place_->lock);
    std::int64_t ahead = 0;
    for (const Record& other : draft.with_prefix(Kind::kLock, lock_prefix(place_->lock))) {
      if (lock_of(other) != place_->lock) continue;
      const LockMode theirs = mode_of(other);
      if (!is_granted(mode_, ++ahead, theirs)) {
        return check_limit(place_->lock, theirs.limit, mode_.limit).value_or(locks_.busy(place_->lock));
      }
    }
    return std::nullopt;
  }

  Locks& locks_;
  PlacePtr place_;
  Record record_;
  LockMode mode_;
  bool only_try_;
  Instant give_up_at_;
  MemoryCharge charge_;  ///< It lasts until the pipeline is rid of this operation, and of the removal that may follow.
  std::optional<Error> refusal_;
};

Locks::Locks(const Common& common, const FailoverGuard& guard, Poller& poller, const Sessions& sessions)
    : Common(common),
      guard_(guard),
      poller_(poller),
      sessions_(sessions),
      subscriptions_{lock_table_.granted.subscribe(std::bind_front(&Locks::granted, this)),
                     lock_table_.moved.subscribe(std::bind_front(&Locks::moved, this)),
                     sessions.moving.subscribe(std::bind_front(&Locks::plan_move, this)),
                     sessions.resumed.subscribe(std::bind_front(&Locks::resumed, this)),
                     sessions.detached.subscribe(std::bind_front(&Locks::detached, this)),
                     sessions.closed.subscribe(std::bind_front(&Locks::closed, this))} {}

void Locks::lock(Request<Grant> request, LockRequest wanted) {
  if (auto error = check(request.principal(), wanted)) return request.reply(*error);
  const Result<SessionPtr> session = Sessions::owner(request.client());
  if (!session) return request.reply(session.error());

  if (const auto old = places_.find({(*session)->id, wanted.handle}); old != places_.end()) {
    const std::string& lock = old->second->lock;
    if (lock != wanted.key) {
      return request.reply(Error{Code::kInvalid, "the handle has a place at the lock " + base::quote(lock)});
    }
    end_wait(*old->second, Error{Code::kCancelled, "a later request took over the handle"});
  }
  const PlacePtr place = add_place(*session, wanted.handle, wanted.key);
  place->waiting.emplace(std::move(request));
  const Instant give_up_at = wanted.wait_ms ? timers_.after_ms(*wanted.wait_ms) : kNever;
  pipeline_.submit(std::make_unique<EnqueueOperation>(*this, place, wanted, give_up_at));
}

void Locks::unlock(Request<Position> request, LockHandle handle) {
  const auto found = places_.find({request.client().session->id, handle});
  auto done = reply_with_position(std::move(request), replica_);
  if (found == places_.end()) return pipeline_.after_sync(std::move(done));
  const PlacePtr place = found->second;
  leave(place, {Code::kCancelled, "the wait was cancelled"}, std::move(done));
}

Locks::PlacePtr Locks::add_place(SessionPtr session, LockHandle handle, std::string lock) {
  auto place = std::make_shared<Place>(timers_);
  place->session = std::move(session);
  place->handle = handle;
  place->lock = std::move(lock);
  return places_[place->name()] = place;
}

std::vector<Locks::PlacePtr> Locks::places_of(SessionId session) const {
  std::vector<PlacePtr> found;
  for (auto next = places_.lower_bound({session, {}}); next != places_.end() && next->first.first == session; ++next) {
    found.push_back(next->second);
  }
  return found;
}

/// A place stops being current when its handle is unlocked, or is used in a later request.
bool Locks::is_current(const PlacePtr& place) const {
  const auto found = places_.find(place->name());
  return found != places_.end() && found->second == place;
}

/// The place's record is committed. It is granted now, or it waits for those ahead of it to leave.
void Locks::joined(const PlacePtr& place, LockMode mode, Instant give_up_at) {
  const Record record = replica_.records().find(Kind::kLock, place->record_key());
  const Contender& contender = *lock_table_.find(place->lock, record.revision());
  // A shared place must never be granted to a request for an exclusive one.
  if (contender.mode != mode)
    return leave(place, {Code::kInvalid, "the handle had a place with another mode or limit"});
  place->queued = true;
  if (contender.held) granted(record);
  if (!place->waiting) return;
  if (auto error = check_limit(place->lock, lock_table_.first(place->lock)->mode.limit, mode.limit))
    return leave(place, *error);
  place->interest = interest_of(record);
  if (give_up_at == kNever) return;
  place->wait_timer.set(give_up_at, [this, name = place->name()] {
    const PlacePtr late = places_.at(name);
    leave(late, busy(late->lock));
  });
}

/// The place of this record, if a client of this agent is waiting there.
Locks::PlacePtr Locks::waiting_at(const Record& record) const {
  const auto found = places_.find({record.owner(), handle_of(record)});
  return found != places_.end() && found->second->queued && found->second->waiting ? found->second : nullptr;
}

/// A waiter gains a lock only when another contender leaves, and an exclusive one not before the one just ahead has. So
/// a hand-over wakes one agent, however many wait. The interest names that contender's session and not its handle,
/// which is new each time, so that it is often declared already.
Poller::Interest Locks::interest_of(const Record& waiter) {
  const std::string_view lock = lock_of(waiter);
  const bool is_exclusive = lock_table_.find(lock, waiter.revision())->mode == LockMode{};
  const Contender* ahead = is_exclusive ? lock_table_.ahead_of(lock, waiter.revision()) : nullptr;
  // It is this agent that takes its own clients out of the queue.
  if (ahead != nullptr && sessions_.find(ahead->record.owner())) return {};
  // An agent that polls follows the whole queue, since it polls faster while that moves.
  if (poller_.polls()) return poller_.declare({{Dependency::On::kPrefix, Kind::kLock, lock_prefix(lock)}});
  return poller_.declare({{Dependency::On::kDelete, Kind::kLock,
                           ahead != nullptr ? lock_prefix(lock, ahead->record.owner()) : lock_prefix(lock)}});
}

void Locks::moved(const Record& record) {
  if (const PlacePtr place = waiting_at(record)) place->interest = interest_of(record);
}

void Locks::granted(const Record& record) {
  const PlacePtr place = waiting_at(record);
  if (!place) return;
  if (guard_.is_outdated(record.revision())) return renew_token(place);
  end_wait(*place, Grant{record.revision(), replica_.position()});
}

/// The waiter reached the head of the queue just before a failover, and was never told. It joins the queue again.
void Locks::renew_token(const PlacePtr& place) {
  pipeline_.submit([this, place](Draft& draft) {
    if (!is_current(place) || !place->waiting || !sessions_.serves(draft, place->session->id)) return;
    const Record record = draft.get(Kind::kLock, place->record_key());
    if (record && record.committed() && guard_.is_outdated(record.revision()))
      draft.put(record.uncommitted_copy(), record);
  });
}

Error Locks::busy(std::string_view lock) const {
  const std::int64_t pause_ms = guard_.pause_remaining_ms();
  if (pause_ms == 0) return {Code::kBusy, "the lock " + base::quote(lock) + " is held by another"};
  return {Code::kBusy, fmt::format("the database failed over and may have lost a grant of the lock {}, so none is "
                                   "made for another {} s",
                                   base::quote(lock), (pause_ms + 999) / 1000)};
}

/// With no answer, the request is dropped, because its client has gone.
void Locks::end_wait(Place& place, std::optional<Result<Grant>> answer) {
  if (place.waiting && answer) place.waiting->reply(std::move(*answer));
  place.waiting.reset();
  place.wait_timer.cancel();
  place.interest = {};
}

void Locks::drop_place(const PlacePtr& place, const Error& error) {
  end_wait(*place, error);
  places_.erase(place->name());
}

/// Drops the place, and removes its record if it has one.
void Locks::leave(const PlacePtr& place, const Error& error, std::function<void()> done) {
  drop_place(place, error);
  pipeline_.submit(
      [this, place](Draft& draft) {
        // If the session has moved, its new agent may have granted this very record.
        if (!sessions_.serves(draft, place->session->id)) return;
        if (const Record record = draft.get(Kind::kLock, place->record_key()))
          erase_contender(draft, lock_table_, record, Cause::kReleased);
      },
      std::move(done));
}

void Locks::plan_move(Draft& draft, const SessionMove& move) const {
  for (const Record& record : move.owned) {
    if (record.kind() == Kind::kLock && !std::ranges::binary_search(move.kept, handle_of(record))) {
      erase_contender(draft, lock_table_, record, Cause::kDropped);
    }
  }
}

/// Makes the session's places agree with its records.
void Locks::resumed(const SessionPtr& session, std::vector<LockHandle>& handles) {
  for (const PlacePtr& place : places_of(session->id)) {
    if (replica_.records().find(Kind::kLock, place->record_key())) continue;
    drop_place(place, {Code::kCancelled, "the session was resumed without this handle"});
  }
  for (const Record& record : replica_.records().owned_by(session->id)) {
    if (record.kind() != Kind::kLock) continue;
    const LockHandle handle = handles.emplace_back(handle_of(record));
    if (!places_.contains({session->id, handle})) add_place(session, handle, std::string(lock_of(record)));
  }
}

void Locks::detached(const Session& session) {
  for (const PlacePtr& place : places_of(session.id)) end_wait(*place, std::nullopt);
}

void Locks::closed(const Session& session) {
  for (const PlacePtr& place : places_of(session.id)) {
    drop_place(place, {Code::kSessionEnded, "the session ended while it waited for the lock"});
  }
}

}  // namespace muster::core
