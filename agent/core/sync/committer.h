// Sends the pipeline's batches to the store, and acts on their outcomes.
#pragma once

#include "agent/core/sync/gathering.h"
#include "agent/core/sync/heartbeats.h"

namespace muster::core {

class Committer final : public CallSource, private Common {
 public:
  Committer(const Common& common, Connector& connector, LogFollower& follower, Heartbeats& heartbeats)
      : Common(common), connector_(connector), follower_(follower), heartbeats_(heartbeats) {}

  /// How long the latest commits took.
  Duration commit_time() const { return commit_time_; }

  Instant due() const override;
  CallBody start() override;
  void answered(const CallBody& call, Answer answer) override;

 private:
  void appended(const Append& append, AppendResult result);

  Connector& connector_;
  LogFollower& follower_;
  Heartbeats& heartbeats_;
  Gathering gathering_;
  Instant started_at_;
  Duration commit_time_{};
  Instant retry_at_;
  Duration backoff_{};  ///< It grows while the counter row is busy.
};

}  // namespace muster::core
