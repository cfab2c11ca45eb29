#include "agent/core/sessions/failover_guard.h"

#include <fmt/format.h>

#include "agent/core/sync/rewind.h"

namespace muster::core {
namespace {

/// The longest timeout is written again when it is used this long after it was last written, and is forgotten once it
/// has not been written for the second period. So a weekly job's timeout is remembered.
constexpr std::int64_t kRefreshTimeoutMs = std::chrono::milliseconds(24h).count();
constexpr std::int64_t kForgetTimeoutMs = 9 * kRefreshTimeoutMs;

}  // namespace

FailoverGuard::FailoverGuard(const Common& common, const LogFollower& follower)
    : Common(common),
      follower_(follower),
      pause_timer_(timers_),
      subscriptions_{follower.advanced.subscribe([this] { mark_if_needed(); }),
                     replica_.replaced.subscribe([this] { follow_pause(); }),
                     replica_.updated.subscribe([this](const Event& event, const Record&) {
                       if (is_marker(event.record, kPauseKey)) follow_pause();
                     })} {}

/// Every agent submits the marker ahead of all its other work, so nothing can commit on the new server before one does.
/// A batch that the failover interrupted may go back to the front of the queue, so this happens again after each page.
void FailoverGuard::mark_if_needed() {
  if (has_unseen_failover()) pipeline_.submit_first([this](Draft& draft) { plan_marker(draft); }, {});
}

void FailoverGuard::plan_marker(Draft& draft) const {
  const std::string key = fmt::format("{}{:016x}", kFailoverPrefix, database_.failovers);
  if (!has_unseen_failover() || draft.get(Kind::kMarker, key)) return;
  draft.raise_floor(beyond_lost_revisions(replica_.revision(), database_.now_ms()));
  draft.put(make_marker(key, self_, {{"after", replica_.revision()}}), {});
  draft.put(make_marker(kPauseKey, self_, {{"duration_ms", longest_lease_ms(draft)}}),
            draft.get(Kind::kMarker, kPauseKey));

  draft.depend(Dependency::On::kPrefix, Kind::kLock, {});
  for (const Contender& contender : lock_table_.under("/")) {
    if (!contender.held) draft.put(contender.record.uncommitted_copy(), contender.record);
  }
}

/// The lost commits may have opened sessions of which nothing is left. Those are taken to have the default timeout, or
/// the longest that the namespace has had of late.
std::int64_t FailoverGuard::longest_lease_ms(Draft& draft) const {
  std::int64_t longest = base::kDefaultSessionTimeout.count();
  const Record remembered = draft.get(Kind::kMarker, kLongestTimeoutKey);
  if (remembered && database_.now_ms() - remembered.time_ms() < kForgetTimeoutMs) {
    longest = std::max(longest, marker_number(remembered, "timeout_ms"));
  }
  for (const auto& [id, session] : session_table_.all()) longest = std::max(longest, session.timeout.count());
  return longest;
}

void FailoverGuard::remember_timeout(Draft& draft, std::chrono::milliseconds timeout) const {
  if (timeout <= base::kDefaultSessionTimeout) return;
  const Record remembered = draft.get(Kind::kMarker, kLongestTimeoutKey);
  const std::int64_t longest = marker_number(remembered, "timeout_ms");
  const std::int64_t age_ms = remembered && remembered.committed() ? database_.now_ms() - remembered.time_ms() : 0;
  if (timeout.count() > longest || age_ms >= (timeout.count() == longest ? kRefreshTimeoutMs : kForgetTimeoutMs)) {
    draft.put(make_marker(kLongestTimeoutKey, self_, {{"timeout_ms", timeout.count()}}), remembered);
  }
}

/// The pause is timed on this agent's own clock, from when it first saw the record.
void FailoverGuard::follow_pause() {
  const Record pause = replica_.records().find(Kind::kMarker, kPauseKey);
  if (pause_ == (pause ? pause.revision() : 0)) return;
  pause_ = pause ? pause.revision() : 0;
  if (!pause) return pause_timer_.cancel();
  pause_until_ = timers_.after_ms(std::max(marker_number(pause, "duration_ms"), base::kDefaultSessionTimeout.count()));
  pause_timer_.set(pause_until_, [this, revision = pause_] {
    pipeline_.submit([this, revision](Draft& draft) {
      const Record current = draft.get(Kind::kMarker, kPauseKey);
      if (current && current.revision() == revision) draft.erase(current, self_);
    });
  });
}

std::int64_t FailoverGuard::pause_remaining_ms() const {
  return pause_ == 0 ? 0 : std::max<std::int64_t>(to_ms(pause_until_ - timers_.now()), 1);
}

}  // namespace muster::core
