// Joining and leaving locks' queues on behalf of local sessions, and telling them of grants.
#pragma once

#include <absl/container/btree_map.h>

#include <memory>
#include <optional>

#include "agent/core/lock_table.h"
#include "agent/core/sessions.h"

namespace muster::core {

class Locks final : public SessionObserver {
 public:
  Locks(Context& context, Router& router, Pipeline& pipeline, Sessions& sessions, const LockTable& table);

  void granted(const Record& record);

  void resumed(const std::shared_ptr<Session>& session) override;
  void detached(Session& session) override;
  void closed(Session& session) override;

 private:
  class JoinOperation;

  /// One handle's place in a queue, from the request to join until the request to leave.
  struct Place {
    explicit Place(Timers& timers) : patience(timers) {}

    std::shared_ptr<Session> session;
    base::LockHandle handle{};
    std::string lock;
    Revision token = 0;  ///< 0 until the latest request has found the record committed.
    std::optional<Request> waiting;
    Timer patience;
    Share interest;
  };
  using PlacePtr = std::shared_ptr<Place>;
  using PlaceName = std::pair<SessionId, base::LockHandle>;

  void lock(Request request, wire::Lock message);
  void unlock(Request request, wire::Unlock message);
  void list(Request request, wire::Locks message);

  std::optional<Error> check(const Peer& peer, wire::Lock& message) const;
  std::optional<Error> check_room(const wire::Lock& message) const;
  PlacePtr add_place(std::shared_ptr<Session> session, base::LockHandle handle, std::string lock);
  std::vector<PlacePtr> places_of(SessionId session) const;
  bool is_current(const PlacePtr& place) const;
  void joined(const PlacePtr& place, std::int64_t limit, Instant give_up);
  void grant(Place& place);
  static void stop_waiting(Place& place, const std::optional<Error>& error);
  /// Ends the wait, forgets the place, and removes its record if it has one.
  void leave(PlacePtr place, const Error& error, std::function<void()> done = {});

  Context& context_;
  Pipeline& pipeline_;
  Sessions& sessions_;
  const LockTable& table_;
  absl::btree_map<PlaceName, PlacePtr> places_;
};

}  // namespace muster::core
