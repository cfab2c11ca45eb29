// ZooKeeper's clients, native clients that write among their nodes, and the promises that span both.
#pragma once

#include <set>

#include "tests/sim/zookeeper_process.h"

namespace muster::sim {

inline const core::NodeRoot kZooKeeperRoot{core::Settings{}.zookeeper_root};
/// Each client has one such node, to which it writes "CONNECTION NUMBER".
inline constexpr std::string_view kOrderedPrefix = "/ordered-";

/// One of a few paths that clients of both kinds create, set and delete.
std::string any_shared_path(Random& random);
/// Each node's key, with the names of its children. It is worked out from the keys alone.
std::map<std::string, std::set<std::string>> tree_of(const Moment& moment);

class ZooKeeperWorkload final : public Workload, public Check {
 public:
  explicit ZooKeeperWorkload(World& world);

  void act(ClientProcess& client) override;
  /// The faults have stopped. Native clients may all be dead, so it is not left to `wind_down`.
  void finish();

  void committed(const Moment& before, const Moment& after) override;
  void stepped() override;
  std::string outstanding() const override;

 private:
  void start_client();
  void check_tree(const Moment& before, const Moment& after) const;
  void check_order(const core::Record& previous, const core::Record& record) const;
  void check_trust(const ZooKeeperProcess& process) const;

  World& world_;
  std::deque<ZooKeeperProcess> processes_;
  std::map<core::SessionId, Instant> moved_at_;
};

}  // namespace muster::sim
