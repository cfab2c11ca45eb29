// The fixed limits and defaults that both ends of the socket know.
#pragma once

#include <chrono>
#include <cstddef>
#include <string_view>

namespace muster::base {

inline constexpr int kProtocolVersion = 1;
inline constexpr std::string_view kDefaultSocket = "/run/muster/agent.sock";

inline constexpr std::size_t kKiB = 1024;
inline constexpr std::size_t kMiB = 1024 * kKiB;

inline constexpr std::size_t kMaxKeyBytes = 1024;
inline constexpr std::size_t kMaxValueBytes = kMiB;
inline constexpr std::size_t kMaxNameBytes = 255;
inline constexpr std::size_t kMaxOperations = 1000;
inline constexpr std::size_t kMaxRequestBytes = 4 * kMiB;
inline constexpr std::size_t kMaxReplyBytes = 64 * kMiB;
inline constexpr std::size_t kMaxNesting = 16;
/// One MessagePack value can be a single byte, so the size of a message alone does not bound its parsed form.
inline constexpr std::size_t kMaxRequestValues = 100'000;
inline constexpr std::size_t kMaxReplyValues = 4'000'000;

inline constexpr std::size_t kMaxJobKeys = 250'000;
inline constexpr std::size_t kMaxJobBytes = 128 * kMiB;
inline constexpr std::size_t kMaxJobTasks = 100'000;
inline constexpr std::size_t kMaxTaskBytes = 64 * kKiB;
inline constexpr std::size_t kMaxBadRows = 100;
/// Of one `stage` request. Its bytes are those of the keys, values and tasks, so the largest row fits.
inline constexpr std::size_t kMaxPartRows = 10'000;
inline constexpr std::size_t kMaxPartBytes = kMaxValueBytes + kMaxKeyBytes;

inline constexpr std::chrono::milliseconds kMaxTtl = std::chrono::days(3650);

inline constexpr std::chrono::milliseconds kMinSessionTimeout = std::chrono::seconds(1);
inline constexpr std::chrono::milliseconds kDefaultSessionTimeout = std::chrono::seconds(30);
inline constexpr std::chrono::milliseconds kMaxSessionTimeout = std::chrono::hours(1);
inline constexpr std::chrono::milliseconds kDefaultRequestTimeout = std::chrono::seconds(5);

}  // namespace muster::base
