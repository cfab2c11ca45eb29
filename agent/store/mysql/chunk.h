// Events as a row of muster_log, and what SQL is to look for in one. MySQL has no arrays, so a chunk is two strings,
// which the view muster_event in sql/mysql takes apart.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/core/model/store_calls.h"
#include "agent/store/common/page.h"

namespace muster::store {

struct MysqlChunk {
  /// As many as muster_place has rows.
  static constexpr std::size_t kMaxEvents = 8192;
  static constexpr std::size_t kMaxBytes = std::size_t{3} << 20U;

  /// Takes as many of the first changes as fit, but at least one if there is any.
  void pack(std::span<const core::Event> changes);

  std::size_t events = 0;
  std::int64_t marks = 0;  ///< A bit for each kind and action that it has.
  std::string entries;     ///< One of fixed width for each event, and then the keys, details and authors.
  std::string values;
};

/// The event at a place in a chunk, without its revision, batch and time. Throws StoreError if the chunk is damaged.
StoredRow unpack_event(std::string_view entries, std::string_view values, std::size_t place);

/// What breaks some dependencies.
struct MysqlBreaks {
  explicit MysqlBreaks(const std::vector<core::Dependency>& dependencies);

  std::int64_t marks = 0;  ///< A chunk with none of these breaks nothing.
  std::string condition;   ///< On a row of muster_event. Keys are in hex, so it has no text from a client.
};

}  // namespace muster::store
