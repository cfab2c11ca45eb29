#include "tests/bench/usage.h"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <fstream>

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

/// Reads a line such as `Rss: 100 kB` from one of a process's files in /proc.
double field_mib(pid_t pid, std::string_view file, std::string_view field) {
  const std::string text = test::read_file(fmt::format("/proc/{}/{}", pid, file));
  const std::size_t at = text.find(field);
  return at == std::string::npos ? 0 : std::stod(text.substr(at + field.size())) / 1024;
}

}  // namespace

double memory_mib(const std::vector<pid_t>& pids) {
  double mib = 0;
  for (const pid_t pid : pids) mib += field_mib(pid, "smaps_rollup", pids.size() == 1 ? "\nRss:" : "\nPss:");
  return mib;
}

PeakMemory::PeakMemory(std::vector<pid_t> pids) : pids_(std::move(pids)) {
  constexpr int kResetPeak = 5;
  for (const pid_t pid : pids_) {
    std::ofstream control(fmt::format("/proc/{}/clear_refs", pid));
    check((control << kResetPeak).flush().good(), "cannot reset a process's peak memory");
  }
  start_mib_ = peak_mib();
}

double PeakMemory::peak_mib() const {
  double mib = 0;
  for (const pid_t pid : pids_) mib = std::max(mib, field_mib(pid, "status", "\nVmHWM:"));
  return mib;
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
