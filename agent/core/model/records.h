// A set of records, indexed by name and by owner.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <functional>
#include <string_view>
#include <tuple>
#include <vector>

#include "agent/core/model/record.h"

namespace muster::core {

using RecordName = std::pair<Kind, std::string_view>;

/// How much room some records take.
struct Usage {
  std::size_t keys = 0;
  std::size_t bytes = 0;   ///< Of the keys, values and details of records of every kind.
  std::size_t memory = 0;  ///< The same, with what the agent keeps beside each record.
  /// The keys, and those that a job has reserved room for. The two measures above include that room as well.
  std::size_t allotted_keys = 0;

  /// A null record counts for nothing.
  void replace(const Record& removed, const Record& added);
};

/// Records in the order of kind and key, and by owner.
class Records {
 public:
  Record find(Kind kind, std::string_view key) const;

  /// The first record of this kind whose key is not below `key`.
  Record first_from(Kind kind, std::string_view key) const;

  /// Appends the records whose keys start with these bytes, in order.
  void collect(Kind kind, std::string_view prefix, std::vector<Record>& out) const;
  std::vector<Record> with_prefix(Kind kind, std::string_view prefix = {}) const;
  /// Whether more than `count` keys lie below `path`. It looks at no more than that.
  bool has_more_below(std::string_view path, std::size_t count) const;
  /// Goes through the paths that are one segment longer than `prefix`, which ends in a slash. It visits a path with its
  /// own key if it has one, and again with the first key below it if there is any.
  using ChildVisitor = std::function<void(std::string_view child, const Record& first)>;
  void for_each_child(std::string_view prefix, const ChildVisitor& visit) const;
  std::vector<Record> owned_by(SessionId owner) const;

  /// Gives the version that it displaced, if any. A record that has no lineage gets it here.
  Record apply(const Record& record, Action action);

  const Usage& usage() const { return usage_; }

 private:
  /// A new version has the same name, so it can take the old one's place without disturbing the order.
  struct Slot {
    mutable Record record;
  };
  struct ByName {
    using is_transparent = void;
    static RecordName name(const Slot& slot) { return {slot.record.kind(), slot.record.key()}; }
    static RecordName name(RecordName name) { return name; }
    absl::weak_ordering operator()(const auto& left, const auto& right) const {
      const auto order = name(left) <=> name(right);
      if (order == 0) return absl::weak_ordering::equivalent;
      return order < 0 ? absl::weak_ordering::less : absl::weak_ordering::greater;
    }
  };

  absl::btree_set<Slot, ByName> all_;
  absl::btree_map<SessionId, absl::btree_set<Slot, ByName>> owned_;
  Usage usage_;
};

}  // namespace muster::core
