// Subtrees as they stood at one revision, for listings and watches that take them a page at a time.
#pragma once

#include <absl/container/btree_map.h>

#include <memory>
#include <string>
#include <vector>

#include "agent/core/commit/common.h"
#include "agent/core/support/scoped_count.h"

namespace muster::core {

/// A snapshot keeps old versions of records alive, so it is dropped if it is left unread for this long.
inline constexpr Duration kSnapshotTimeout = 60s;

struct Snapshot {
  Position at;
  std::vector<Record> records;
  ScopedCount counted;
};

using SnapshotPtr = std::shared_ptr<const Snapshot>;

class Snapshots : private Common {
 public:
  explicit Snapshots(const Common& common) : Common(common), max_records_(settings_.buffer_bytes() / sizeof(Record)) {}

  /// How many records all the snapshots in use may hold together.
  std::size_t max_records() const { return max_records_; }

  enum class Of {
    kKey,
    kSubtree,
    kChildren,  ///< One record at or below each child, in the order of the children's names.
  };

  /// Gives null if the snapshots in use already hold as many records as they may.
  SnapshotPtr take(std::string_view path, Of of);

  /// The name of the child of `path` that `key` is, or lies below.
  static std::string_view child_name(std::string_view key, std::string_view path);

 private:
  std::vector<Record> collect(std::string_view path, Of of) const;

  std::size_t max_records_;
  std::size_t records_ = 0;
  /// Large snapshots of the latest position are shared, since many watchers are reset at once.
  Position shared_at_;
  absl::btree_map<std::pair<std::string, Of>, std::weak_ptr<const Snapshot>> shared_;
};

}  // namespace muster::core
