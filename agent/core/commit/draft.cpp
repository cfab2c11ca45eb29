#include "agent/core/commit/draft.h"

#include <algorithm>
#include <span>

namespace muster::core {
namespace {

constexpr std::size_t kRowOverheadBytes = 48;
/// A transaction logs the last values of the keys that it deletes up to this size, and omits the rest.
constexpr std::size_t kMaxDeletedValueBytes = 4 * kMiB;
/// One client's operations tend to read the same few records, so a read is compared with this many before it.
constexpr std::size_t kRecentReads = 4;

}  // namespace

Draft::Draft(const Replica& replica)
    : records_(replica.records()),
      append_{.base = replica.position()},
      usage_(records_.usage()),
      usage_at_begin_(usage_) {}

Record Draft::version(std::size_t change) const {
  const Event& event = append_.changes[change];
  return event.action == Action::kDelete ? Record{} : event.record;
}

Record Draft::peek(Kind kind, std::string_view key) const {
  const auto changed = latest_.find(RecordName{kind, key});
  return changed == latest_.end() ? records_.find(kind, key) : version(changed->second);
}

void Draft::depend(Dependency::On on, Kind kind, std::string_view key, SessionId owner) {
  const std::span known(append_.dependencies);
  for (const Dependency& read : known.last(std::min(known.size(), kRecentReads))) {
    if (read.on == on && read.kind == kind && read.owner == owner && read.key == key) return;
  }
  bytes_ += key.size() + kRowOverheadBytes;
  append_.dependencies.push_back({on, kind, std::string(key), owner});
}

Record Draft::get(Kind kind, std::string_view key, Dependency::On on) {
  depend(on, kind, key);
  return peek(kind, key);
}

std::vector<Record> Draft::with_prefix(Kind kind, std::string_view prefix) {
  depend(Dependency::On::kPrefix, kind, prefix);
  return peek_prefix(kind, prefix);
}

std::vector<Record> Draft::peek_prefix(Kind kind, std::string_view prefix) const {
  std::vector<Record> found = records_.with_prefix(kind, prefix);
  std::erase_if(found, [&](const Record& record) { return latest_.contains(RecordName{kind, record.key()}); });
  const std::ptrdiff_t unchanged = std::ssize(found);
  for (auto changed = latest_.lower_bound(RecordName{kind, prefix});
       changed != latest_.end() && changed->first.first == kind && changed->first.second.starts_with(prefix);
       ++changed) {
    if (Record record = version(changed->second)) found.push_back(std::move(record));
  }
  std::ranges::inplace_merge(found, found.begin() + unchanged, {}, &Record::key);
  return found;
}

std::vector<Record> Draft::subtree(std::string_view root) {
  if (root == "/") return with_prefix(Kind::kData, root);
  std::vector<Record> found = with_prefix(Kind::kData, std::string(root) + '/');
  if (Record top = get(Kind::kData, root)) found.insert(found.begin(), std::move(top));
  return found;
}

std::vector<Record> Draft::owned_by(SessionId owner) {
  depend(Dependency::On::kOwner, {}, {}, owner);
  std::vector<Record> found = records_.owned_by(owner);
  std::erase_if(found, [&](const Record& record) { return latest_.contains(RecordName{record.kind(), record.key()}); });
  if (!owners_.contains(owner)) return found;
  for (const auto& [name, change] : latest_) {
    const Event& event = append_.changes[change];
    if (event.action != Action::kDelete && event.record.owner() == owner) found.push_back(event.record);
  }
  return found;
}

void Draft::put(Record record, const Record& previous) {
  if (record.owner() != SessionId{}) owners_.insert(record.owner());
  put_bytes_ += record.bytes();
  if (previous) return change(std::move(record), Action::kUpdate, previous);
  const bool is_new_child = record.kind() == Kind::kData && tree_.prepare_add(record);
  change(record, Action::kAdd, previous);
  if (is_new_child) tree_.count_child(record.key(), record.author());
}

std::optional<std::size_t> Draft::open_put(Kind kind, std::string_view key) const {
  const auto changed = latest_.find(RecordName{kind, key});
  if (changed == latest_.end() || changed->second < first_open_change() || !version(changed->second))
    return std::nullopt;
  return changed->second;
}

void Draft::amend(Record record, const Record& previous) {
  const std::optional<std::size_t> index = open_put(record.kind(), record.key());
  if (!index) return change(std::move(record), previous ? Action::kUpdate : Action::kAdd, previous);
  Event& event = append_.changes[*index];
  if (latest_.find(RecordName{record.kind(), record.key()})->first.second.data() == event.record.key().data()) {
    amended_.push_back(event.record);
  }
  usage_.replace(event.record, record);
  bytes_ -= bytes_of(event);
  event.record = std::move(record);
  bytes_ += bytes_of(event);
}

std::int64_t Draft::step_of_amendment(Kind kind, std::string_view key) const {
  return static_cast<std::int64_t>(open_put(kind, key).value_or(append_.changes.size()) - first_open_change());
}

std::int64_t Draft::version_of(const Record& record) const {
  return record.committed() ? record.lineage().version : versions_[latest_.at(RecordName{record.kind(), record.key()})];
}

void Draft::erase(const Record& previous, AuthorPtr author, std::string_view detail) {
  RecordFields last = previous.fields();
  last.author = std::move(author);
  if (!detail.empty()) last.detail = detail;
  // Watchers want a key's last value. Nobody wants another record's, and it can be large.
  if (last.kind != Kind::kData) last.value = {};
  deleted_value_bytes_ += last.value.size();
  std::string marked;
  if (deleted_value_bytes_ > kMaxDeletedValueBytes && last.value.size() > kValueOmitted.size()) {
    last.value = {};
    marked = std::string(kValueOmitted) + (detail.empty() ? "}" : ',' + std::string(detail.substr(1)));
    last.detail = marked;
  }
  const Record deleted(std::move(last));
  change(deleted, Action::kDelete, previous);
  if (deleted.kind() == Kind::kData) tree_.deleted(deleted.key(), deleted.author());
}

void Draft::change(Record record, Action action, const Record& previous) {
  usage_.replace(previous, action == Action::kDelete ? Record() : record);
  versions_.push_back(previous ? version_of(previous) + 1 : 1);
  const std::size_t index = append_.changes.size();
  const auto entry = latest_.try_emplace(RecordName{record.kind(), record.key()}, index).first;
  shadowed_.push_back(entry->second);
  entry->second = index;
  append_.changes.push_back({.record = std::move(record), .action = action});
  bytes_ += bytes_of(append_.changes.back());
}

std::size_t Draft::bytes_of(const Event& change) {
  return change.record.bytes() + change.record.author()->json.size() + kRowOverheadBytes;
}

void Draft::roll_back() {
  for (; !shadowed_.empty(); shadowed_.pop_back(), versions_.pop_back(), append_.changes.pop_back()) {
    const Event& undone = append_.changes.back();
    const RecordName name{undone.record.kind(), undone.record.key()};
    if (shadowed_.back() + 1 == append_.changes.size()) {
      latest_.erase(name);
    } else {
      latest_[name] = shadowed_.back();
    }
    bytes_ -= bytes_of(undone);
    undone_bytes_ += bytes_of(undone);
  }
  usage_ = usage_at_begin_;
  put_bytes_ = deleted_value_bytes_ = 0;
}

std::size_t Draft::end_transaction() {
  const std::size_t count = shadowed_.size();
  if (count > 0) append_.changes.back().last = true;
  shadowed_.clear();
  usage_at_begin_ = usage_;
  put_bytes_ = deleted_value_bytes_ = 0;
  return count;
}

}  // namespace muster::core
