// Housekeeping for the whole namespace: reaping the sessions of dead agents, and tidying the store.
#pragma once

#include <absl/container/btree_map.h>

#include <optional>

#include "agent/core/pipeline.h"
#include "agent/core/session_table.h"

namespace muster::core {

/// The live agent with the lowest id is on duty and reads every agent's row. The others read only that agent's, so idle
/// load grows linearly, and step in when it stands still. Several on duty at once waste work, and harm nothing.
class Janitor final : public Observer {
 public:
  Janitor(Context& context, Pipeline& pipeline, const SessionTable& sessions)
      : context_(context), pipeline_(pipeline), sessions_(sessions) {}

  /// The agent that is trusted to be on duty, or none if this one is.
  AgentId senior() const { return senior_; }

  /// Takes the answer to a heartbeat that asked for the row of `only`, and was due `interval` after the last.
  void heard(const HeartbeatResult& result, AgentId only, Duration interval);

  /// This agent was out of service, and others may have been too, so their silence until now means nothing.
  void interrupted();

  Instant tidy_due() const;
  Compact begin_tidy();
  void tidied(bool more);

  void applied(const Event& event, const Record& previous) override;
  void reloaded() override { counts_.clear(); }

 private:
  struct Count {
    std::int64_t beat = 0;
    Duration since{};  ///< On the service clock.
    bool moved = false;
  };

  void advance_clocks(std::int64_t database_ms, Duration interval);
  void recount(const std::vector<AgentRow>& rows, AgentId only);
  void choose_senior();
  Duration silence(const Count& count) const { return service_ - count.since; }
  std::vector<SessionId> expired_sessions(AgentId agent) const;
  void reap(Draft& draft);

  Context& context_;
  Pipeline& pipeline_;
  const SessionTable& sessions_;

  /// Runs only while this agent's own heartbeats commit on time, and never faster than real time.
  Duration service_{};
  std::optional<Instant> last_heard_;
  /// The database's clock, except that it does not jump forward, which would prune events early.
  std::optional<std::int64_t> steady_database_ms_;
  absl::btree_map<AgentId, Count> counts_;
  AgentId senior_{};
  bool reaping_ = false;

  Instant tidy_began_;
  Instant tidy_earliest_;
  Revision tidied_revision_ = 0;
  bool tidy_more_ = true;
};

}  // namespace muster::core
