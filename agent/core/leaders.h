// Reading and following the leader of an election.
#pragma once

#include <absl/container/btree_map.h>

#include <string>

#include "agent/core/lock_table.h"
#include "agent/core/router.h"

namespace muster::core {

/// A follower that is not reading is told only of the latest leader, so it costs nothing meanwhile.
class Leaders final : public Observer, public ConnectionObserver {
 public:
  Leaders(Context& context, Router& router, Pipeline& pipeline, const LockTable& table);

  void changed(std::string_view lock);
  void unfollow(const Connection& connection, base::WatchId watch);
  void rules_changed();

  void reloaded() override;
  void drained(Connection& connection) override;
  void leaving(Connection& connection) override;

 private:
  using Name = std::pair<ConnectionId, base::WatchId>;
  struct Follower {
    Connection* connection = nullptr;
    std::string lock;
    std::optional<Revision> told;  ///< The token of the leader that it knows, or 0. Empty until the first reply.
    Share interest;
  };
  using Followers = absl::btree_map<Name, Follower>;

  void leader(Request request, wire::Leader message);
  void tell(const Name& name, Follower& follower);
  std::optional<Contender> leader_of(std::string_view lock) const;
  Followers::iterator erase(Followers::iterator follower);

  Context& context_;
  Pipeline& pipeline_;
  const LockTable& table_;
  Followers followers_;
  absl::btree_map<std::string, absl::btree_set<Name>, std::less<>> by_lock_;
  absl::btree_map<ConnectionId, std::size_t> counts_;
};

}  // namespace muster::core
