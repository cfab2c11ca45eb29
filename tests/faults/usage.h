// What a process takes of the machine.
#pragma once

#include <filesystem>
#include <string>

#include "tests/support/process.h"
#include "tests/support/temp_dir.h"

namespace muster::test {

/// A field of /proc/PID/status, such as "VmRSS" for the memory that it has now, or "VmHWM" for the most it ever had.
inline long memory_kib(const Process& process, const std::string& field = "VmRSS") {
  const std::string status = read_file("/proc/" + std::to_string(process.pid()) + "/status");
  return std::stol(status.substr(status.find(field + ":") + field.size() + 1));
}

inline long descriptors(const Process& process) {
  return std::distance(std::filesystem::directory_iterator("/proc/" + std::to_string(process.pid()) + "/fd"), {});
}

}  // namespace muster::test
