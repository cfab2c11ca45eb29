// Sends the pipeline's batches to the store, and acts on their outcomes.
#pragma once

#include "agent/core/sync/heartbeats.h"
#include "agent/core/sync/poller.h"

namespace muster::core {

class Committer final : public CallSource {
 public:
  Committer(const Timers& timers, const Replica& replica, Pipeline& pipeline, Connector& connector,
            LogFollower& follower, Heartbeats& heartbeats, Poller& poller)
      : timers_(timers),
        replica_(replica),
        pipeline_(pipeline),
        connector_(connector),
        follower_(follower),
        heartbeats_(heartbeats),
        poller_(poller) {}

  Instant due() const override { return pipeline_.has_call() ? retry_at_ : kNever; }
  CallBody start() override;
  void answered(const CallBody& call, Answer answer) override;

 private:
  void appended(const Append& append, AppendResult result);

  const Timers& timers_;
  const Replica& replica_;
  Pipeline& pipeline_;
  Connector& connector_;
  LogFollower& follower_;
  Heartbeats& heartbeats_;
  Poller& poller_;
  Instant retry_at_;
  Duration backoff_{};  ///< It grows while the counter row is busy.
};

}  // namespace muster::core
