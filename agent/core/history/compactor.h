// Has the store fold the log into the checkpoint, prune old events, and forget dead agents. Only the leader does so.
#pragma once

#include <optional>

#include "agent/core/sync/agent_monitor.h"

namespace muster::core {

class Compactor final : public CallSource, private Common {
 public:
  Compactor(const Common& common, const AgentMonitor& monitor);

  Instant due() const override;
  CallBody start() override;
  void answered(const CallBody& call, Answer answer) override;

 private:
  /// Half of the log's limit is left for pruned rows that the database has yet to free.
  std::size_t keep_bytes() const { return settings_.max_log_bytes / 2; }
  void advance_clock(std::int64_t database_ms);

  const AgentMonitor& monitor_;

  /// The database's clock, except that it does not jump forward, which would prune events early.
  std::optional<std::int64_t> steady_clock_ms_;
  Instant clock_advanced_at_;
  Instant last_started_at_;
  Instant not_before_;
  Revision compacted_revision_ = 0;
  bool backlog_ = true;
  Subscription subscription_;
};

}  // namespace muster::core
