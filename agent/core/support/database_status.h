// What the agent knows about its database.
#pragma once

#include <string>
#include <vector>

#include "agent/core/support/signal.h"
#include "agent/core/support/types.h"

namespace muster::core {

/// The parts in sync/ keep it up to date, and the rest only read it.
class DatabaseStatus {
 public:
  explicit DatabaseStatus(const Timers& timers) : timers_(timers) {}

  /// The agent is in touch while its heartbeats commit. Otherwise `problem` says why it is not.
  bool in_touch() const { return problem_.empty(); }
  const std::string& problem() const { return problem_; }
  void set_problem(std::string problem) {
    const bool was_in_touch = in_touch();
    problem_ = std::move(problem);
    if (in_touch() != was_in_touch) touch_changed.emit();
  }

  /// An estimate of the database's clock, which stamps records. No lease depends on it.
  std::int64_t now_ms() const { return clock_ms_ + to_ms(timers_.now() - clock_read_at_); }
  void set_clock(std::int64_t now_ms) {
    clock_ms_ = now_ms;
    clock_read_at_ = timers_.now();
  }

  RegistryId registry{};  ///< The namespace's id. It is none until the first Join has succeeded.
  std::vector<std::string> accepted_risks;
  std::int64_t failovers = 0;  ///< See Joined.
  std::size_t log_bytes = 0;   ///< See HeartbeatResult, for this and the next.
  std::size_t least_capacity_bytes = 0;
  Signal<> touch_changed;

 private:
  const Timers& timers_;
  std::string problem_ = "the agent is still starting";
  std::int64_t clock_ms_ = 0;
  Instant clock_read_at_;
};

}  // namespace muster::core
