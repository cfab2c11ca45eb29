// Reading and following the leader of an election, which is the first holder of a lock, unless it is shared.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <string>

#include "agent/core/commit/common.h"
#include "agent/core/sessions/request.h"
#include "agent/core/sync/poller.h"

namespace muster::core {

/// A follower that is not reading is told only of the latest leader, so it costs nothing meanwhile.
class Elections : private Common {
 public:
  Elections(const Common& common, Poller& poller, const Clients& clients);

  /// With an id in `follow`, the client also hears of each later change of leader.
  void leader(Request<Leadership> request, std::string lock, WatchId follow);
  void unfollow(const Client& client, WatchId follow);

 private:
  struct Follower {
    Client* client = nullptr;
    std::string lock;
    std::optional<Revision> known;  ///< The token of the leader that it knows, or 0. It is empty until the answer.
    Poller::Interest interest;
  };
  using Name = std::pair<ClientId, WatchId>;

  Leadership leadership(std::string_view lock) const;
  void tell(const Name& name);
  std::vector<Name> followers_of(ClientId client) const;
  void committed(std::span<const Event> transaction);
  void tell_followers(const Record& contender);
  void check_access();

  Poller& poller_;
  absl::btree_map<Name, Follower> followers_;
  absl::btree_map<std::string, absl::btree_set<Name>, std::less<>> by_lock_;
  absl::btree_map<ClientId, std::size_t> counts_;
  Subscriptions subscriptions_;
};

}  // namespace muster::core
