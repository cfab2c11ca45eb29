// Reads the end of the log promptly, while some client is waiting to hear of other agents' commits.
#pragma once

#include "agent/core/support/scoped_count.h"
#include "agent/core/sync/log_follower.h"

namespace muster::core {

/// Where the store notifies the agent of commits, the poller reads after each notification. Elsewhere it polls: quickly
/// after activity, and slowly when all is quiet. With no subscriber, the agent learns of commits from its heartbeat.
class Poller final : public CallSource {
 public:
  Poller(const Timers& timers, const Replica& replica, LogFollower& follower);

  /// A watcher or a waiter holds this for as long as it wants to hear promptly.
  [[nodiscard]] ScopedCount subscribe() { return ScopedCount(subscribers_); }
  /// Another agent may have committed.
  void notified() { notified_ = true; }
  /// Says whether the call that is starting should ask for notifications.
  bool listen();

  Instant due() const override;
  CallBody start() override { return Read{follower_.begin_read()}; }
  void answered(const CallBody& /*call*/, Answer answer) override {
    follower_.follow(std::get<LogPage>(std::move(answer)));
  }

 private:
  const Timers& timers_;
  LogFollower& follower_;
  std::size_t subscribers_ = 0;
  bool notified_ = false;   ///< Whether a notification has come since the last read began.
  bool listening_ = false;  ///< Whether the last call asked for notifications.
  Instant listen_until_;
  Instant last_read_at_;
  Instant last_commit_at_;
  Subscriptions subscriptions_;
};

}  // namespace muster::core
