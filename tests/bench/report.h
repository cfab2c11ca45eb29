// The results, for people.
#pragma once

#include <map>

#include "tests/bench/workload.h"

namespace muster::bench {

struct Results {
  std::vector<Suite> suites;
  std::vector<System*> systems;
  std::map<const System*, std::string> versions;
  std::map<std::pair<std::string, const System*>, Outcome> outcomes;  ///< By workload's name and system.
  std::string conditions;

  const Outcome* find(const Workload& workload, const System* system) const;
  std::optional<double> figure(const Workload& workload, std::size_t row, const System* system) const;
};

/// How Muster on PostgreSQL did in one row. What was not run is left empty.
struct Verdict {
  const System* peer = nullptr;
  std::optional<double> times;  ///< How many times better than `peer` it is.
  std::optional<bool> met;
  std::optional<double> mariadb_behind;  ///< How many times worse it is on MariaDB.
};

Verdict judge(const Results& results, const Workload& workload, std::size_t row);

std::string show(double figure, Unit unit);
std::string markdown(const Results& results);
/// An SVG of the ratios to the peers, or nothing if there are none.
std::string chart(const Results& results);

}  // namespace muster::bench
