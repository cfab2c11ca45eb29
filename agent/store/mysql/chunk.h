// Events as a row of muster_log, and what SQL is to look for in one. MySQL has no arrays, so a chunk is two strings,
// which the view muster_event in sql/mysql takes apart.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/core/model/store_calls.h"
#include "agent/store/common/page.h"

namespace muster::store {

/// An entry has these numbers in decimal, which is what SQL reads fastest, with their widths in digits. Positions count
/// from 1, as in SQL, and the detail follows the key.
inline constexpr auto kMysqlEntry = std::to_array<HeaderField>({{"action", 1},
                                                                {"last", 1},
                                                                {"kind", 3},
                                                                {"key_at", 7},
                                                                {"key_size", 4},
                                                                {"detail_size", 7},
                                                                {"author_at", 7},
                                                                {"author_size", 5},
                                                                {"value_at", 7},
                                                                {"value_size", 7},
                                                                {"owner", 19}});

struct MysqlChunk {
  /// The event mask has this many bits for each action. Kinds share them if there are more kinds than that.
  static constexpr std::int64_t kKindBits = 16;
  static constexpr std::int64_t kDeleteMask = ((std::int64_t{1} << kKindBits) - 1)
                                              << (kKindBits * static_cast<int>(core::Action::kDelete));
  /// The table muster_place has a row for each event of the largest chunk.
  static constexpr std::size_t kMaxEvents = 8192;
  static constexpr std::size_t kMaxBytes = std::size_t{3} << 20U;

  /// Takes as many of the first changes as fit, but at least one if there is any.
  void pack(std::span<const core::Event> changes);

  /// About how much space InnoDB takes for it.
  std::size_t stored_bytes() const;

  std::size_t events = 0;
  std::int64_t event_mask = 0;  ///< It has a bit set for each pair of kind and action in the chunk.
  std::string entries;          ///< An entry for each event, and then the keys, details and authors.
  std::string values;
  std::string key_range;
};

/// The event at a place in a chunk, without its revision, batch and time. Throws StoreError if the chunk is damaged.
StoredRow unpack_event(std::string_view entries, std::string_view values, std::size_t place);

/// The bits of an event mask for the events that can break such a dependency.
std::int64_t breaking_mask(core::Dependency::On on, core::Kind kind);

/// The events that break some dependencies, as muster_conflicts looks for them.
struct MysqlBreaks {
  explicit MysqlBreaks(const std::vector<core::Dependency>& dependencies);

  std::int64_t event_mask = 0;  ///< A chunk with none of these bits breaks nothing.
  std::string condition;        ///< It tests a row of muster_event. Keys are in hex, so it has no text from a client.
};

}  // namespace muster::store
