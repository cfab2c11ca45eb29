// Reads the end of the log promptly, while some client is waiting to hear of other agents' commits.
#pragma once

#include <array>
#include <map>

#include "agent/core/support/scoped_count.h"
#include "agent/core/sync/log_follower.h"

namespace muster::core {

/// The poller tells the store which records the agent's watchers and waiters care about. Where the store notifies the
/// agent of commits to those, the poller reads after each notification. Elsewhere it polls: quickly after such a
/// commit, and slowly when all is quiet. The agent learns of all other commits from its heartbeat.
class Poller final : public CallSource {
 public:
  /// A watcher or a waiter holds this for as long as it wants to hear promptly.
  using Interest = std::array<ScopedCount, 4>;

  Poller(const Timers& timers, const Replica& replica, LogFollower& follower);

  /// It takes up to three records or prefixes.
  [[nodiscard]] Interest declare(std::vector<Dependency> records);
  /// What the store should wake this agent for. It is null if there is nothing.
  const std::shared_ptr<const std::vector<Dependency>>& interests() const { return declared_; }
  bool polls() const { return !follower_.notifications_arrive(); }
  /// Another agent may have committed something of interest.
  void notified() { notified_ = true; }

  Instant due() const override;
  CallBody start() override;
  void answered(const CallBody& call, Answer answer) override;

 private:
  struct Holders {
    std::size_t count = 0;
    bool recent = true;  ///< Whether it has had a holder since the last sweep.
  };

  void read_begun();
  void sweep();
  void update_declared();
  void committed(std::span<const Event> transaction);

  const Timers& timers_;
  LogFollower& follower_;
  std::map<Dependency, Holders> wanted_;
  std::size_t holders_ = 0;
  /// It covers all that is wanted, unless it is outdated.
  std::shared_ptr<const std::vector<Dependency>> declared_;
  bool outdated_ = false;
  Instant sweep_at_;
  std::size_t sweep_at_size_ = 0;
  bool notified_ = false;  ///< Whether a notification has come since the last read began.
  Instant last_read_at_;
  Instant last_activity_at_;
  Subscriptions subscriptions_;
};

}  // namespace muster::core
