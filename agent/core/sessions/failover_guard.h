// Keeps locks safe when the database fails over to a server that may lack the last commits.
#pragma once

#include "agent/core/commit/common.h"
#include "agent/core/sync/log_follower.h"

namespace muster::core {

/// The lost commits may have granted a lock to a client that never hears of the failover, and that acts on the lock
/// until its lease runs out. So the first commit on the new server does three things. It moves revisions far ahead, so
/// that tokens go on rising. It gives every waiter a new token, in the same order. And it starts a pause, during which
/// no lock is granted. Any agent ends the pause once it has seen it stand for as long as the longest lease.
class FailoverGuard : private Common {
 public:
  FailoverGuard(const Common& common, const LogFollower& follower);

  bool has_unseen_failover() const { return follower_.has_unseen_failover(); }
  /// Whether a token was made before the latest failover. Such a token must not be granted for the first time, since a
  /// higher one may have been granted in the commits that were lost.
  bool is_outdated(Revision token) const {
    return has_unseen_failover() || token < replica_.latest_failover().marked_at;
  }
  /// How much longer this agent expects the pause to last. It is 0 if there is none.
  std::int64_t pause_remaining_ms() const;
  /// A session with this timeout is about to own something. A pause must outlast its leases even if it is lost itself.
  void remember_timeout(Draft& draft, std::chrono::milliseconds timeout) const;

 private:
  void mark_if_needed();
  void plan_marker(Draft& draft) const;
  std::int64_t longest_lease_ms(Draft& draft) const;
  void follow_pause();

  const LogFollower& follower_;
  Revision pause_ = 0;  ///< The revision of the pause's record, if there is one.
  Instant pause_until_;
  Timer pause_timer_;
  Subscriptions subscriptions_;
};

}  // namespace muster::core
