// From the operands of `load` to a spool.
#pragma once

#include <string>

#include "libclient/cli/arguments.h"
#include "libclient/cli/jobs/spool.h"

namespace muster::cli {

/// Reads every file, and reports what it left out. Gives a digest of their bytes and formats, but not their names.
/// Throws Failure for a file that cannot be used, and without --chunked as soon as one job's limits are passed.
std::string take_in(const Arguments& arguments, Spool& spool);

}  // namespace muster::cli
