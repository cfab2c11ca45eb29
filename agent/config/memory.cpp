#include "agent/config/memory.h"

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <sys/resource.h>
#include <unistd.h>
#include <uv.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

namespace muster::agent {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr std::uint64_t kUnlimited = std::numeric_limits<std::uint64_t>::max();

/// A file that cannot be read has no lines.
Words lines_of(const fs::path& file) {
  Words lines;
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

/// The number that follows `label` on a line of the file. Anything else, such as `max`, sets no limit.
std::uint64_t limit_in(const fs::path& file, const std::string& label = "") {
  for (const std::string& line : lines_of(file)) {
    std::uint64_t bytes = 0;
    if (line.starts_with(label) && absl::SimpleAtoi(line.substr(label.size()), &bytes)) return bytes;
  }
  return kUnlimited;
}

/// Past memory.high the kernel stalls a process until it frees memory, which an agent cannot do. In v1, memory.stat
/// also gives the limits of cgroups that a container cannot see.
std::uint64_t limit_of_cgroup(const fs::path& directory) {
  return std::min({limit_in(directory / "memory.max"), limit_in(directory / "memory.high"),
                   limit_in(directory / "memory.limit_in_bytes"),
                   limit_in(directory / "memory.stat", "hierarchical_memory_limit ")});
}

bool lists_memory(const std::string& controllers) {
  const Words names = absl::StrSplit(controllers, ',');
  return std::ranges::count(names, "memory") > 0;
}

struct Cgroup {
  bool is_v1 = false;
  fs::path path;
};

/// Each line of the file is `ID:CONTROLLERS:PATH`. A host that has both versions controls memory with v1.
Cgroup own_cgroup(const fs::path& root) {
  Cgroup found;
  for (const std::string& line : lines_of(root / "proc/self/cgroup")) {
    const Words fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() < 3) continue;
    if (lists_memory(fields[1])) return {.is_v1 = true, .path = fields[2]};
    if (fields[1].empty()) found.path = fields[2];
  }
  return found;
}

struct CgroupMount {
  fs::path cgroup;  ///< The one that appears at `directory`. In a container it is not the top one.
  fs::path directory;
};

/// Each line of the file is `ID PARENT DEVICE ROOT DIRECTORY ... - TYPE SOURCE OPTIONS`, with octal escapes in paths.
std::vector<CgroupMount> cgroup_mounts(const fs::path& root, bool is_v1) {
  std::vector<CgroupMount> mounts;
  for (const std::string& line : lines_of(root / "proc/self/mountinfo")) {
    const Words fields = absl::StrSplit(line, ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    const bool controls_memory = is_v1 ? type == "cgroup" && lists_memory(fields.back()) : type == "cgroup2";
    std::string cgroup;
    std::string directory;
    if (controls_memory && absl::CUnescape(fields[3], &cgroup) && absl::CUnescape(fields[4], &directory)) {
      mounts.push_back({cgroup, root / fs::path(directory).relative_path()});
    }
  }
  return mounts;
}

std::uint64_t resource_limit(int resource) {
  rlimit limit{};
  return ::getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY ? limit.rlim_cur : kUnlimited;
}

/// The program and its libraries take far more address space than memory.
std::uint64_t free_address_space() {
  std::uint64_t mapped_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages;
  const std::uint64_t limit = resource_limit(RLIMIT_AS);
  return limit - std::min<std::uint64_t>(limit, mapped_pages * ::getpagesize());
}

}  // namespace

std::optional<std::uint64_t> cgroup_memory_limit(const fs::path& root) {
  const Cgroup own = own_cgroup(root);
  std::uint64_t lowest = kUnlimited;
  for (const CgroupMount& mount : cgroup_mounts(root, own.is_v1)) {
    const fs::path below_mount = own.path.lexically_relative(mount.cgroup);
    if (below_mount.empty() || *below_mount.begin() == "..") continue;
    fs::path directory = mount.directory;
    lowest = std::min(lowest, limit_of_cgroup(directory));
    for (const fs::path& name : below_mount) {
      directory /= name;
      lowest = std::min(lowest, limit_of_cgroup(directory));
    }
  }
  // Version 1 writes "no limit" as a number just under 2^63.
  constexpr std::uint64_t kNoRealLimit = std::uint64_t{1} << 62U;
  return lowest < kNoRealLimit ? std::optional(lowest) : std::nullopt;
}

std::uint64_t available_memory() {
  const std::uint64_t physical = uv_get_total_memory();  // It is 0 if unknown.
  return std::min({physical > 0 ? physical : kUnlimited, cgroup_memory_limit().value_or(kUnlimited),
                   free_address_space(), resource_limit(RLIMIT_DATA)});
}

}  // namespace muster::agent
