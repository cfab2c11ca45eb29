// The results, for people.
#pragma once

#include <map>

#include "tests/bench/workload.h"

namespace muster::bench {

struct Results {
  using Outcomes = std::map<std::pair<std::string, const System*>, Outcome>;  ///< By workload's name and system.

  std::vector<Suite> suites;
  std::vector<System*> systems;
  std::map<const System*, std::string> versions;
  Outcomes outcomes;
  std::string conditions;

  const Outcome* find(const Workload& workload, const System* system) const;
  std::optional<double> figure(const Workload& workload, std::size_t row, const System* system) const;
};

/// Each figure's median. An outcome's cost and details are those of the round with the median first figure. A failure
/// in any round is kept.
Results::Outcomes median_of(const std::vector<Results::Outcomes>& rounds);

/// Muster on PostgreSQL against the peer that did best in one row.
struct Comparison {
  const System* peer = nullptr;
  double times_better = 0;
};

/// Gives nothing unless both Muster on PostgreSQL and a peer were measured.
std::optional<Comparison> compare_with_best_peer(const Results& results, const Workload& workload, std::size_t row);

std::string show(double figure, Unit unit);
std::string markdown(const Results& results);
/// An SVG of the ratios to the peers, or nothing if there are none.
std::string chart(const Results& results);

}  // namespace muster::bench
