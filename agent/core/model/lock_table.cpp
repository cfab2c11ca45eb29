#include "agent/core/model/lock_table.h"

#include "libclient/base/path.h"

namespace muster::core {

LockTable::LockTable(const Replica& replica)
    : replica_(replica),
      subscriptions_{replica.updated.subscribe(std::bind_front(&LockTable::update, this)),
                     replica.replaced.subscribe([this] { rebuild(); }),
                     replica.committed.subscribe([this](std::span<const Event>) { announce(); }),
                     replica.reloaded.subscribe([this] { announce(); })} {}

const Contender* LockTable::first(std::string_view lock) const {
  const auto found = locks_.find(lock);
  return found == locks_.end() ? nullptr : &found->second.queue.begin()->second;
}

const Contender* LockTable::find(std::string_view lock, Revision token) const {
  const auto found = locks_.find(lock);
  if (found == locks_.end()) return nullptr;
  const auto contender = found->second.queue.find(token);
  return contender == found->second.queue.end() ? nullptr : &contender->second;
}

const Contender* LockTable::ahead_of(std::string_view lock, Revision token) const {
  const auto found = locks_.find(lock);
  if (found == locks_.end()) return nullptr;
  const auto contender = found->second.queue.lower_bound(token);
  return contender == found->second.queue.begin() ? nullptr : &std::prev(contender)->second;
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
  const LockMode mode = mode_of(record);
  if (mode.limit == kUnknownLimit) replica_.report_unreadable(record);
  locks_[std::string(lock_of(record))].queue[record.revision()] = {record, mode, false, record.time_ms()};
}

void LockTable::update(const Event& event, const Record& previous) {
  if (event.record.kind() == Kind::kLock) {
    if (previous) {
      Lock& lock = locks_.find(lock_of(previous))->second;
      if (lock.queue.extract(previous.revision()).mapped().held) --lock.holders;
      --contenders_;
      const auto behind = lock.queue.upper_bound(previous.revision());
      if (behind != lock.queue.end()) moves_.push_back(behind->second.record);
      // A new token puts a contender at the back of the queue.
      if (event.action != Action::kDelete) moves_.push_back(event.record);
    }
    if (event.action != Action::kDelete) add(event.record);
    changed_.push_back(event.record);
  }
  if (is_marker(event.record, kPauseKey)) {
    pause_ = event.action == Action::kDelete ? 0 : event.record.revision();
    for (const auto& [key, lock] : locks_) {
      if (!lock.queue.empty()) changed_.push_back(lock.queue.begin()->second.record);
    }
  }
  // Grants wait for the end of the transaction, which may also remove the next in the queue.
  if (!event.last) return;
  for (const Record& record : changed_) {
    const auto lock = locks_.find(lock_of(record));
    if (lock == locks_.end()) continue;
    grant_next(lock->second, event.record.time_ms());
    if (lock->second.queue.empty()) locks_.erase(lock);
  }
  changed_.clear();
}

void LockTable::rebuild() {
  locks_.clear();
  contenders_ = 0;
  const Record pause = replica_.records().find(Kind::kMarker, kPauseKey);
  pause_ = pause ? pause.revision() : 0;
  for (const Record& record : replica_.records().with_prefix(Kind::kLock)) {
    add(record);
    moves_.push_back(record);
  }
  for (auto& [key, lock] : locks_) grant_next(lock, 0);
}

void LockTable::grant_next(Lock& lock, std::int64_t time_ms) {
  for (auto next = lock.queue.upper_bound(lock.last_granted); next != lock.queue.end(); ++next) {
    Contender& contender = next->second;
    if (pause_ != 0 && next->first > pause_) return;
    if (!is_granted(contender.mode, lock.holders, lock.queue.begin()->second.mode)) return;
    ++lock.holders;
    lock.last_granted = next->first;
    contender.held = true;
    contender.grant_seen = time_ms != 0;
    contender.since_ms = std::max(contender.since_ms, time_ms);
    grants_.push_back(contender.record);
  }
}

void LockTable::announce() {
  for (const Record& record : grants_) granted.emit(record);
  grants_.clear();
  for (const Record& record : moves_) {
    const Contender* contender = find(lock_of(record), record.revision());
    if (contender != nullptr && !contender->held) moved.emit(record);
  }
  moves_.clear();
}

}  // namespace muster::core
