// Has the store fold the log into the checkpoint, prune old events, and forget dead agents. Only the leader does so.
#pragma once

#include <optional>

#include "agent/core/sync/agent_monitor.h"
#include "agent/core/sync/committer.h"

namespace muster::core {

/// Clients' requests wait while a step runs, so steps are small and frequent as long as that keeps up with the writes.
/// Otherwise there is one large step a second. That costs less in all, since it writes a key once however often it
/// changed.
class Compactor final : public CallSource, private Common {
 public:
  Compactor(const Common& common, const AgentMonitor& monitor, const Committer& committer);

  Instant due() const override;
  CallBody start() override;
  void answered(const CallBody& call, Answer answer) override;

 private:
  /// Half of the log's limit is left for pruned rows that the database has yet to free.
  std::size_t keep_bytes() const { return settings_.max_log_bytes / 2; }
  void advance_clock(std::int64_t database_ms);
  std::int64_t small_step() const;
  bool is_far_behind() const;

  const AgentMonitor& monitor_;
  const Committer& committer_;

  /// The database's clock, except that it does not jump forward, which would prune events early.
  std::optional<std::int64_t> steady_clock_ms_;
  Instant clock_advanced_at_;
  Instant last_started_at_;
  Instant last_ended_at_;
  Instant not_before_;
  bool backlog_ = true;
  /// Since the store last had no backlog: the new events, of which a large one counts as several, and the events that
  /// small steps have taken on.
  std::int64_t written_ = 0;
  std::int64_t stepped_ = 0;
  Subscriptions subscriptions_;
};

}  // namespace muster::core
