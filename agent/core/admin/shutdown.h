// The steps by which an agent stops.
#pragma once

#include "agent/core/sessions/sessions.h"

namespace muster::core {

class Shutdown {
 public:
  enum class Phase {
    kNotAsked,
    kServing,     ///< It waits for the clients that are stopping too, so that their keys and locks go with them.
    kCommitting,  ///< It has dismissed its clients, and commits what they left in the pipeline.
    kGaveUp,      ///< The database took too long, and the pipeline was dropped.
  };

  Shutdown(Timers& timers, const DatabaseStatus& database, Pipeline& pipeline, Heartbeats& heartbeats,
           const Sessions& sessions)
      : timers_(timers), database_(database), pipeline_(pipeline), heartbeats_(heartbeats), sessions_(sessions) {}

  /// A second request cuts the wait for clients short.
  void request();
  Phase phase() const { return phase_; }
  bool finished() const { return phase_ == Phase::kGaveUp || (heartbeats_.retired() && pipeline_.idle()); }

  Signal<> dismissing;

 private:
  void await_clients(Instant asked_at);
  void dismiss_clients();

  Timers& timers_;
  const DatabaseStatus& database_;
  Pipeline& pipeline_;
  Heartbeats& heartbeats_;
  const Sessions& sessions_;
  Phase phase_ = Phase::kNotAsked;
  Timer timer_{timers_};
};

}  // namespace muster::core
