// A closed loop: each lane starts its next round as soon as its last has ended.
#pragma once

#include "tests/bench/driver.h"

namespace muster::bench {

struct Timing {
  std::size_t rounds = 0;
  Seconds elapsed{};
  Seconds median{};  ///< Only of a loop with one lane.

  double rate() const { return static_cast<double>(rounds) / elapsed.count(); }
};

Seconds median_of(std::vector<Seconds> samples);

class Loop {
 public:
  struct Lane {
    std::size_t index = 0;
    std::size_t round = 0;  ///< How many it has ended, in all runs.
    Done done;              ///< Ends the round.
  };
  using Begin = std::function<void(const Lane& lane)>;
  /// Whether the value that ended a round is right.
  using Verify = std::function<bool(const Lane& lane, std::string_view value)>;

  Loop(Driver& driver, std::size_t lanes, Begin begin, Verify verify = {});

  // Each returns when nothing is in flight.
  /// Every lane does at least one round.
  Timing run_for(Seconds time);
  /// Shares the rounds out, so that in a first run `round * lanes + index` takes each value below `rounds` once.
  Timing run_rounds(std::size_t rounds);

  std::size_t rounds_of(std::size_t lane) const { return lanes_[lane].round; }

 private:
  struct State : Lane {
    std::size_t left = 0;
    Clock::time_point since;  ///< When its last round ended, or the run began.
  };

  Timing run(Seconds time);
  void ended(State& lane, std::string_view value);
  std::size_t total_rounds() const;

  Driver& driver_;
  std::vector<State> lanes_;
  Begin begin_;
  Verify verify_;
  Clock::time_point end_;
  std::atomic<std::size_t> running_ = 0;
  std::vector<Seconds> samples_;
};

}  // namespace muster::bench
