// The store of agent/core/model/store_calls.h, in memory. A copy of it is a backup.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "agent/core/model/store_calls.h"

namespace muster::sim {

/// A call has two halves, as on a real database: its transaction, and then its reading of the log. Other agents' calls
/// may come between them.
class MemoryStore {
 public:
  /// What the transaction did. It is completed by `report`.
  core::Answer apply(const core::Call& call);
  core::Answer report(const core::Call& call, core::Answer effect) const;
  core::Answer execute(const core::Call& call) { return report(call, apply(call)); }

  /// Every event that was committed, pruned ones too.
  const std::vector<core::Event>& log() const { return log_; }
  core::Revision head() const { return log_.empty() ? 0 : log_.back().record.revision(); }
  core::Revision oldest() const { return oldest_; }
  bool has_row(core::AgentId agent) const { return agents_.contains(agent); }

  std::int64_t now_ms = 1'700'000'000'000;
  bool notifications = false;
  /// How many rows the next page, or the next share of tidying, may have. At least 1.
  std::function<std::size_t()> page_rows = [] { return core::kPageRows; };

 private:
  struct Row {
    core::AgentRow shown;
    std::int64_t epoch = 0;
  };
  struct Spooled {
    core::BatchId batch{};
    std::vector<core::Event> changes;
  };
  struct Turn {
    core::AgentId agent{};
    std::int64_t from_ms = 0;
    std::int64_t until_ms = 0;
  };
  using Name = std::pair<core::Kind, std::string>;
  using Entry = std::vector<core::Event>::const_iterator;

  void join(core::Caller caller, const core::Join& join);
  core::HeartbeatResult beat(core::Caller caller, const core::Heartbeat& heartbeat);
  void spool(core::Caller caller, const core::Spool& spool);
  core::AppendResult append(core::Caller caller, const core::Append& append);
  bool tidy(const core::Compact& tidy);

  bool is_current(core::Caller caller) const;
  bool is_silent(const core::ExpectedHeartbeat& silence) const;
  bool conflicts(const core::Append& append) const;
  Entry first_after(core::Revision revision) const;
  core::BatchId batch_at(core::Revision revision) const;
  core::LogPage read_after(core::Revision after, core::Revision goal, bool listen) const;
  core::RecordPage scan(const core::Scan& scan) const;

  core::RegistryId registry_{};
  std::vector<core::Event> log_;
  core::Revision oldest_ = 0;
  core::Revision checkpoint_ = 0;
  std::map<Name, core::Record> records_;
  std::map<core::AgentId, Row> agents_;
  std::map<core::AgentId, Spooled> spools_;
  Turn turn_;
};

}  // namespace muster::sim
