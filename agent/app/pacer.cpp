#include "agent/app/pacer.h"

#include <algorithm>
#include <utility>

namespace muster::agent {
namespace {

constexpr core::Duration kLongestHold = std::chrono::milliseconds(1);
constexpr int kLongestPause = 256;
constexpr core::Duration kPromptClient = std::chrono::microseconds(100);
constexpr core::Duration kStayAwake = std::chrono::microseconds(60);
constexpr core::Duration kQuickCommit = std::chrono::microseconds(400);
/// With more, the core is better left to the clients and the database.
constexpr std::size_t kFewRequests = 8;

}  // namespace

void Pacer::committed(core::Instant now, core::Duration time, std::size_t requests) {
  expected_ = paused_ > 0 ? 0 : requests;
  paused_ = std::max(paused_ - 1, 0);
  hold_until_ = now + std::min(2 * time, kLongestHold);
  quick_ = time < kQuickCommit && requests <= kFewRequests;
}

bool Pacer::holds(core::Instant now, std::size_t requests) {
  const bool gathered = requests >= expected_;
  if (!gathered && now < hold_until_) return holding_ = true;
  if (std::exchange(holding_, false)) {
    paused_ = gathered ? 0 : pause_;
    pause_ = gathered ? pause_ / 2 : std::min(2 * pause_ + 1, kLongestPause);
  }
  expected_ = 0;
  return false;
}

void Pacer::heard(core::Instant now) { prompt_ = now < replied_at_ + kPromptClient; }

bool Pacer::stays_awake(core::Instant now) const {
  return (holding_ && now < hold_until_) || (prompt_ && now < replied_at_ + kStayAwake);
}

bool Pacer::stays_awake_in_commit(core::Duration so_far) const { return prompt_ && quick_ && so_far < kQuickCommit; }

}  // namespace muster::agent
