// Holds a batch back for a moment, while the clients that were just answered send their next requests.
#pragma once

#include <algorithm>

#include "agent/core/sync/call_source.h"

namespace muster::core {

/// Clients that write in a loop miss a batch that leaves as soon as their last is answered, so each of their writes
/// waits for two commits. Where commits are slow, or agents compete for the database, it is quicker to wait for them.
/// Clients that write at a pace of their own do not come back in time, and each such miss makes the next wait rarer.
class Gathering {
 public:
  struct Commit {
    Duration took{};
    bool contended = false;    ///< Whether other agents had committed since its base.
    std::size_t answered = 0;  ///< How many operations ended with it.
  };

  /// When a batch of this many operations may leave.
  Instant due(std::size_t queued) const { return queued >= awaited_ ? kAtOnce : until_; }

  /// Other operations may be `queued` already.
  void committed(Instant now, const Commit& commit, std::size_t queued) {
    const bool is_costly = commit.contended || commit.took >= kSlowCommit;
    if (!is_costly || commit.took > kStalledCommit || commit.answered + queued < 2) return;
    if (batches_to_skip_ > 0) {
      --batches_to_skip_;
      return;
    }
    awaited_ = queued + commit.answered;
    enough_ = awaited_ - commit.answered / 4;
    until_ = now + commit.took / 2;
  }

  void batch_begun(std::size_t queued) {
    if (awaited_ == 0) return;
    awaited_ = 0;
    backoff_ = queued >= enough_ ? backoff_ / 2 : std::min(2 * backoff_ + 1, kMaxBackoff);
    batches_to_skip_ = queued >= enough_ ? 0 : backoff_;
  }

 private:
  /// Below this, a lone agent does better with two half batches: the database works on one while the other's clients
  /// run.
  static constexpr Duration kSlowCommit = 2ms;
  /// Above this, a batch was large or was held up, and says nothing about the next.
  static constexpr Duration kStalledCommit = 50ms;
  static constexpr int kMaxBackoff = 63;

  std::size_t awaited_ = 0;
  std::size_t enough_ = 0;  ///< With this many, the wait was worth it.
  Instant until_;
  int backoff_ = 0;
  int batches_to_skip_ = 0;
};

}  // namespace muster::core
