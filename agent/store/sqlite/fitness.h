// Whether an agent can use a SQLite file.
#pragma once

#include <string>

#include "agent/store/common/inspection.h"

namespace muster::store {

/// Judges the SQLite library that the agent has loaded.
Finding assess_sqlite_library();

/// Adds the findings on the file, without creating or changing it. Throws StoreError if it cannot be read.
void check_sqlite_file(const std::string& path, Migrate migrate, Findings& findings);

}  // namespace muster::store
