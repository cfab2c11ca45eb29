// The clock that both ends count leases on.
#pragma once

#include <chrono>
#include <ctime>

namespace muster {

/// A lease must run down while the machine is suspended, which CLOCK_MONOTONIC does not count.
template <class TimePoint>
TimePoint boot_time() {
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  const auto since_boot = std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
  return TimePoint(std::chrono::duration_cast<typename TimePoint::duration>(since_boot));
}

}  // namespace muster
