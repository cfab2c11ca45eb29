// A client's watches, and the elections that it follows.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "libclient/src/session/calls.h"
#include "libclient/wire/key_messages.h"
#include "libclient/wire/lock_messages.h"

namespace muster::client {

/// Promises each watcher every event once and in order, or a `reset`, across connections, sessions and pauses.
/// A callback may open, pause and close watches.
class Watches {
 public:
  using OnEvent = std::function<void(const wire::Event&)>;
  using OnLeader = std::function<void(const wire::LeaderReply&)>;

  Watches(Timers& timers, Calls& calls) : timers_(timers), calls_(calls) {}

  /// `request` has passed check(). If `done` gets an error, the watch is closed.
  base::WatchId open(wire::Watch request, Time deadline, OnEvent on_event, Done<base::Position> done,
                     OnLeader on_leader = {});
  /// `on_event` gets only an `end`, if the agent refuses to go on.
  base::WatchId follow(std::string key, Time deadline, OnLeader on_leader, OnEvent on_event,
                       Done<base::Position> done) {
    return open({.path = std::move(key)}, deadline, std::move(on_event), std::move(done), std::move(on_leader));
  }
  void close(base::WatchId id);

  /// Stops the events of a watcher that is behind. A pause in the middle of a snapshot costs a `reset`.
  void pause(base::WatchId id);
  void unpause(base::WatchId id);

  // For the session:

  void receive(const wire::Event& event);
  void receive(const wire::LeaderChanged& change);
  /// Every live watch has had all its events up to `revision`.
  void progress(base::Revision revision);
  void connection_ended();
  /// Starts again the watches that the agent does not have.
  void restart_all();
  /// Revisions seen so far mean nothing. With `restart`, the agent does not know that, and will send no `reset`.
  void rewound(bool restart);
  void close_all();

 private:
  struct Watch {
    explicit Watch(Timers& timers) : retry(timers) {}

    wire::Watch request;
    OnEvent on_event;
    OnLeader on_leader;
    Done<base::Position> opened;  ///< Set until the first answer.
    base::WatchId route{};        ///< Its id at the agent: a new one for each start, so that late events find nobody.
    CallId call = 0;              ///< The start that awaits its answer.
    base::Revision cursor = 0;    ///< The watcher has all up to here.
    base::Revision until = 0;     ///< Where a history ends.
    std::optional<base::Revision> leader_token;
    bool in_snapshot = false;
    bool paused = false;
    Timer retry;
  };
  /// Shared, so that a watch outlives a callback that closes it.
  using Shared = std::shared_ptr<Watch>;

  void start(base::WatchId id, Watch& watch, const Policy& policy);
  void restart(base::WatchId id);
  void on_start_reply(base::WatchId id, const base::Result<base::Position>& reply);
  void stop(Watch& watch);
  void end(base::WatchId id, const wire::Event& last);
  static wire::Watch continuation(const Watch& watch);
  static void report_leader(Watch& watch, const wire::LeaderReply& now);
  Shared find(base::WatchId id) const;

  Timers& timers_;
  Calls& calls_;
  std::map<base::WatchId, Shared> watches_;
  std::map<base::WatchId, base::WatchId> routes_;
  std::int64_t last_number_ = 0;
  bool has_session_ = false;
};

}  // namespace muster::client
