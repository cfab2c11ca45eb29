// How long the session is sure to last.
#pragma once

#include <algorithm>

#include "libclient/src/session/time.h"

namespace muster::client {

/// A lease starts with the first renewal that leaves over T/2. Before that it is not valid, and cannot be lost.
class Lease {
 public:
  explicit Lease(Duration session_timeout) : timeout_(session_timeout) {}

  /// What a holder gets between hearing of a loss and the end of the lease.
  Duration time_to_stop() const { return timeout_ / 6; }

  Time end() const { return end_; }
  Time lost_at() const { return started_ ? end_ - time_to_stop() : kNever; }
  bool valid(Time now) const { return started_ && now < lost_at(); }
  bool is_fresh(Time now) const { return end_ > now + timeout_ / 2; }

  /// `length` counts from when the question was sent, since the answer may have waited anywhere on its way.
  void extend(Time asked_at, std::int64_t length_ms, Time now) {
    const auto longest_ms = std::chrono::duration_cast<milliseconds>(timeout_).count();
    end_ = std::max(end_, asked_at + milliseconds(std::clamp<std::int64_t>(length_ms, 0, longest_ms)));
    started_ = started_ || is_fresh(now);
  }

  /// After a resume, the new agent's lease replaces the old one, even if it is shorter.
  void replace(Time asked_at, std::int64_t length_ms, Time now) {
    end_ = {};
    extend(asked_at, length_ms, now);
  }

  void clear() { *this = Lease(timeout_); }

 private:
  Duration timeout_;
  Time end_;
  bool started_ = false;
};

}  // namespace muster::client
