#include "agent/core/admin/shutdown.h"

namespace muster::core {

void Shutdown::request() {
  if (phase_ == Phase::kServing) return dismiss_clients();
  if (phase_ != Phase::kNotAsked) return;
  phase_ = Phase::kServing;
  await_clients(timers_.now());
}

void Shutdown::await_clients(Instant asked_at) {
  constexpr Duration kCheckInterval = 10ms;
  if (!database_.in_touch() || timers_.now() >= asked_at + sessions_.stop_delay()) return dismiss_clients();
  timer_.set(timers_.now() + kCheckInterval, [this, asked_at] { await_clients(asked_at); });
}

void Shutdown::dismiss_clients() {
  constexpr Duration kCommitTimeout = 3s;
  phase_ = Phase::kCommitting;
  dismissing.emit();
  heartbeats_.retire();
  timer_.set(timers_.now() + (database_.in_touch() ? kCommitTimeout : Duration{}), [this] {
    phase_ = Phase::kGaveUp;
    pipeline_.abandon();
    pipeline_.clear();
  });
}

}  // namespace muster::core
