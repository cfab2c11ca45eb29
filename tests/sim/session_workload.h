// Each client registers a key of its own and updates it, and all contend for another.
#pragma once

#include "tests/sim/session_checks.h"

namespace muster::sim {

class SessionWorkload final : public Workload {
 public:
  SessionWorkload(World& world, SessionChecks& checks) : world_(world), checks_(checks) { world.add(*this); }

  void begin(ClientProcess& client) override;
  void act(ClientProcess& client) override;

 private:
  void register_own(ClientProcess& client, bool claim);

  World& world_;
  SessionChecks& checks_;
  int values_ = 0;
};

}  // namespace muster::sim
