#include "tests/bench/trial.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <iostream>

namespace muster::bench {

Seconds Trial::warm_up() const {
  return std::min(duration(), Settings::kUsualDuration) / (system_.traits().compiles_as_it_runs ? 1 : 4);
}

Server& Trial::serve(const Setup& setup) {
  server_.reset();
  server_ = system_.serve(setup);
  if (settings_.hold) {
    fmt::print(stderr, "\n  server:   {}\n  database: {}\nAttach with `perf record -g -p PIDS`, then press Enter.\n",
               fmt::join(server_->pids(), ","), fmt::join(server_->database_pids(), ","));
    std::string ignored;
    std::getline(std::cin, ignored);
  }
  return *server_;
}

Timing Trial::measure(Loop& loop) {
  loop.run_for(warm_up());
  return metered([&] { return loop.run_for(duration()); });
}

Timing Trial::metered(const std::function<Timing()>& timed) {
  const Meter meter(*server_);
  const Timing timing = timed();
  if (timing.rate() > best_rate_) {
    best_rate_ = timing.rate();
    outcome_.cost = meter.read();
  }
  return timing;
}

}  // namespace muster::bench
