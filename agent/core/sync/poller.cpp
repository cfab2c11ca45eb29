#include "agent/core/sync/poller.h"

namespace muster::core {
namespace {

constexpr Duration kFastestPoll = 2ms;
constexpr Duration kSlowestPoll = 50ms;
/// The agent goes on listening for this long after its last subscriber has gone, since another is likely to come.
constexpr Duration kListenLinger = 10s;

}  // namespace

Poller::Poller(const Timers& timers, const Replica& replica, LogFollower& follower)
    : timers_(timers),
      follower_(follower),
      subscriptions_{replica.committed.subscribe([this](std::span<const Event>) { last_commit_at_ = timers_.now(); }),
                     follower.read_begun.subscribe([this] {
                       notified_ = false;
                       last_read_at_ = timers_.now();
                     })} {}

bool Poller::listen() {
  if (subscribers_ > 0) listen_until_ = timers_.now() + kListenLinger;
  listening_ = timers_.now() < listen_until_;
  return listening_;
}

Instant Poller::due() const {
  if (subscribers_ == 0) return kNever;
  if (notified_ || !listening_) return kAtOnce;
  if (follower_.notifications_arrive()) return kNever;
  return last_read_at_ + std::clamp((last_read_at_ - last_commit_at_) / 4, kFastestPoll, kSlowestPoll);
}

}  // namespace muster::core
