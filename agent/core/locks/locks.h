// Joins and leaves locks' queues on behalf of local sessions, and tells them of grants.
#pragma once

#include <absl/container/btree_map.h>

#include <memory>
#include <optional>

#include "agent/core/sessions/sessions.h"
#include "agent/core/sync/poller.h"

namespace muster::core {

struct LockRequest {
  LockHandle handle{};
  std::string key;
  std::string value;  ///< What the holder publishes.
  LockMode mode;
  std::optional<std::int64_t> wait_ms;  ///< With none it waits for ever, and with 0 it only tries.
};

struct Grant {
  Revision token = 0;
  Position at;
};

class Locks : private Common {
 public:
  Locks(const Common& common, const FailoverGuard& guard, Poller& poller, const Sessions& sessions);

  /// Answers when the lock is granted. A handle that has a place in the queue keeps that place.
  void lock(Request<Grant> request, LockRequest wanted);
  /// Releases the lock or ends the wait, and answers when that is committed.
  void unlock(Request<Position> request, LockHandle handle);

 private:
  class EnqueueOperation;
  using PlaceName = std::pair<SessionId, LockHandle>;

  /// One handle's place in a queue, from the request to join until the request to leave.
  struct Place {
    explicit Place(Timers& timers) : wait_timer(timers) {}
    PlaceName name() const { return {session->id, handle}; }
    std::string record_key() const { return lock_record_key(lock, session->id, handle); }

    SessionPtr session;
    LockHandle handle{};
    std::string lock;
    bool queued = false;  ///< Whether the latest request has found the record committed.
    std::optional<Request<Grant>> waiting;
    Timer wait_timer;
    Poller::Interest interest;
  };
  using PlacePtr = std::shared_ptr<Place>;

  PlacePtr add_place(SessionPtr session, LockHandle handle, std::string lock);
  std::vector<PlacePtr> places_of(SessionId session) const;
  bool is_current(const PlacePtr& place) const;
  void joined(const PlacePtr& place, LockMode mode, Instant give_up_at);
  PlacePtr waiting_at(const Record& record) const;
  Poller::Interest interest_of(const Record& waiter);
  void moved(const Record& record);
  void granted(const Record& record);
  void renew_token(const PlacePtr& place);
  Error busy(std::string_view lock) const;
  static void end_wait(Place& place, std::optional<Result<Grant>> answer);
  void drop_place(const PlacePtr& place, const Error& error);
  void leave(const PlacePtr& place, const Error& error, std::function<void()> done = {});

  void plan_move(Draft& draft, const SessionMove& move) const;
  void resumed(const SessionPtr& session, std::vector<LockHandle>& handles);
  void detached(const Session& session);
  void closed(const Session& session);

  const FailoverGuard& guard_;
  Poller& poller_;
  const Sessions& sessions_;
  absl::btree_map<PlaceName, PlacePtr> places_;
  Subscriptions subscriptions_;
};

}  // namespace muster::core
