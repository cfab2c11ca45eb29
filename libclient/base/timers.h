// Time for code that does no I/O. Its driver tells it the time, so a test can run it in virtual time.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <utility>

namespace muster::base {

using Duration = std::chrono::microseconds;
/// A reading of a clock that never jumps, and that runs on while the machine is suspended.
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;

inline constexpr Instant kNever = Instant::max();

inline std::int64_t to_ms(Duration duration) { return std::chrono::floor<std::chrono::milliseconds>(duration).count(); }

/// The present time, and the actions that are due later. It outlives every Timer that is made from it.
class Timers {
 public:
  Timers() = default;
  explicit Timers(Instant now) : now_(now) {}

  Instant now() const { return now_; }
  /// When a wait of this length ends. Any length is safe, since clients choose them.
  Instant after_ms(std::int64_t wait_ms) const {
    constexpr std::int64_t kCenturyMs = std::int64_t{100} * 366 * 24 * 3600 * 1000;
    return now_ + std::chrono::milliseconds(std::clamp<std::int64_t>(wait_ms, 0, kCenturyMs));
  }
  /// When the earliest action is due.
  Instant next() const { return actions_.empty() ? kNever : actions_.begin()->first.first; }

  void set_now(Instant now) { now_ = std::max(now_, now); }
  void run_due() {
    while (next() <= now_) actions_.extract(actions_.begin()).mapped()();
  }

 private:
  friend class Timer;
  /// The number keeps actions that are due at the same time in the order that they were set.
  using Key = std::pair<Instant, std::uint64_t>;

  Instant now_;
  std::uint64_t last_number_ = 0;
  std::map<Key, std::function<void()>> actions_;
};

/// At most one pending action, which is cancelled when the timer is destroyed. The action may destroy its own timer.
class Timer {
 public:
  explicit Timer(Timers& timers) : timers_(timers) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { cancel(); }

  /// Replaces any earlier action.
  void set(Instant when, std::function<void()> action) {
    cancel();
    key_ = {when, ++timers_.last_number_};
    timers_.actions_.emplace(key_, std::move(action));
  }

  void cancel() {
    if (key_.second != 0) timers_.actions_.erase(key_);
    key_ = {};
  }

 private:
  Timers& timers_;
  Timers::Key key_;
};

}  // namespace muster::base
