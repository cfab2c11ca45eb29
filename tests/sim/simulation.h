// One whole run.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tests/sim/scheduler.h"

namespace muster::sim {

struct Verdict {
  std::string violation;          ///< Empty if every promise was kept.
  std::uint64_t fingerprint = 0;  ///< Differs between two runs that did not go the same way.

  bool operator==(const Verdict&) const = default;
};

/// `trace` may be null.
Verdict simulate(std::uint64_t seed, Tally& tally, std::vector<std::string>* trace);

}  // namespace muster::sim
