// Clients open watches of every kind, pause them and close them.
#pragma once

#include <map>

#include "tests/sim/watch_checks.h"

namespace muster::sim {

class WatchWorkload final : public Workload {
 public:
  WatchWorkload(World& world, WatchChecks& checks) : world_(world), checks_(checks) { world.add(*this); }

  void act(ClientProcess& client) override;

 private:
  struct Open {
    base::WatchId id{};
    WatchChecks::Watcher* watcher = nullptr;
  };

  Open open(ClientProcess& client);

  World& world_;
  WatchChecks& checks_;
  std::map<std::pair<std::string, std::size_t>, Open> slots_;  ///< Each client has two.
};

}  // namespace muster::sim
