// What servers take of the machine.
#pragma once

#include "tests/bench/system.h"

namespace muster::bench {

/// Resident memory. For several processes, the pages that they share count once.
double memory_mib(const std::vector<pid_t>& pids);

struct Usage {
  double cores = 0;
  double memory_mib = 0;
};

struct Cost {
  Usage server;
  Usage database;
};

/// Measures from when it is made.
class Meter {
 public:
  explicit Meter(Server& server);
  Cost read() const;

 private:
  std::vector<pid_t> server_;
  std::vector<pid_t> database_;
  Seconds server_cpu_;
  Seconds database_cpu_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace muster::bench
