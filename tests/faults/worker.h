// What the fault tests and their workers agree on.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace muster::test {

inline constexpr std::chrono::milliseconds kWorkerSessionTimeout = std::chrono::seconds(2);

/// Each job writes its label to the same keys, one for each task.
inline constexpr const char* kJobType = "chaos";
inline constexpr const char* kJobPrefix = "/loaded";
inline constexpr int kTasksInAJob = 4;

/// ZooKeeper's clients take this lock. Their nodes are no part of the history of keys.
inline constexpr const char* kZooKeeperLock = "/recipe";
inline bool is_zookeeper_key(std::string_view key) { return key.starts_with("/zk/"); }

/// Values are stored with padding, so that an agent's buffer of recent events fills early in a soak.
inline std::string padded(const std::string& value) { return value + std::string(400, ' '); }
inline std::string unpadded(std::string_view stored) { return std::string(stored.substr(0, stored.find(' '))); }

}  // namespace muster::test
