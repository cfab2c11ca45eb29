// How much memory this process can really use.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace muster::agent {

/// The least of the host's memory, the cgroup's limit, and what RLIMIT_AS and RLIMIT_DATA leave.
std::uint64_t available_memory();

/// The lowest limit on this process's cgroup or on one above it, under cgroup v1 or v2. `root` is where /proc and /sys
/// are. libuv's uv_get_constrained_memory will not do: before 1.45 it reads only v1's top cgroup, and it never looks at
/// the cgroups above the process's own, such as a systemd slice.
std::optional<std::uint64_t> cgroup_memory_limit(const std::filesystem::path& root = "/");

}  // namespace muster::agent
