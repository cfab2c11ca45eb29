// The core's calls, carried out on a SQLite file.
#pragma once

#include <optional>
#include <string>

#include "agent/core/model/append_rule.h"
#include "agent/store/common/page.h"
#include "agent/store/sqlite/connection.h"
#include "agent/store/store.h"

namespace muster::store {

/// It blocks, so it lives on the worker thread. It keeps no reference to the records that it gives.
class SqliteFile {
 public:
  SqliteFile(std::string path, Options options) : path_(std::move(path)), options_(std::move(options)) {}

  /// Throws StoreError, after which only a Join may come.
  core::Answer perform(const core::Call& call);

 private:
  struct Counter {
    core::Revision head;
    core::Revision checkpoint;
    core::Revision oldest;
    core::Reservation reservation;
    std::int64_t log_bytes;
  };
  /// A range of the log for one Compact.
  struct Step {
    core::Revision goal = 0;
    std::int64_t events = 0;
    std::int64_t bytes = 0;
    bool more = false;
  };

  core::Joined run(const core::Join& join);
  core::LogPage run(const core::Read& read);
  core::HeartbeatResult run(const core::Heartbeat& heartbeat);
  core::Spooled run(const core::Spool& spool);
  core::AppendResult run(const core::Append& append);
  core::RecordPage run(const core::Scan& scan);
  core::Compacted run(const core::Compact& compact);

  void migrate();
  Counter counter();
  core::BatchId batch_at(core::Revision revision);
  core::LogPage page_after(core::Revision after, std::optional<core::Revision> goal = std::nullopt,
                           std::size_t max_events = core::kPageRows);
  core::Outcome judge(const core::Append& append, const Counter& counter, std::int64_t now_ms);
  bool breaks_any(const std::vector<core::Dependency>& of, core::Revision after);
  void insert(std::string_view name, std::int64_t first, core::BatchId batch, std::int64_t fourth,
              const std::vector<core::Event>& changes);
  Step step_after(core::Revision after, core::Revision limit, std::int64_t cutoff_ms, std::int64_t least_bytes,
                  std::int64_t max_events);

  std::string path_;
  Options options_;
  std::optional<SqliteConnection> db_;
  core::Caller caller_;
  std::shared_ptr<const std::vector<core::Dependency>> interests_;
  core::RegistryId registry_{};
  core::AuthorTable authors_;
  CompactionSize compaction_size_;
};

}  // namespace muster::store
