// From stored rows to the core's pages, and how much of the log to take on at once.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "agent/core/model/store_calls.h"

namespace muster::store {

/// A row of the checkpoint or of the log, viewing the driver's memory. The last three are only for the log.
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
};

// `Row` has `integer(column)` and `bytes(column)`, and its columns are in the order of StoredRow.

template <class Row>
StoredRow record_row(const Row& row) {
  return {row.integer(0), row.bytes(1), row.bytes(2),   row.bytes(3),
          row.integer(4), row.bytes(5), row.integer(6), row.integer(7)};
}

template <class Row>
core::AgentRow agent_row(const Row& row) {
  return {core::AgentId{row.integer(0)}, row.integer(1), row.integer(2), std::string(row.bytes(3)), row.integer(4),
          std::string(row.bytes(5)),     row.integer(6), row.integer(7)};
}

/// From the columns registry, head, oldest and now_ms.
template <class Row>
core::Joined joined_row(const Row& row) {
  return {core::RegistryId{row.integer(0)}, row.integer(1), row.integer(2), row.integer(3)};
}

/// From the columns revision and batch.
template <class Row>
core::Position position_row(const Row& row) {
  return {row.integer(0), core::BatchId{row.integer(1)}};
}

/// From the columns head, oldest, anchor and now_ms.
template <class Row>
core::LogPage empty_tail(const Row& row) {
  return {.head = row.integer(0),
          .oldest = row.integer(1),
          .start_batch = core::BatchId{row.integer(2)},
          .now_ms = row.integer(3)};
}

/// Fills one page, up to the core's limits.
class PageBuilder {
 public:
  explicit PageBuilder(core::AuthorTable& authors) : authors_(authors) {}

  // Each gives false, and adds nothing, if the page is full.
  bool add(core::RecordPage& page, const StoredRow& row);
  /// `goal` is the last revision that the tail is to reach.
  bool add(core::LogPage& tail, const StoredRow& row, core::Revision goal);
  /// The same for a chunk's events after a revision, other than pruned ones. `event` gives the one with a revision.
  template <class Event>
  bool add_chunk(core::LogPage& tail, core::Revision after, core::Revision first, core::Revision last, Event event,
                 core::Revision goal) {
    core::Revision revision = std::max({after + 1, tail.oldest, first});
    while (revision <= last && add(tail, event(revision), goal)) ++revision;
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

/// How many events the next Compact takes on. Writing records is what costs, and a key is written once a share however
/// often it changed, so the stride grows while the same keys recur. That is what lets folding keep up with appends.
class FoldStride {
 public:
  std::int64_t events() const { return events_; }

  void folded(std::int64_t events, std::int64_t records) {
    const std::int64_t fitting = events * kRecords / std::max<std::int64_t>(records, 1);
    events_ = std::clamp(std::min(fitting, 2 * events), kRecords, kMaxEvents);
  }

 private:
  static constexpr std::int64_t kRecords = 15'000;
  static constexpr std::int64_t kMaxEvents = 100'000;

  std::int64_t events_ = kRecords;
};

}  // namespace muster::store
