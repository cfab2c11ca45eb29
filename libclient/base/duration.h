// Durations as people write them in flags, variables and configuration.
#pragma once

#include <chrono>
#include <string_view>

#include "libclient/base/result.h"

namespace muster::base {

/// Reads a number and a unit (ms, s, m, h or d), such as `500ms`, `1.5s` or `2h`. A bare number is seconds.
/// The result is at most ten years, so it can be added to any clock, and is zero only if the number is.
Result<std::chrono::milliseconds> parse_duration(std::string_view text);

}  // namespace muster::base
