// Joins the core to a store, a clock and a libuv loop.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "agent/config/options.h"
#include "agent/core/agent.h"
#include "agent/io/loop.h"
#include "agent/store/store.h"

namespace muster::agent {

/// Before each wait of the loop, it starts the core's next call and sets an alarm for the core's next timer.
class Engine {
 public:
  static base::Result<std::unique_ptr<Engine>> open(uv_loop_t& loop, const Options& options);

  core::Agent& core() { return *core_; }

  /// Brings the core to the present. Call it before giving the core anything.
  void wake();

  /// `flush` runs before each wait, and says whether it did something that can have made more work.
  void before_wait(std::function<bool()> flush) { flush_ = std::move(flush); }

  /// `observe` sees each call with its answer, and how long that took.
  using CallObserver = std::function<void(const core::Call&, const core::Answer&, base::Duration)>;
  void observe_calls(CallObserver observe) { observe_ = std::move(observe); }

  explicit Engine(uv_loop_t& loop);

 private:
  void run_round();
  void start_call();
  void answered(core::Answer answer);

  std::unique_ptr<core::Agent> core_;
  std::unique_ptr<store::Store> store_;
  const core::Call* call_ = nullptr;
  base::Instant call_started_;
  base::Instant now_;
  std::function<bool()> flush_;
  CallObserver observe_;
  Alarm alarm_;
  base::Instant alarm_at_ = base::kNever;
  BeforeWait before_wait_;
};

}  // namespace muster::agent
