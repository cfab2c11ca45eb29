#include "agent/core/lock_table.h"

#include "agent/core/layout.h"
#include "libclient/base/path.h"

namespace muster::core {

wire::Contender Contender::view() const {
  wire::Contender shown{record.entry(), limit, held, since_ms};
  shown.entry.key = lock_of(record);
  return shown;
}

const Contender* LockTable::first(std::string_view lock) const {
  const auto found = locks_.find(lock);
  return found == locks_.end() || found->second.queue.empty() ? nullptr : &found->second.queue.begin()->second;
}

const Contender* LockTable::find(std::string_view lock, Revision token) const {
  const auto found = locks_.find(lock);
  if (found == locks_.end()) return nullptr;
  const auto contender = found->second.queue.find(token);
  return contender == found->second.queue.end() ? nullptr : &contender->second;
}

std::vector<Contender> LockTable::under(std::string_view path) const {
  std::vector<Contender> found;
  for (auto lock = locks_.lower_bound(path); lock != locks_.end() && lock->first.starts_with(path); ++lock) {
    if (!base::within(lock->first, path)) continue;
    for (const auto& [token, contender] : lock->second.queue) found.push_back(contender);
  }
  return found;
}

void LockTable::add(const Record& record) {
  ++contenders_;
  bytes_ += record.bytes();
  locks_[std::string(lock_of(record))].queue[record.revision()] = {record, limit_of(record), false, record.time_ms()};
}

void LockTable::applied(const Event& event, const Record& previous) {
  if (event.record.kind() != Kind::kLock) return;
  if (previous) {
    Lock& lock = locks_.find(lock_of(previous))->second;
    if (lock.queue.at(previous.revision()).held) --lock.holders;
    lock.queue.erase(previous.revision());
    --contenders_;
    bytes_ -= previous.bytes();
  }
  if (event.action != Action::kDelete) add(event.record);
  changed_.push_back(event.record);
}

void LockTable::settled() {
  if (changed_.empty()) return;
  for (const Record& record : std::exchange(changed_, {})) {
    const auto lock = locks_.find(lock_of(record));
    if (lock == locks_.end()) continue;
    promote(lock->second, record.time_ms());
    if (lock->second.queue.empty()) locks_.erase(lock);
    listener_.changed(lock_of(record));
  }
}

void LockTable::promote(Lock& lock, std::int64_t time_ms) const {
  for (auto next = lock.queue.upper_bound(lock.last_granted); next != lock.queue.end(); ++next) {
    Contender& contender = next->second;
    if (lock.holders >= contender.limit || contender.limit != lock.queue.begin()->second.limit) return;
    ++lock.holders;
    lock.last_granted = next->first;
    contender.held = true;
    contender.since_ms = std::max(contender.since_ms, time_ms);
    listener_.granted(contender.record);
  }
}

void LockTable::reloaded() {
  locks_.clear();
  contenders_ = bytes_ = 0;
  for (const Record& record : replica_.records().with_prefix(Kind::kLock)) add(record);
  for (auto& [key, lock] : locks_) promote(lock, 0);
}

}  // namespace muster::core
