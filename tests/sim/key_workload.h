// Gets, listings, puts, deletes and transactions, on few enough keys that they collide.
#pragma once

#include <map>

#include "tests/sim/key_checks.h"

namespace muster::sim {

class KeyWorkload final : public Workload {
 public:
  KeyWorkload(World& world, KeyChecks& checks) : world_(world), checks_(checks) { world.add(*this); }

  void act(ClientProcess& client) override;
  /// Every client must be able to write again.
  void wind_down(ClientProcess& client) override;

  void get(ClientProcess& client, const std::string& key, bool cached);
  /// `done` is told whether the write succeeded.
  void put(ClientProcess& client, const std::string& key, std::vector<base::Condition> conditions,
           std::function<void(bool)> done = {});

 private:
  void list(ClientProcess& client);
  void erase(ClientProcess& client);
  void transact(ClientProcess& client);

  std::string any_key();
  std::string new_value();
  std::vector<base::Condition> some_conditions();
  std::vector<base::Step> some_steps();
  Instant some_deadline();

  World& world_;
  KeyChecks& checks_;
  int values_ = 0;
  std::map<std::string, const KeyChecks::Operation*> last_deletes_;
};

}  // namespace muster::sim
