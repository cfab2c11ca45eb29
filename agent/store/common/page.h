// Turns stored rows into the core's pages.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "agent/core/model/store_calls.h"

namespace muster::store {

/// A number of fixed width in the header of a stored event.
struct HeaderField {
  std::string_view name;
  std::size_t width = 0;
};

/// A row of the checkpoint or of the log, which views the driver's memory. `batch`, `action` and `last` are only for
/// the log.
struct StoredRow {
  std::int64_t kind = 0;
  std::string_view key;
  std::string_view value;
  std::string_view detail;
  std::int64_t owner = 0;
  std::string_view author;
  std::int64_t revision = 0;
  std::int64_t time_ms = 0;
  std::int64_t batch = 0;
  std::int64_t action = 0;
  bool last = false;
  core::Lineage lineage;  ///< Only for the checkpoint.
};

// A `row` has `integer(column)` and `bytes(column)`, and its columns are in the order of StoredRow.

StoredRow record_row(const auto& row) {
  return {row.integer(0), row.bytes(1), row.bytes(2),   row.bytes(3),
          row.integer(4), row.bytes(5), row.integer(6), row.integer(7)};
}

/// The same, followed by the columns created, created_ms and version.
StoredRow checkpoint_row(const auto& row) {
  StoredRow stored = record_row(row);
  stored.lineage = {row.integer(8), row.integer(9), row.integer(10)};
  return stored;
}

/// From the columns of AgentRow, in its order.
core::AgentRow agent_row(const auto& row) {
  return {
      core::AgentId{row.integer(0)}, row.integer(1), row.integer(2), std::string(row.bytes(3)),       row.integer(4),
      std::string(row.bytes(5)),     row.integer(6), row.integer(7), {row.integer(8), row.integer(9)}};
}

/// From the columns registry, head, oldest and now_ms.
core::Joined joined_row(const auto& row, std::vector<std::string> accepted_risks) {
  return {core::RegistryId{row.integer(0)}, row.integer(1), row.integer(2), row.integer(3), std::move(accepted_risks)};
}

/// From the columns revision and batch.
core::Position position_row(const auto& row) { return {row.integer(0), core::BatchId{row.integer(1)}}; }

/// From the columns head, oldest, start_batch and now_ms.
core::LogPage empty_page(const auto& row) {
  return {.head = row.integer(0),
          .oldest = row.integer(1),
          .start_batch = core::BatchId{row.integer(2)},
          .now_ms = row.integer(3)};
}

/// From the columns outcome, first and commit_ms.
core::AppendResult append_result(const auto& row, core::LogPage log) {
  return {static_cast<core::Outcome>(row.integer(0)), row.integer(1), row.integer(2), std::move(log)};
}

/// Fills one page, up to the core's limits.
class PageBuilder {
 public:
  explicit PageBuilder(core::AuthorTable& authors) : authors_(authors) {}

  // Each of these gives false, and adds nothing, if the page is full.
  bool add(core::RecordPage& page, const StoredRow& row);
  /// `goal` is the last revision that the page is to reach.
  bool add(core::LogPage& page, const StoredRow& row, core::Revision goal);
  /// Adds a chunk's events after a revision, other than pruned ones. `event` gives the event that has a revision.
  bool add_chunk(core::LogPage& page, core::Revision after, core::Revision first, core::Revision last,
                 const auto& event, core::Revision goal) {
    core::Revision revision = std::max({after + 1, page.oldest, first});
    while (revision <= last && add(page, event(revision), goal)) ++revision;
    return revision > last;
  }

 private:
  bool full() const { return rows_ >= core::kPageRows || bytes_ >= core::kPageBytes; }
  core::Record make(const StoredRow& row);

  core::AuthorTable& authors_;
  core::AuthorPtr last_author_;
  std::size_t rows_ = 0;
  std::size_t bytes_ = 0;
};

/// How many events the next Compact takes on. The cost is in writing records, and a step writes a key once however
/// often it changed. So the steps grow while the same keys recur, which lets the checkpoint keep up with appends.
class CompactionSize {
 public:
  static constexpr std::int64_t kMaxBytes = std::int64_t{32} << 20U;

  std::int64_t events(const core::Compact& compact) const { return std::min(events_, compact.max_events); }

  /// Takes note that the last step applied this many events to this many records.
  void adjust(std::int64_t events, std::int64_t records) {
    const std::int64_t fitting = events * kRecords / std::max<std::int64_t>(records, 1);
    events_ = std::clamp(std::min(fitting, 2 * events), kRecords, kMaxEvents);
  }

 private:
  static constexpr std::int64_t kRecords = 15'000;
  static constexpr std::int64_t kMaxEvents = 100'000;

  std::int64_t events_ = kRecords;
};

}  // namespace muster::store
