// Interests and changes as names, which SQL can match by their starts alone.
//
// The name of a record is its kind, its key and the byte 0xff, which no key has. The name of a prefix lacks that byte.
// So an event breaks an interest exactly when its name starts with the interest's.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "agent/core/model/store_calls.h"
#include "agent/store/postgres/binary.h"

namespace muster::store {

inline constexpr char kEndOfKey = '\xff';

inline std::string interest_name(const core::Dependency& interest) {
  std::string name = static_cast<char>(interest.kind) + interest.key;
  if (interest.on == core::Dependency::On::kRecord) name += kEndOfKey;
  return name;
}

/// For each kind of record in a batch, the stem is the start that the names of all those changes share. Only an
/// interest that starts with a stem, or that a stem starts with, can be broken. An index finds those, however large the
/// batch is.
class Stems {
 public:
  void add(const std::vector<core::Event>& changes) {
    for (const core::Event& change : changes) {
      name_.assign(1, static_cast<char>(change.record.kind())).append(change.record.key()) += kEndOfKey;
      has_deletes_ = has_deletes_ || change.action == core::Action::kDelete;
      std::string& stem = stems_.try_emplace(change.record.kind(), name_).first->second;
      stem.erase(std::ranges::mismatch(stem, name_).in1, stem.end());
    }
  }

  /// They are in order.
  std::string array() const { return postgres_array(stems_ | std::views::values, std::identity()); }
  bool has_deletes() const { return has_deletes_; }

 private:
  std::map<core::Kind, std::string> stems_;
  std::string name_;
  bool has_deletes_ = false;
};

}  // namespace muster::store
