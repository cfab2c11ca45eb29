// The example that loads CSV files into a PostgreSQL table, against plain SQL.
#pragma once

#include "tests/bench/workload.h"

namespace muster::bench {

Workload table_load();

}  // namespace muster::bench
