#include "agent/core/model/records.h"

#include "agent/core/model/formats/job_records.h"

namespace muster::core {
namespace {

Usage usage_of(const Record& record) {
  // These are about what the record's header and the indexes take, and what a task takes in its job's table.
  constexpr std::size_t kKeyOverheadBytes = 112;
  constexpr std::size_t kOtherOverheadBytes = 512;
  constexpr std::size_t kTaskBytes = 256;
  if (!record) return {};
  if (record.kind() == Kind::kData) return {1, record.bytes(), record.bytes() + kKeyOverheadBytes, 1};
  if (record.kind() == Kind::kJob) {
    const Room room = stored_job(record).value_or(StoredJob{}).reserved.value_or(Room{});
    return {0, record.bytes() + room.bytes, record.bytes() + kOtherOverheadBytes + room.memory, room.keys};
  }
  if (record.kind() == Kind::kNode) return {0, record.bytes(), record.bytes() + kKeyOverheadBytes};
  const bool is_plan = record.kind() == Kind::kPart && task_of(record) == 0;
  const auto tasks = static_cast<std::uint16_t>(is_plan ? volume_of(record).value_or(Volume{}).rows : 0);
  return {0, record.bytes(), record.bytes() + kOtherOverheadBytes + tasks * kTaskBytes};
}

}  // namespace

void Usage::replace(const Record& removed, const Record& added) {
  const Usage less = usage_of(removed);
  const Usage more = usage_of(added);
  *this = {keys + more.keys - less.keys, bytes + more.bytes - less.bytes, memory + more.memory - less.memory,
           allotted_keys + more.allotted_keys - less.allotted_keys};
}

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

void Records::for_each_child(std::string_view prefix, const ChildVisitor& visit) const {
  auto slot = all_.upper_bound(RecordName{Kind::kData, prefix});
  while (slot != all_.end() && slot->record.kind() == Kind::kData && slot->record.key().starts_with(prefix)) {
    const std::string_view key = slot->record.key();
    const std::string_view child = key.substr(0, key.find('/', prefix.size()));
    visit(child, slot->record);
    if (child.size() == key.size()) {
      ++slot;
    } else {
      // '0' is the byte after '/', so this passes over all that lies below the child.
      slot = all_.lower_bound(RecordName{Kind::kData, std::string(child) + '0'});
    }
  }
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
  const Record present = action == Action::kDelete ? Record() : record;
  if (present && present.lineage().version == 0) {
    const Lineage before = previous ? previous.lineage() : Lineage{record.revision(), record.time_ms()};
    present.set_lineage({before.created, before.created_ms, before.version + 1});
  }
  usage_.replace(previous, present);
  if (previous && previous.owner() != SessionId{}) {
    const auto owned = owned_.find(previous.owner());
    owned->second.erase(Slot{previous});
    if (owned->second.empty()) owned_.erase(owned);
  }
  if (present && present.owner() != SessionId{}) owned_[present.owner()].insert(Slot{present});
  return previous;
}

}  // namespace muster::core
