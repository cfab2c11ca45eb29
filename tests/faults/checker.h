// Judges a history.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/faults/history.h"

namespace muster::test {

struct Verdict {
  std::vector<std::string> violations;       ///< The first few.
  std::map<std::string, std::string> state;  ///< The keys that the history ends with.
};

/// Linearizability is shown by a witness, not by a search. Revisions put all operations in one order; if each is legal
/// in that order, and the order agrees with real time, it is a linearization. The watchers must have seen every write
/// from the first one on, and keys that only sessions own are exempt from the rule that somebody recorded their write.
Verdict check_history(const std::vector<Fact>& history);

}  // namespace muster::test
