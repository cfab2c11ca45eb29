// What servers take of the machine.
#pragma once

#include "tests/bench/system.h"

namespace muster::bench {

/// Resident memory. For several processes, the pages that they share count once.
double memory_mib(const std::vector<pid_t>& pids);

/// The resident memory of whichever process has the most, from when this is made.
class PeakMemory {
 public:
  explicit PeakMemory(std::vector<pid_t> pids);

  double start_mib() const { return start_mib_; }
  double peak_mib() const;

 private:
  std::vector<pid_t> pids_;
  double start_mib_ = 0;
};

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
