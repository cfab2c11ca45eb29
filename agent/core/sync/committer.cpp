#include "agent/core/sync/committer.h"

namespace muster::core {

Instant Committer::due() const {
  return pipeline_.has_call() ? std::max(retry_at_, gathering_.due(pipeline_.queued())) : kNever;
}

CallBody Committer::start() {
  gathering_.batch_begun(pipeline_.queued());
  started_at_ = timers_.now();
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
  const bool contended = !result.log.events.empty();
  const std::size_t answered = pipeline_.in_batch();
  follower_.follow(append.base, std::move(result));

  if (outcome != Outcome::kCommitted) return;
  const Duration took = timers_.now() - started_at_;
  commit_time_ += (took - commit_time_) / 8;
  gathering_.committed(timers_.now(), {.took = took, .contended = contended, .answered = answered}, pipeline_.queued());
}

}  // namespace muster::core
