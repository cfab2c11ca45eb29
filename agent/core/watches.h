// Watches: each a cursor in the log, served as fast as its client reads.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <memory>
#include <optional>

#include "agent/core/history.h"
#include "agent/core/leaders.h"
#include "agent/core/router.h"
#include "agent/core/snapshots.h"
#include "libclient/wire/key_messages.h"

namespace muster::core {

class Watches final : public Observer, public ConnectionObserver {
 public:
  Watches(Context& context, Router& router, Pipeline& pipeline, History& history, Snapshots& snapshots,
          Leaders& leaders);

  /// The revision up to which all of the connection's watches have been served, or 0.
  Revision progress(const Connection& connection) const;
  std::size_t count() const { return count_; }
  /// How many revisions the slowest watch is behind.
  Revision lag() const;
  void rules_changed();

  void applied(const Event& event, const Record& previous) override;
  void settled() override;
  void reloaded() override;
  void drained(Connection& connection) override;
  void leaving(Connection& connection) override;

 private:
  class StartOperation;

  enum class State {
    kStarting,  ///< The request is not yet answered.
    kLive,      ///< It gets each event as the replica does. In every other state it is in its client's `lagging`.
    kReplaying,
    kFetching,  ///< Its next events are being read from the store.
    kResetting,
    kSnapshotting,
  };

  struct Watch {
    explicit Watch(Timers& timers) : timer(timers) {}

    base::WatchId id{};
    Connection* connection = nullptr;
    std::string path;
    bool exact = false;
    State state = State::kStarting;
    Revision cursor = 0;            ///< It has had every event up to this one. Not kept up while it is live.
    std::optional<Revision> until;  ///< Where a history ends.
    std::optional<wire::Horizon> horizon;
    SnapshotPtr snapshot;
    std::size_t snapshot_next = 0;
    Timer timer;
    Share interest;
    Share counted;

    bool covers(const Record& record) const;
  };
  using WatchPtr = std::shared_ptr<Watch>;
  using Name = std::pair<ConnectionId, base::WatchId>;

  struct Client {
    absl::btree_map<base::WatchId, WatchPtr> watches;
    absl::btree_set<base::WatchId> lagging;
  };

  void watch(Request request, wire::Watch message);
  void unwatch(Request request, wire::Unwatch message);
  void count_scan(Request& request, const wire::Watch& message) const;
  std::optional<Error> start(Watch& watch, const wire::Watch& message);
  WatchPtr find(const Name& name) const;
  void remove(Watch& watch);
  void end(Watch& watch, std::optional<Error> error);
  void set_state(Watch& watch, State state);
  std::vector<WatchPtr> all() const;

  /// Sends what it can. Each step says whether there may be another.
  void pump(const WatchPtr& watch);
  bool replay(const WatchPtr& watch);
  bool send_snapshot(const WatchPtr& watch);
  static void send(Watch& watch, base::EventType type, const Record& record, Position at);

  Context& context_;
  Pipeline& pipeline_;
  History& history_;
  Snapshots& snapshots_;
  Leaders& leaders_;

  std::size_t count_ = 0;
  absl::btree_map<ConnectionId, Client> clients_;
  TextMap<absl::btree_map<Name, Watch*>> by_path_;
  /// The last revision that the live watches were given.
  Revision live_at_ = 0;
  bool rewound_ = false;
  std::string encoded_;
};

}  // namespace muster::core
