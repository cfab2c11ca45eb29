// Whether a PostgreSQL server can keep Muster's guarantees.
#pragma once

#include "agent/store/common/inspection.h"

namespace muster::store {

inline constexpr int kOldestPostgres = 12;

/// The facts are what the statement "inspect" gives.
Findings assess_postgres(const ServerFacts& facts);

}  // namespace muster::store
