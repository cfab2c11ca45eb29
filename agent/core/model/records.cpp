#include "agent/core/model/records.h"

namespace muster::core {

Record Records::find(Kind kind, std::string_view key) const {
  const auto found = all_.find(RecordName{kind, key});
  return found == all_.end() ? Record{} : found->record;
}

Record Records::first_from(Kind kind, std::string_view key) const {
  const auto found = all_.lower_bound(RecordName{kind, key});
  return found == all_.end() || found->record.kind() != kind ? Record{} : found->record;
}

void Records::collect(Kind kind, std::string_view prefix, std::vector<Record>& out) const {
  for (auto slot = all_.lower_bound(RecordName{kind, prefix});
       slot != all_.end() && slot->record.kind() == kind && slot->record.key().starts_with(prefix); ++slot) {
    out.push_back(slot->record);
  }
}

std::vector<Record> Records::with_prefix(Kind kind, std::string_view prefix) const {
  std::vector<Record> found;
  collect(kind, prefix, found);
  return found;
}

bool Records::has_more_below(std::string_view path, std::size_t count) const {
  const std::string prefix = path == "/" ? "/" : std::string(path) + '/';
  for (auto slot = all_.lower_bound(RecordName{Kind::kData, prefix});
       slot != all_.end() && slot->record.kind() == Kind::kData && slot->record.key().starts_with(prefix); ++slot) {
    if (count-- == 0) return true;
  }
  return false;
}

std::vector<Record> Records::owned_by(SessionId owner) const {
  std::vector<Record> found;
  if (const auto owned = owned_.find(owner); owned != owned_.end()) {
    for (const Slot& slot : owned->second) found.push_back(slot.record);
  }
  return found;
}

Record Records::apply(const Record& record, Action action) {
  Record previous;
  if (action == Action::kDelete) {
    if (const auto found = all_.find(Slot{record}); found != all_.end()) {
      previous = found->record;
      all_.erase(found);
    }
  } else if (const auto [slot, added] = all_.insert(Slot{record}); !added) {
    previous = std::move(slot->record);
    slot->record = record;
  }
  if (previous) count(previous, false);
  if (action != Action::kDelete) count(record, true);
  return previous;
}

void Records::count(const Record& record, bool present) {
  if (record.kind() == Kind::kData) {
    keys_ = present ? keys_ + 1 : keys_ - 1;
    key_bytes_ = present ? key_bytes_ + record.bytes() : key_bytes_ - record.bytes();
  }
  if (record.owner() == SessionId{}) return;
  auto& owned = owned_[record.owner()];
  if (present) {
    owned.insert(Slot{record});
  } else {
    owned.erase(Slot{record});
    if (owned.empty()) owned_.erase(record.owner());
  }
}

}  // namespace muster::core
