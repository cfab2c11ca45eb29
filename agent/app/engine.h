// Joins the core to a store, a clock and a libuv loop.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "agent/app/pacer.h"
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

  /// The same, for a client's socket.
  void wake_for_client();

  /// `flush` runs before each wait, and says whether it did something that can have made more work.
  void before_wait(std::function<bool()> flush) { flush_ = std::move(flush); }

  /// `observe` sees each call with its answer, and how long that took.
  using CallObserver = std::function<void(const core::Call&, const core::Answer&, core::Duration)>;
  void observe_calls(CallObserver observe) { observe_ = std::move(observe); }

  explicit Engine(uv_loop_t& loop);

 private:
  void turn();
  void start_call();
  bool committing() const { return std::holds_alternative<core::Append>(call_->what); }
  void answered(core::Answer answer);

  std::unique_ptr<core::Agent> core_;
  std::unique_ptr<store::Store> store_;
  const core::Call* call_ = nullptr;
  core::Instant call_started_;
  core::Instant now_;
  bool calling_ = false;
  Pacer pacer_;
  std::function<bool()> flush_;
  CallObserver observe_;
  Alarm alarm_;
  core::Instant alarm_at_ = core::kNever;
  BeforeWait before_wait_;
};

}  // namespace muster::agent
