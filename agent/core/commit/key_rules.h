// What any write of a key must obey, whoever plans it.
#pragma once

#include <optional>

#include "agent/core/commit/draft.h"

namespace muster::core {

std::optional<Error> check_value(std::string_view key, std::string_view value);

/// A key keeps its kind, and an ephemeral one its session, for as long as it exists.
std::optional<Error> check_ownership(const Record& record, const Record& previous);

}  // namespace muster::core
