#include "agent/core/locks.h"

#include <fmt/format.h>

#include "agent/core/key_rules.h"
#include "libclient/base/path.h"

namespace muster::core {
namespace {

constexpr std::size_t kMaxListedContenders = 100'000;

Error lock_busy(std::string_view lock) {
  return {Code::kBusy, "the lock " + base::quote(lock) + " is held by another"};
}

Error limits_differ(std::string_view lock, std::int64_t theirs, std::int64_t asked) {
  return {Code::kInvalid, fmt::format("the lock {} is in use with the limit {}, not {}; all its users must agree",
                                      base::quote(lock), theirs, asked)};
}

}  // namespace

/// Adds the handle's record. That reads no other contender's, so contenders never conflict, unless it is only a try.
class Locks::JoinOperation final : public Operation {
 public:
  JoinOperation(Locks& locks, PlacePtr place, const wire::Lock& message, Instant its_deadline, Cost cost)
      : Operation(Mode::kWrite, its_deadline),
        locks_(locks),
        place_(std::move(place)),
        record_({.kind = Kind::kLock,
                 .key = lock_record_key(place_->lock, place_->session->id, place_->handle),
                 .value = message.value,
                 .detail = lock_detail(message.limit),
                 .owner = place_->session->id,
                 .author = place_->session->author}),
        limit_(message.limit),
        only_try_(message.wait_ms && *message.wait_ms <= 0),
        give_up_(message.wait_ms ? locks.context_.after_ms(*message.wait_ms) : kNever),
        cost_(std::move(cost)) {}

  void plan(Draft& draft) override {
    refusal_.reset();
    if (!locks_.is_current(place_) || draft.get(Kind::kLock, record_.key())) return;
    if (only_try_) refusal_ = try_refusal(draft);
    if (!refusal_) refusal_ = locks_.sessions_.enrol(draft, *place_->session);
    if (!refusal_) draft.put(record_, {});
  }

  void finish() override {
    if (!locks_.is_current(place_)) return;
    if (refusal_) {
      stop_waiting(*place_, refusal_);
      locks_.places_.erase({place_->session->id, place_->handle});
    } else {
      locks_.joined(place_, limit_, give_up_);
    }
  }

  void fail(const Error& error) override {
    // Whatever became of the record, it is removed, so the outcome is known.
    if (!locks_.is_current(place_)) return;
    locks_.leave(place_, known_failure(error, locks_.context_), [cost = std::make_shared<Cost>(std::move(cost_))] {});
  }

 private:
  std::optional<Error> try_refusal(Draft& draft) const {
    std::int64_t ahead = 0;
    for (const Record& other : draft.with_prefix(Kind::kLock, lock_prefix(place_->lock))) {
      if (lock_of(other) != place_->lock) continue;
      if (other.detail() != record_.detail()) return limits_differ(place_->lock, limit_of(other), limit_);
      if (++ahead == limit_) return lock_busy(place_->lock);
    }
    return std::nullopt;
  }

