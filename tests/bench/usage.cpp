#include "tests/bench/usage.h"

#include <fmt/format.h>

#include <ctime>

#include "tests/support/temp_dir.h"

namespace muster::bench {
namespace {

/// A process that has ended counts for nothing.
Seconds cpu_time(const std::vector<pid_t>& pids) {
  Seconds total{};
  for (const pid_t pid : pids) {
    clockid_t clock = 0;
    timespec time{};
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0) continue;
    total += std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  }
  return total;
}

}  // namespace

double memory_mib(const std::vector<pid_t>& pids) {
  const std::string_view field = pids.size() == 1 ? "\nRss:" : "\nPss:";
  double kib = 0;
  for (const pid_t pid : pids) {
    const std::string text = test::read_file(fmt::format("/proc/{}/smaps_rollup", pid));
    if (const auto at = text.find(field); at != std::string::npos) kib += std::stod(text.substr(at + field.size()));
  }
  return kib / 1024;
}

Meter::Meter(Server& server)
    : server_(server.pids()),
      database_(server.database_pids()),
      server_cpu_(cpu_time(server_)),
      database_cpu_(cpu_time(database_)) {}

Cost Meter::read() const {
  const Seconds elapsed = Clock::now() - start_;
  const double server_cores = (cpu_time(server_) - server_cpu_) / elapsed;
  const double database_cores = std::max(0.0, (cpu_time(database_) - database_cpu_) / elapsed);
  return {{server_cores, memory_mib(server_)}, {database_cores, memory_mib(database_)}};
}

}  // namespace muster::bench
