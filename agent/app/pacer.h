// Fits the loop's pace to clients that answer each reply with another request. It changes no result.
#pragma once

#include <cstddef>

#include "agent/core/timers.h"

namespace muster::agent {

/// Gathering. A commit's time hardly depends on its size. If the first client to come back had the next one to itself,
/// all the others would wait for two. So after a commit, the next call is held until as many requests are in flight as
/// before, or for twice a commit's time and 1 ms at most. Where clients do not come back, it is tried ever more seldom.
///
/// Staying awake. Waking a sleeping core takes longer than a cached read does, and a tenth as long as a commit to a
/// database on the same host. So while a client is prompt, the loop does not sleep right after a reply, nor during a
/// commit for a few clients if the last one was quick.
class Pacer {
 public:
  /// A commit took `time`, and `requests` were in flight when it ended.
  void committed(core::Instant now, core::Duration time, std::size_t requests);
  /// Whether a call that is due now should wait.
  bool holds(core::Instant now, std::size_t requests);

  void replied(core::Instant now) { replied_at_ = now; }
  void heard(core::Instant now);
  /// With no call in flight.
  bool stays_awake(core::Instant now) const;
  bool stays_awake_in_commit(core::Duration so_far) const;

 private:
  std::size_t expected_ = 0;
  core::Instant hold_until_;
  bool holding_ = false;
  int pause_ = 0;  ///< How many commits go without gathering after the next try in vain.
  int paused_ = 0;

  core::Instant replied_at_;
  bool prompt_ = false;
  bool quick_ = false;
};

}  // namespace muster::agent
