// Injects the scenario's faults. Each one mends by itself.
#pragma once

#include "tests/sim/session_checks.h"
#include "tests/sim/world.h"

namespace muster::sim {

class Faults {
 public:
  Faults(World& world, SessionChecks& sessions);

 private:
  void inject_next();
  void inject(Fault fault, std::size_t host, ClientProcess& client);
  Duration length_of(Fault fault);

  void stop_agent(std::size_t host, bool graceful, Duration downtime);
  void lose_host(std::size_t host);
  void cut(std::size_t host, Database::Trouble trouble, Duration length);
  void evict(ClientProcess& evictor);
  void fail_over(Duration lag, std::size_t host);
  void rewind(Duration lost);

  World& world_;
  SessionChecks& sessions_;
  Random& random_;
  Instant end_;
  std::vector<std::size_t> hosts_;  ///< Those that are not lost for good.
  bool rewinding_ = false;
};

}  // namespace muster::sim
