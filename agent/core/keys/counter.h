// The arithmetic of an add, on a key whose value is a number in decimal.
#pragma once

#include "agent/core/model/record.h"

namespace muster::core {

/// The key's number plus `amount`. A missing key counts as 0.
Result<std::int64_t> sum_of(const Record& key, std::int64_t amount);

}  // namespace muster::core
