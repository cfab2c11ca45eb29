// One workload's run on one system.
#pragma once

#include <algorithm>
#include <optional>

#include "tests/bench/loop.h"
#include "tests/bench/usage.h"

namespace muster::bench {

struct Settings {
  static constexpr Seconds kUsualDuration{1};

  std::optional<Seconds> duration;
  double scale = 1;   ///< Of the counts of keys, clients and so on.
  bool hold = false;  ///< Whether to wait for a profiler once the servers are up.
};

struct Outcome {
  std::vector<double> figures;  ///< One for each of the workload's rows, or none if it does not apply.
  std::optional<Cost> cost;     ///< During the fastest of its timed loops.
  std::string details;          ///< Markdown.
  std::string failure;
};

class Trial {
 public:
  Trial(System& system, const Settings& settings) : system_(system), settings_(settings) {}

  System& system() const { return system_; }
  Seconds duration(Seconds usual = Settings::kUsualDuration) const { return settings_.duration.value_or(usual); }
  Seconds warm_up() const;
  std::size_t scaled(std::size_t count, std::size_t least = 1) const {
    return std::max(least, static_cast<std::size_t>(static_cast<double>(count) * settings_.scale));
  }

  /// Replaces the trial's server.
  Server& serve(const Setup& setup = {});
  Server& server() const { return *server_; }
  std::unique_ptr<Driver> driver() const { return system_.driver(server_->addresses()); }

  /// Warms up, and then times the loop.
  Timing measure(Loop& loop);
  /// Runs `timed`, and notes what the servers took meanwhile.
  Timing metered(const std::function<Timing()>& timed);

  Outcome& outcome() { return outcome_; }

 private:
  System& system_;
  const Settings& settings_;
  std::shared_ptr<Server> server_;
  double best_rate_ = 0;
  Outcome outcome_;
};

}  // namespace muster::bench
