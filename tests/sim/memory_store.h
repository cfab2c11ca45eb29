// The store of agent/core/model/store_calls.h, in memory. A copy of it is a backup.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "agent/core/model/append_rule.h"

namespace muster::sim {

/// A call has two halves, as on a real database: its transaction, and then its reading of the log. Other agents' calls
/// may come between them.
///
/// An append is visible after the first half, but durable only after the second, or after any other flush. As in a
/// write-ahead log, a flush makes everything before it durable.
class MemoryStore {
 public:
  /// Does the transaction, and gives the part of the answer that is known by then. `report` completes it.
  core::Answer apply(const core::Call& call);
  core::Answer report(const core::Call& call, core::Answer effect);
  core::Answer execute(const core::Call& call) { return report(call, apply(call)); }

  /// Takes back the commits that are not durable, and the spools.
  void crash();

  /// Makes this a standby that was promoted, and that had not been waited for.
  void fail_over();
  /// Whether an event after this revision breaks one of the interests that the agent has declared.
  bool wakes(core::AgentId agent, core::Revision after) const;

  /// Every event that is durable, pruned ones too.
  std::span<const core::Event> durable_log() const { return std::span(log_).first(durable_events_); }
  bool has_row(core::AgentId agent) const { return agents_.contains(agent); }
  bool needs_flush() const { return durable_events_ < log_.size(); }
  core::Revision head() const { return log_.empty() ? 0 : log_.back().record.revision(); }
  core::Revision oldest() const { return oldest_; }

  std::int64_t now_ms = 1'700'000'000'000;
  bool notifications = false;
  /// How many rows the next page, or the next step of compaction, may have. It is at least 1.
  std::function<std::size_t()> page_rows = [] { return core::kPageRows; };

 private:
  struct Row {
    core::AgentRow shown;
    std::int64_t epoch = 0;
    std::int64_t capacity_bytes = 0;
    std::shared_ptr<const std::vector<core::Dependency>> interests;
  };
  struct SpooledChanges {
    core::BatchId batch{};
    std::vector<core::Event> changes;
  };
  using Name = std::pair<core::Kind, std::string>;
  using Entry = std::vector<core::Event>::const_iterator;

  core::Joined run(core::Caller caller, const core::Join& join);
  core::HeartbeatResult run(core::Caller caller, const core::Heartbeat& heartbeat);
  core::Spooled run(core::Caller caller, const core::Spool& spool);
  core::AppendResult run(core::Caller caller, const core::Append& append);
  core::Compacted run(core::Caller caller, const core::Compact& compact);
  static core::LogPage run(core::Caller /*caller*/, const core::Read& /*read*/) { return {}; }
  static core::RecordPage run(core::Caller /*caller*/, const core::Scan& /*scan*/) { return {}; }

  void flush() { durable_events_ = log_.size(); }
  core::Outcome judge(core::Caller caller, const core::Append& append);
  Row row_of(core::AgentId agent) const;
  Entry first_after(core::Revision revision) const;
  core::BatchId batch_at(core::Revision revision) const;
  core::LogPage page_after(core::Revision after, core::Revision goal, std::size_t max_events = core::kPageRows);
  bool breaks_any(const std::vector<core::Dependency>& dependencies, core::Revision after) const;
  std::int64_t bytes_after(core::Revision revision) const;
  core::RecordPage scan(const core::Scan& scan) const;

  core::RegistryId registry_{};
  std::int64_t failovers_ = 0;
  std::vector<core::Event> log_;
  std::size_t durable_events_ = 0;
  core::Revision oldest_ = 0;
  core::Revision checkpoint_ = 0;
  std::map<Name, core::Record> records_;
  std::map<core::AgentId, Row> agents_;
  std::map<core::AgentId, SpooledChanges> spools_;
  core::Reservation reservation_;
};

}  // namespace muster::sim