  Locks& locks_;
  PlacePtr place_;
  Record record_;
  std::int64_t limit_;
  bool only_try_;
  Instant give_up_;
  Cost cost_;  ///< Kept until the queue is rid of this and of what it leaves there.
  std::optional<Error> refusal_;
};

Locks::Locks(Context& context, Router& router, Pipeline& pipeline, Sessions& sessions, const LockTable& table)
    : context_(context), pipeline_(pipeline), sessions_(sessions), table_(table) {
  router.on(*this, &Locks::lock);
  router.on(*this, &Locks::unlock);
  router.on(*this, &Locks::list);
}

std::optional<Error> Locks::check(const Peer& peer, wire::Lock& message) const {
  if (message.handle <= base::LockHandle{}) return Error{Code::kInvalid, "lock: 'handle' must be above 0"};
  if (message.limit < 1) return Error{Code::kInvalid, "a lock's limit must be at least 1"};
  if (auto error = context_.access.admit(peer, Right::kWrite, message.key)) return error;
  return check_value(message.key, message.value);
}

/// Locks have as much room as keys, and their own, so that a namespace full of keys can still elect a leader.
std::optional<Error> Locks::check_room(const wire::Lock& message) const {
  const Settings& settings = context_.settings;
  if (table_.contenders() < settings.max_keys && table_.bytes() + message.value.size() <= settings.max_bytes)
    return std::nullopt;
  return Error{
      Code::kLimit,
      fmt::format("the namespace's locks are limited to {} holders and waiters (max-keys) and {} bytes (max-bytes)",
                  settings.max_keys, settings.max_bytes)};
}

void Locks::lock(Request request, wire::Lock message) {
  if (auto error = check(request.peer(), message)) return request.fail(*error);
  const auto session = Sessions::owner(request.connection());
  if (!session) return request.fail(session.error());

  if (const auto old = places_.find({(*session)->id, message.handle}); old != places_.end()) {
    if (old->second->lock != message.key) {
      return request.fail({Code::kInvalid, "the handle has a place at the lock " + base::quote(old->second->lock)});
    }
    stop_waiting(*old->second, Error{Code::kCancelled, "a later request took over the handle"});
  } else if (auto error = check_room(message)) {
    return request.fail(*error);
  }
  const PlacePtr place = add_place(*session, message.handle, message.key);
  place->waiting.emplace(std::move(request));
  const Instant deadline =
      message.wait_ms ? std::max(context_.after_ms(*message.wait_ms), context_.deadline(message.timeout_ms)) : kNever;
  pipeline_.submit(std::make_unique<JoinOperation>(*this, place, message, deadline, place->waiting->take_cost()));
}

void Locks::unlock(Request request, wire::Unlock message) {
  const auto found = places_.find({request.connection().session->id, message.handle});
  auto done = [this, asked = std::make_shared<Request>(std::move(request))] {
    asked->reply(context_.replica.position());
  };
  if (found == places_.end()) return pipeline_.after_sync(std::move(done));
  leave(found->second, {Code::kCancelled, "the wait was cancelled"}, std::move(done));
}

void Locks::list(Request request, wire::Locks message) {
  if (auto error = context_.access.admit(request.peer(), Right::kRead, message.path)) return request.fail(*error);
  if (table_.contenders() > kFewRecords) request.count_as(ScanLoad::kRecords);
  read(pipeline_, std::move(request), false, context_.deadline(message.timeout_ms),
       [this, path = std::move(message.path)](Request& asked) {
         std::vector<Contender> contenders = table_.under(path);
         if (contenders.size() > kMaxListedContenders) {
           return asked.fail({Code::kLimit, "more than 100,000 holders and waiters; ask for a narrower path"});
         }
         const std::size_t bytes = kEntryOverheadBytes * contenders.size();
         asked.reply_with(
             [contenders = std::move(contenders)] {
               wire::LocksReply reply;
               for (const Contender& contender : contenders)
                 reply.locks.emplace_back(contender.view()).entry.value = {};
               return reply;
             },
             bytes);
       });
}

Locks::PlacePtr Locks::add_place(std::shared_ptr<Session> session, base::LockHandle handle, std::string lock) {
  auto place = std::make_shared<Place>(context_.timers);
  place->session = std::move(session);
  place->handle = handle;
  place->lock = std::move(lock);
  return places_[{place->session->id, handle}] = place;
}

std::vector<Locks::PlacePtr> Locks::places_of(SessionId session) const {
  std::vector<PlacePtr> found;
  for (auto place = places_.lower_bound({session, {}}); place != places_.end() && place->first.first == session;
       ++place) {
    found.push_back(place->second);
  }
  return found;
}

bool Locks::is_current(const PlacePtr& place) const {
  const auto found = places_.find({place->session->id, place->handle});
  return found != places_.end() && found->second == place;
}

void Locks::joined(const PlacePtr& place, std::int64_t limit, Instant give_up) {
  const std::string key = lock_record_key(place->lock, place->session->id, place->handle);
  place->token = context_.replica.records().find(Kind::kLock, key).revision();
  if (table_.find(place->lock, place->token)->held) return grant(*place);
  if (const std::int64_t theirs = table_.first(place->lock)->limit; theirs != limit) {
    return leave(place, limits_differ(place->lock, theirs, limit));
  }
  place->interest = Share(context_.interest);
  if (give_up == kNever) return;
  place->patience.set(give_up, [this, name = PlaceName{place->session->id, place->handle}] {
    const PlacePtr impatient = places_.at(name);
    leave(impatient, lock_busy(impatient->lock));
  });
}

void Locks::granted(const Record& record) {
  const auto found = places_.find({record.owner(), handle_of(record)});
  if (found != places_.end() && found->second->token == record.revision()) grant(*found->second);
}

void Locks::grant(Place& place) {
  if (place.waiting) place.waiting->reply(wire::LockReply{place.token, context_.replica.position()});
  stop_waiting(place, std::nullopt);
}

void Locks::stop_waiting(Place& place, const std::optional<Error>& error) {
  if (place.waiting && error) place.waiting->fail(*error);
  place.waiting.reset();
  place.patience.cancel();
  place.interest = {};
}

void Locks::leave(PlacePtr place, const Error& error, std::function<void()> done) {
  stop_waiting(*place, error);
  places_.erase({place->session->id, place->handle});
  pipeline_.submit(
      [this, place = std::move(place)](Draft& draft) {
        // If the session has moved, its new agent may have granted this very record.
        if (!sessions_.serves(draft, place->session->id)) return;
        const Record record = draft.get(Kind::kLock, lock_record_key(place->lock, place->session->id, place->handle));
        if (record) draft.erase(record, place->session->author);
      },
      std::move(done));
}

void Locks::resumed(const std::shared_ptr<Session>& session) {
  for (const PlacePtr& place : places_of(session->id)) {
    const std::string key = lock_record_key(place->lock, session->id, place->handle);
    if (context_.replica.records().find(Kind::kLock, key)) continue;
    stop_waiting(*place, Error{Code::kCancelled, "the session was resumed without this handle"});
    places_.erase({session->id, place->handle});
  }
  for (const Record& record : context_.replica.records().owned_by(session->id)) {
    if (record.kind() != Kind::kLock || places_.contains({session->id, handle_of(record)})) continue;
    add_place(session, handle_of(record), std::string(lock_of(record)));
  }
}

void Locks::detached(Session& session) {
  for (const PlacePtr& place : places_of(session.id)) stop_waiting(*place, std::nullopt);
}

void Locks::closed(Session& session) {
  for (const PlacePtr& place : places_of(session.id)) {
    stop_waiting(*place, Error{Code::kSessionEnded, "the session ended while it waited for the lock"});
    places_.erase({session.id, place->handle});
  }
}

}  // namespace muster::core
