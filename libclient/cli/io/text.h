// Bytes, ids and times as people read them.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace muster::cli {

/// `bytes` with control characters, and whatever is not UTF-8, written as `\n`, `\t`, `\r` or `\xNN`.
std::string without_controls(std::string_view bytes);

/// As much of a value as a table shows, cut between characters and ended with "..." if there is more.
std::string abridged(std::string_view bytes);

/// A session, agent or registry id as 16 hex digits. JSON has the same, since many readers round 63-bit numbers.
std::string id_text(std::uint64_t id);

/// The two largest units of `length`, such as "250ms", "12s", "3m05s" or "2d04h".
std::string age_text(std::chrono::milliseconds length);

/// A time in UTC, such as "2030-01-31T02:00:00.250Z".
std::string time_text(std::int64_t since_1970_ms);

}  // namespace muster::cli
