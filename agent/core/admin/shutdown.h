// The steps by which an agent stops.
#pragma once

#include "agent/core/sessions/sessions.h"

namespace muster::core {

class Shutdown : private Common {
 public:
  enum class Phase {
    kNotAsked,
    kServing,     ///< It waits for the clients that are stopping too, so that their keys and locks go with them.
    kCommitting,  ///< It has dismissed its clients, and commits what they left in the pipeline.
    kGaveUp,      ///< The database took too long, and the pipeline was dropped.
  };

  Shutdown(const Common& common, Heartbeats& heartbeats, const Sessions& sessions)
      : Common(common), heartbeats_(heartbeats), sessions_(sessions) {}

  /// A second request cuts the wait for clients short.
  void request();
  Phase phase() const { return phase_; }
  bool finished() const { return phase_ == Phase::kGaveUp || (heartbeats_.retired() && pipeline_.idle()); }

  Signal<> dismissing;

 private:
  void await_clients(Instant asked_at);
  void dismiss_clients();

  Heartbeats& heartbeats_;
  const Sessions& sessions_;
  Phase phase_ = Phase::kNotAsked;
  Timer timer_{timers_};
};

}  // namespace muster::core
