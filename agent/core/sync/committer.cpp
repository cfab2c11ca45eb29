#include "agent/core/sync/committer.h"

namespace muster::core {

CallBody Committer::start() {
  CallBody call = pipeline_.next_call();
  if (!std::holds_alternative<Spool>(call)) follower_.begin_read();
  return call;
}

void Committer::answered(const CallBody& call, Answer answer) {
  if (auto* page = std::get_if<LogPage>(&answer)) return follower_.follow(std::move(*page));
  if (auto* result = std::get_if<AppendResult>(&answer)) appended(std::get<Append>(call), std::move(*result));
}

void Committer::appended(const Append& append, AppendResult result) {
  constexpr Duration kFirstBackoff = 250us;
  constexpr Duration kMaxBackoff = 16ms;
  const Outcome outcome = result.outcome;
  const Revision head = result.log.head;
  constexpr Duration kNoSpaceBackoff = 250ms;
  backoff_ = outcome == Outcome::kBusy ? std::clamp(2 * backoff_, kFirstBackoff, kMaxBackoff) : Duration{};
  if (outcome == Outcome::kNoSpace) {
    backoff_ = kNoSpaceBackoff;
    pipeline_.refuse({Code::kUnavailable, "the database's disk is full; nothing was written"});
  }
  retry_at_ = timers_.now() + backoff_;

  // The batch goes back into the queue, to be planned again on top of the events that came with the answer.
  if (outcome != Outcome::kCommitted) pipeline_.settle_batch();
  // A fenced batch may have lost its spool to one that overtook it.
  if (outcome == Outcome::kConflict || outcome == Outcome::kFenced) pipeline_.conflicted();
  if (outcome == Outcome::kFenced) return connector_.rejoin();
  // A reap may have lost to the silent agent's heartbeat, and only a fresh look at that agent's row shows it.
  if (outcome == Outcome::kConflict && !append.expected_heartbeats.empty()) heartbeats_.send_now();
  follower_.follow(append.base, std::move(result));
  if (head > replica_.revision()) poller_.notified();
}

}  // namespace muster::core
