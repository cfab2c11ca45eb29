// Clients contend for a lock, shared or not, and a semaphore, do fenced and periodic work while they hold them, and
// follow the leader.
#pragma once

#include "tests/sim/key_workload.h"
#include "tests/sim/lock_checks.h"

namespace muster::sim {

class LockWorkload final : public Workload {
 public:
  LockWorkload(World& world, LockChecks& checks, KeyWorkload& keys) : world_(world), checks_(checks), keys_(keys) {
    world.add(*this);
  }

  void begin(ClientProcess& client) override;
  void act(ClientProcess& client) override;

 private:
  struct Contest;
  using ContestPtr = std::shared_ptr<Contest>;

  void hold(const ContestPtr& contest);
  void run_once(ClientProcess& client, const LockChecks::Attempt& attempt);
  void finish(Contest& contest);

  World& world_;
  LockChecks& checks_;
  KeyWorkload& keys_;
  std::map<std::string, int> open_;  ///< By client.
};

}  // namespace muster::sim
