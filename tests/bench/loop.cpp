#include "tests/bench/loop.h"

#include <algorithm>
#include <limits>

namespace muster::bench {

Seconds median_of(std::vector<Seconds> samples) {
  if (samples.empty()) return {};
  const auto middle = samples.begin() + std::ssize(samples) / 2;
  std::ranges::nth_element(samples, middle);
  return *middle;
}

Loop::Loop(Driver& driver, std::size_t lanes, Begin begin, Verify verify)
    : driver_(driver), lanes_(lanes), begin_(std::move(begin)), verify_(std::move(verify)) {
  for (std::size_t index = 0; index < lanes; ++index) {
    lanes_[index].index = index;
    lanes_[index].done = [this, index](std::string_view value) { ended(lanes_[index], value); };
  }
}

Timing Loop::run_for(Seconds time) {
  for (State& lane : lanes_) lane.left = std::numeric_limits<std::size_t>::max();
  return run(time);
}

Timing Loop::run_rounds(std::size_t rounds) {
  constexpr Seconds kLongest{900};
  for (State& lane : lanes_) lane.left = (rounds + lanes_.size() - 1 - lane.index) / lanes_.size();
  const Timing timing = run(kLongest);
  check(timing.rounds == rounds, "the rounds were not done in time");
  return timing;
}

Timing Loop::run(Seconds time) {
  const std::size_t before = total_rounds();
  const auto start = Clock::now();
  end_ = start + std::chrono::duration_cast<Clock::duration>(time);
  for (State& lane : lanes_) {
    lane.since = start;
    if (lane.left == 0) continue;
    ++running_;
    begin_(lane);
  }
  driver_.until([&] { return running_ == 0; }, time + Driver::kPatience);
  const Clock::time_point last = std::ranges::max_element(lanes_, {}, &State::since)->since;
  return {total_rounds() - before, last - start, median_of(std::exchange(samples_, {}))};
}

void Loop::ended(State& lane, std::string_view value) {
  const auto now = Clock::now();
  if (verify_ && !verify_(lane, value)) return driver_.fail("a read gave the wrong value");
  if (lanes_.size() == 1) samples_.emplace_back(now - lane.since);
  lane.since = now;
  ++lane.round;
  if (--lane.left > 0 && now < end_) {
    begin_(lane);
  } else {
    --running_;
  }
}

std::size_t Loop::total_rounds() const {
  std::size_t total = 0;
  for (const State& lane : lanes_) total += lane.round;
  return total;
}

}  // namespace muster::bench
