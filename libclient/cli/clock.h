// The clock of leases, which also counts the time that the machine is suspended.
#pragma once

#include <muster.h>

#include <algorithm>
#include <chrono>
#include <ctime>

namespace muster::cli {

using Millis = std::chrono::milliseconds;

struct LeaseClock {
  using duration = Millis;
};
using Time = std::chrono::time_point<LeaseClock>;

inline constexpr Time kNever = Time::max();

inline Time now() { return Time(Millis(muster_now_ms())); }

inline timespec timespec_of(Millis time) { return {time.count() / 1000, time.count() % 1000 * 1'000'000}; }

/// How long to poll when waiting for `time`. poll's own clock stops while the machine is suspended, hence the cap.
inline int poll_timeout_ms(Time time) {
  constexpr Millis kLongestSleep(1000);
  return time == kNever ? -1 : static_cast<int>(std::clamp(time - now(), Millis(0), kLongestSleep).count());
}

}  // namespace muster::cli
