// Watches. Each is a cursor in the log, and is served as fast as its client reads.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <memory>
#include <optional>

#include "agent/core/history/history.h"
#include "agent/core/keys/snapshots.h"
#include "agent/core/sessions/request.h"
#include "agent/core/support/text_map.h"
#include "agent/core/sync/poller.h"

namespace muster::core {

struct WatchQuery {
  WatchId id{};
  std::string path;
  bool exact = false;            ///< Whether it covers that key alone, and not its subtree.
  std::optional<Revision> from;  ///< The first revision that is wanted.
  bool snapshot = false;         ///< Whether it starts with the present keys.
  bool resume = false;           ///< Whether a reset takes the place of a refusal, if `from` is not in the log.
  bool reset = false;            ///< Whether it starts with a reset.
  bool history = false;          ///< Whether it ends at the present revision.
  bool locks = false;            ///< Whether a history is of those who left locks' queues, and not of keys.
};

class Watches : private Common {
 public:
  Watches(const Common& common, Poller& poller, History& history, Snapshots& snapshots, const Clients& clients);

  /// The answer comes before any event.
  void watch(Request<Position> request, WatchQuery query);
  void unwatch(const Client& client, WatchId id);

  /// The revision up to which all of the client's watches have been served, or 0 if that is not known.
  Revision progress(const Client& client) const;
  std::size_t count() const { return count_; }
  /// How many revisions the slowest watch is behind.
  Revision lag() const;

 private:
  class StartOperation;

  enum class State {
    kStarting,      ///< The request is not yet answered.
    kLive,          ///< It gets each event as the replica does. In every other state it is lagging.
    kReplaying,     ///< It is going through past events.
    kFetching,      ///< Its next events are being read from the store.
    kResetting,     ///< Its events are gone, and it is about to be told so.
    kSnapshotting,  ///< It is being sent the present keys.
  };

  struct Watch {
    explicit Watch(Timers& timers) : timer(timers) {}
    bool covers(const Event& event) const;

    WatchQuery query;
    Client* client = nullptr;
    State state = State::kStarting;
    Revision cursor = 0;            ///< It has had every event up to this one. This is not kept up while it is live.
    std::optional<Revision> until;  ///< Where a history ends.
    WatchEnded ending;              ///< What its client is told if it ends.
    SnapshotPtr snapshot;
    std::size_t snapshot_next = 0;
    Timer timer;
    Poller::Interest interest;
    ScopedCount counted;
  };
  using WatchPtr = std::shared_ptr<Watch>;

  struct ClientWatches {
    absl::btree_map<WatchId, WatchPtr> all;
    absl::btree_set<WatchId> lagging;
  };

  void count_scan(Request<Position>& request, const WatchQuery& query) const;
  std::optional<Error> start(Watch& watch);
  std::vector<WatchPtr> all() const;
  void end(Watch& watch, std::optional<Error> error);
  void set_state(Watch& watch, State state);

  WatchEvent watch_event(WatchId watch, const Event& event);
  void serve(const WatchPtr& watch);
  bool replay(const WatchPtr& watch);
  bool send_snapshot(const WatchPtr& watch);
  void send_live(const Event& event);

  void keep_for_lagging(std::span<const Event> transaction, Position start);
  void release_kept();
  bool is_kept(Revision after) const { return kept_ && after >= kept_->start.revision && after < kept_->end(); }
  void committed(std::span<const Event> transaction);
  void reloaded();
  void drained(const Client& client);
  void departed(const Client& client);
  void check_access();

  Poller& poller_;
  History& history_;
  Snapshots& snapshots_;

  std::size_t count_ = 0;
  absl::btree_map<ClientId, ClientWatches> clients_;
  TextMap<absl::btree_map<std::pair<ClientId, WatchId>, Watch*>> by_path_;
  Position live_at_;  ///< The last event that the live watches were given.
  /// The latest transaction whose deleted values are not in the log, while a watch that is behind may need it.
  std::optional<EventRange> kept_;
  Instant kept_until_;
  std::size_t kept_bytes_ = 0;
  Timer kept_timer_{timers_};
  /// The cause that was read last, with its detail. All of a session's deletes have the same, for all their watchers.
  std::string last_detail_;
  std::shared_ptr<const Cause> last_cause_;
  Subscriptions subscriptions_;
};

}  // namespace muster::core
