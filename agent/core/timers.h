// Time as the core knows it: an argument, never a clock.
#pragma once

#include <absl/container/btree_map.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

namespace muster::core {

using Duration = std::chrono::microseconds;
/// On a clock that never jumps, and that runs on while the machine is suspended.
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;

inline constexpr Instant kNever = Instant::max();

inline std::int64_t to_ms(Duration duration) { return std::chrono::floor<std::chrono::milliseconds>(duration).count(); }

class Timers {
 public:
  Instant next() const { return due_.empty() ? kNever : due_.begin()->first.first; }

  void fire(Instant now) {
    while (next() <= now) {
      const std::function<void()> action = std::move(due_.begin()->second);
      due_.erase(due_.begin());
      action();
    }
  }

 private:
  friend class Timer;
  using Key = std::pair<Instant, std::uint64_t>;

  absl::btree_map<Key, std::function<void()>> due_;
  std::uint64_t made_ = 0;
};

/// At most one pending action, which is cancelled with the timer. The action may destroy its timer.
class Timer {
 public:
  explicit Timer(Timers& timers) : timers_(timers) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { cancel(); }

  void set(Instant when, std::function<void()> action) {
    cancel();
    key_ = {when, ++timers_.made_};
    timers_.due_.emplace(*key_, std::move(action));
  }

  void cancel() {
    if (key_) timers_.due_.erase(*key_);
    key_.reset();
  }

 private:
  Timers& timers_;
  std::optional<Timers::Key> key_;
};

}  // namespace muster::core
