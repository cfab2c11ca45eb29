// What watchers are told, against the log: W1 to W3.
#pragma once

#include <deque>

#include "libclient/wire/key_messages.h"
#include "tests/sim/world.h"

namespace muster::sim {

class WatchChecks final : public Check {
 public:
  struct Watcher {
    const ClientProcess* client = nullptr;
    wire::Watch request;
    const Moment* floor = nullptr;   ///< The database's latest when it was opened.
    const Moment* cursor = nullptr;  ///< It has had everything up to here. Null in a snapshot, or before it starts.
    const Moment* until = nullptr;   ///< Where a history ends.
    std::vector<std::string> snapshot;
    bool astray = false;  ///< It has followed a history that was lost, and is owed a reset.
    bool paused = false;  ///< Whether it has ever been paused.
    bool closed = false;
  };

  explicit WatchChecks(World& world) : world_(world) { world.add(*this); }

  /// `after` is the moment before `request.from`, if that is set.
  Watcher& open(const ClientProcess& client, wire::Watch request, const Moment* after);
  void opened(Watcher& watcher, const base::Result<base::Position>& reply) const;
  void told(Watcher& watcher, const wire::Event& event) const;

  void committed(const Moment& before, const Moment& after) override;
  std::string outstanding() const override;

 private:
  void changed(Watcher& watcher, const wire::Event& event) const;
  void synced(Watcher& watcher, const Moment& moment) const;
  void ended(Watcher& watcher, const wire::Event& event) const;
  bool history_may_be_gone(const Watcher& watcher) const;

  World& world_;
  std::deque<Watcher> watchers_;
};

}  // namespace muster::sim
