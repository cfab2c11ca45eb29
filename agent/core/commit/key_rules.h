// What any write of a key must obey, whoever plans it.
#pragma once

#include <optional>

#include "agent/core/commit/common.h"
#include "agent/core/model/formats/key_record.h"

namespace muster::core {

std::optional<Error> check_value(std::string_view key, std::string_view value);
std::optional<Error> check_ttl(std::string_view key, std::int64_t ttl_ms);

ClockReading read_clock(const Common& common);
/// A TTL that begins now.
Ttl start_ttl(const Common& common, std::int64_t length_ms);

/// A key keeps its kind, and an ephemeral one its session, for as long as it exists.
std::optional<Error> check_ownership(const Record& record, const Record& previous);

}  // namespace muster::core
