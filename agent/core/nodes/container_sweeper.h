// Deletes the container nodes that have had a child and have none left.
#pragma once

#include <absl/container/btree_map.h>

#include "agent/core/sync/agent_monitor.h"

namespace muster::core {

/// A container stays for a while once it is empty, since a lock's parent would otherwise be made again for each holder.
/// The leader looks after each of its heartbeats, and soon after each sweep, which may have emptied a parent.
class ContainerSweeper : private Common {
 public:
  ContainerSweeper(const Common& common, const AgentMonitor& monitor);

 private:
  void note(const Record& record, bool exists);
  void look();
  void plan(Draft& draft) const;

  const AgentMonitor& monitor_;
  /// When each empty container is to go, by its key.
  absl::btree_map<std::string, Instant, std::less<>> empty_;
  bool sweeping_ = false;
  Timer next_look_;
  Subscriptions subscriptions_;
};

}  // namespace muster::core
