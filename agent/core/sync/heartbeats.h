// The agent's heartbeat, which increments a counter in its row and so renews the leases of all its sessions.
#pragma once

#include <limits>
#include <optional>

#include "agent/core/sync/agent_monitor.h"
#include "agent/core/sync/log_follower.h"

namespace muster::core {

/// With no heartbeat for this long, an agent stops saying that it is in touch, so a job need not wait for it.
inline constexpr Duration kOutOfTouchAfter = 5s;

/// Every agent's row, as one heartbeat read them.
struct Roster {
  std::vector<AgentRow> agents;
  Revision head = 0;
  std::int64_t now_ms = 0;
  Instant asked_at;
};

class Heartbeats final : public CallSource {
 public:
  Heartbeats(Timers& timers, DatabaseStatus& database, const Replica& replica, const HeartbeatInterval& interval,
             Connector& connector, LogFollower& follower, AgentMonitor& monitor);

  /// When the latest confirmed heartbeat was sent. No session that the replica gives to this agent can be reaped sooner
  /// than its timeout after that.
  std::optional<Instant> renewed_at() const { return renewed_at_; }

  /// Makes a heartbeat the next call, which tells the others how far this agent has got.
  void send_now() { urgency_ = std::max(urgency_, Urgency::kNow); }
  /// The same, and the heartbeat brings a new roster.
  void refresh_roster() { urgency_ = Urgency::kNowWithRoster; }
  const Roster& roster() const { return roster_; }

  /// Says with a heartbeat that the agent serves nobody any more.
  void retire();
  bool retired() const { return duty_ == Duty::kOver; }

  /// `renewed_at` is about to move forward.
  Signal<> renewing;

  Instant due() const override { return urgency_ == Urgency::kOnSchedule ? sent_at_ + interval_.get() : kAtOnce; }
  /// A heartbeat that took longer than its interval must leave room for other work.
  bool yields() const override { return urgency_ == Urgency::kOnSchedule; }
  CallBody start() override;
  void answered(const CallBody& call, Answer answer) override;

 private:
  enum class Urgency { kOnSchedule, kNow, kNowWithRoster };
  enum class Duty { kServing, kRetiring, kLastSent, kOver };
  struct Unconfirmed {
    Instant sent_at;
    Revision head = 0;  ///< Where the log ended after the heartbeat had committed.
  };

  void confirm();

  const Timers& timers_;
  DatabaseStatus& database_;
  const Replica& replica_;
  const HeartbeatInterval& interval_;
  Connector& connector_;
  LogFollower& follower_;
  AgentMonitor& monitor_;

  Urgency urgency_ = Urgency::kNow;
  Duty duty_ = Duty::kServing;
  Instant sent_at_;
  std::optional<Unconfirmed> unconfirmed_;
  std::optional<Instant> renewed_at_;
  Roster roster_;
  Timer out_of_touch_;
  Subscriptions subscriptions_;
};

}  // namespace muster::core
