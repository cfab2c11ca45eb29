// Keeps the replica in step with the log, and notices when the database has lost writes.
#pragma once

#include <optional>
#include <vector>

#include "agent/core/commit/pipeline.h"
#include "agent/core/sync/connector.h"
#include "agent/core/sync/replica_loader.h"

namespace muster::core {

/// Nearly every call brings back the end of the log, and its source hands that to the follower. The follower makes
/// calls of its own only while it is loading or catching up.
class LogFollower final : public CallSource {
 public:
  LogFollower(const Environment& environment, DatabaseStatus& database, Replica& replica, Pipeline& pipeline,
              Connector& connector, AuthorPtr self);

  /// Whether the store has counted a failover whose marker is not yet in the replica.
  bool has_unseen_failover() const;
  bool loading() const { return state_ == State::kLoading; }
  /// The lowest revision that events are known to follow from. It may have risen since.
  Revision oldest() const { return std::max(oldest_, replica_.rewound_at()); }
  /// Whether the store says that notifications of other agents' commits arrive.
  bool notifications_arrive() const { return notifications_arrive_; }

  /// A source is starting a call that reads the end of the log. This gives the revision to read after.
  Revision begin_read();
  /// Takes the page that such a call brought.
  void follow(LogPage page);
  /// The same for an Append, whose page starts after the batch's base.
  void follow(Position base, AppendResult result);
  /// Takes what a page from any part of the log says about the database.
  void note(const LogPage& page);
  /// Makes the follower read the end of the log before any other work is done.
  void catch_up();

  Instant due() const override { return state_ == State::kCurrent ? kNever : kAtOnce; }
  CallBody start() override;
  void answered(const CallBody& call, Answer answer) override;

  Signal<> read_begun;
  /// A page has been applied.
  Signal<> advanced;
  // With either of these, the database has lost writes that this agent saw, and the replica is about to be replaced.
  /// The loss came with a failover, so the log is a prefix of what it was, and FailoverGuard keeps locks safe.
  Signal<> failed_over;
  /// The loss has no such explanation, as after a restore, so nothing from before it is trusted.
  Signal<> rewound;

 private:
  enum class State {
    kLoading,     ///< A new replica is being built.
    kCatchingUp,  ///< The log is known to have more, or the agent has just joined.
    kCurrent,
  };

  Position received() const { return partial_.empty() ? replica_.position() : partial_.back().position(); }
  void follow_after(Position after, LogPage page);
  bool check_continuity(Position after, const LogPage& page);
  void apply(std::vector<Event> events);
  void start_load();
  void finish_load();
  void lost_writes();
  void begin_rewind();
  void disconnected();

  const Environment& environment_;
  DatabaseStatus& database_;
  Replica& replica_;
  Pipeline& pipeline_;
  Connector& connector_;
  AuthorPtr self_;

  State state_ = State::kLoading;
  ReplicaLoader loader_;
  std::vector<Event> partial_;     ///< The start of a transaction whose end is on the next page.
  bool discarded_values_ = false;  ///< Whether the replica has freed values that `partial_` deletes.
  /// During a rewind, the highest revision that this agent saw before it. It stays until the marker is committed.
  std::optional<Revision> lost_;
  bool recovering_ = false;  ///< Whether writes were lost, and revisions have yet to jump ahead of them.
  Revision oldest_ = 0;
  bool notifications_arrive_ = false;
  Subscriptions subscriptions_;
};

}  // namespace muster::core
