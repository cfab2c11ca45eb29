// One program that uses ZooKeeper's protocol. It goes from agent to agent, takes a lock, and reads, writes and watches.
#pragma once

#include "tests/sim/world.h"
#include "tests/zookeeper/client/lock_recipe.h"

namespace muster::sim {

/// It checks each answer against the ledger, for as long as the database has lost nothing.
class ZooKeeperProcess final : public Process {
 public:
  ZooKeeperProcess(World& world, std::string its_name);

  const test::ZooKeeperClient& client() const { return client_; }
  /// Whether it is connected, and has no reason to doubt its session.
  bool trusts_session() const;
  bool holds_lock() const { return trusts_session() && lock_.holds(); }

  /// It takes the lock once more, closes its session, and dies.
  void wind_down();
  void kill();

 private:
  void run() override;
  void connect();
  void read_socket();
  void hang_up();
  void act();
  void write_in_order();
  void check_children(const std::string& path);
  void watch(const std::string& path);
  void check_watches(core::Revision zxid) const;
  const Moment* moment_at(core::Revision zxid) const;

  World& world_;
  test::ZooKeeperClient client_;
  test::LockRecipe lock_;
  std::shared_ptr<Socket> socket_;
  Instant connect_at_;
  Instant act_at_;
  bool winding_down_ = false;
  bool closing_ = false;
  bool held_ = false;
  int expiries_ = 0;
  int numbered_connection_ = 0;  ///< The connection whose writes `last_number_` counts.
  int last_number_ = 0;
  /// The revision that each watched node had, until its event comes.
  std::map<std::string, core::Revision> watched_;
};

}  // namespace muster::sim
