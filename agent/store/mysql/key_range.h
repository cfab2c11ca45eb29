// The least and the greatest key of a chunk, which muster_log keeps beside it. They let an agent that polls pass over
// chunks that cannot concern it. A writer needs to know nothing of others' interests, so none can be declared too late.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "agent/core/model/store_calls.h"

namespace muster::store {

/// Gives the size of the least key in one byte, that key, and the greatest unless it is the same. Long keys are cut.
std::string key_range_of(std::span<const core::Event> changes);

/// Whether the range may have a key that this record or prefix covers. A chunk from schema 1 has an empty range, and
/// may have any key.
bool range_may_cover(std::string_view range, const core::Dependency& interest);

}  // namespace muster::store
