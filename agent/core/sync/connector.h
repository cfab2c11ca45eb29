// Joins the namespace when the agent starts, and again after each failed call.
#pragma once

#include "agent/core/support/database_status.h"
#include "agent/core/support/settings.h"
#include "agent/core/sync/call_source.h"
#include "agent/core/sync/heartbeat_interval.h"

namespace muster::core {

/// Each Join raises the agent's epoch, which fences any Append that an earlier connection still has on its way.
class Connector final : public CallSource {
 public:
  Connector(const Settings& settings, const Environment& environment, const Timers& timers, DatabaseStatus& database,
            const HeartbeatInterval& interval);

  bool joined() const { return state_ == State::kJoined; }
  /// Whether the store has said that the settings can never work.
  bool gave_up() const { return state_ == State::kGaveUp; }
  Caller caller() const { return {settings_.agent, epoch_}; }
  /// A Join counts as a heartbeat too, so both take their count from here.
  std::int64_t next_heartbeat_count() { return ++heartbeat_count_; }

  /// Makes the next call a Join.
  void rejoin();
  void failed(const Failure& failure);

  Instant due() const override { return state_ == State::kDisconnected ? retry_at_ : kNever; }
  CallBody start() override;
  void answered(const CallBody& call, Answer answer) override;

  Signal<> disconnected;
  Signal<> connected;
  /// The namespace has another id than at the last Join, so the database is not the one that the agent knew.
  Signal<> namespace_replaced;

 private:
  enum class State { kDisconnected, kJoined, kGaveUp };

  const Settings& settings_;
  const Environment& environment_;
  const Timers& timers_;
  DatabaseStatus& database_;
  const HeartbeatInterval& interval_;
  State state_ = State::kDisconnected;
  std::int64_t epoch_ = 0;
  std::int64_t heartbeat_count_ = 0;
  Instant retry_at_;
  Duration backoff_{};
};

}  // namespace muster::core
