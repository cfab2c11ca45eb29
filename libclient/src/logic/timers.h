// Time, as the session logic is told it.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <utility>

namespace muster::client {

using std::chrono::milliseconds;
using Duration = std::chrono::nanoseconds;
/// A reading of any steady clock that counts suspended time. The logic never reads one itself.
using Time = std::chrono::time_point<std::chrono::steady_clock, Duration>;

inline constexpr Time kNever = Time::max();

/// Actions to run at given times, earliest first. Each has one owner that cancels it, which bounds their number.
class Timers {
 public:
  /// The default one names no timer.
  using Id = std::pair<Time, std::uint64_t>;

  Time now() const { return now_; }
  void set_now(Time now) { now_ = std::max(now_, now); }
  Time next() const { return actions_.empty() ? kNever : actions_.begin()->first.first; }

  /// Sets the timer `id`, in place of what it was set to.
  void set(Id& id, Time at, std::function<void()> action) {
    cancel(id);
    id = {at, ++count_};
    actions_.emplace(id, std::move(action));
  }

  void cancel(const Id& id) { actions_.erase(id); }

  void run_due() {
    while (next() <= now_) actions_.extract(actions_.begin()).mapped()();
  }

 private:
  Time now_;
  std::uint64_t count_ = 0;
  std::map<Id, std::function<void()>> actions_;
};

}  // namespace muster::client
