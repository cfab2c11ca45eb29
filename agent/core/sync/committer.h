// Sends the pipeline's batches to the store, and acts on their outcomes.
#pragma once

#include "agent/core/sync/heartbeats.h"
#include "agent/core/sync/poller.h"

namespace muster::core {

class Committer final : public CallSource, private Common {
 public:
  Committer(const Common& common, Connector& connector, LogFollower& follower, Heartbeats& heartbeats, Poller& poller)
      : Common(common), connector_(connector), follower_(follower), heartbeats_(heartbeats), poller_(poller) {}

  Instant due() const override { return pipeline_.has_call() ? retry_at_ : kNever; }
  CallBody start() override;
  void answered(const CallBody& call, Answer answer) override;

 private:
  void appended(const Append& append, AppendResult result);

  Connector& connector_;
  LogFollower& follower_;
  Heartbeats& heartbeats_;
  Poller& poller_;
  Instant retry_at_;
  Duration backoff_{};  ///< It grows while the counter row is busy.
};

}  // namespace muster::core
