// What a load would do to the keys as they are now.
#pragma once

#include <array>
#include <functional>

#include "libclient/cli/client.h"
#include "libclient/cli/jobs/spool.h"

namespace muster::cli {

enum class Difference { kAdded, kChanged, kUnchanged, kDeleted };
constexpr auto names(Difference /*tag*/) {
  return std::to_array<std::string_view>({"added", "changed", "unchanged", "deleted"});
}

using OnDifference = std::function<void(Difference, std::string_view key)>;

/// Reads each key that the rows name, in their order, and says what its last row would do. It reads no other key, so
/// the size of the namespace does not matter. Throws Failure if a row would overwrite an ephemeral key.
void compare_rows(Client& client, const Spool& spool, const OnDifference& on_difference);

}  // namespace muster::cli
