// Waiting for a condition, in place of sleeping.
#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace muster::test {

/// Long enough that only a fault, and not a busy machine, uses it up.
inline constexpr std::chrono::milliseconds kPatience = std::chrono::seconds(30);

/// Whether `predicate` came true before the deadline.
template <class Predicate>
[[nodiscard]] bool eventually(Predicate predicate, std::chrono::milliseconds deadline = kPatience) {
  using std::chrono::milliseconds;
  const auto end = std::chrono::steady_clock::now() + deadline;
  for (milliseconds pause(1); !predicate(); pause = std::min(2 * pause, milliseconds(20))) {
    if (std::chrono::steady_clock::now() >= end) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

}  // namespace muster::test
