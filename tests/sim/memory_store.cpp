#include "tests/sim/memory_store.h"

#include <algorithm>

namespace muster::sim {
namespace {

using core::Outcome;

bool breaks(const core::Event& event, const core::Dependency& dependency) {
  using On = core::Dependency::On;
  const core::Record& record = event.record;
  if (dependency.on == On::kOwner) return record.owner() == dependency.owner;
  if (record.kind() != dependency.kind) return false;
  if (dependency.on == On::kPrefix) return record.key().starts_with(dependency.key);
  return record.key() == dependency.key && (dependency.on == On::kRecord || event.action != core::Action::kUpdate);
}

}  // namespace

core::Answer MemoryStore::apply(const core::Call& call) {
  if (const auto* what = std::get_if<core::Append>(&call.what)) return append(call.caller, *what);
  if (const auto* what = std::get_if<core::Heartbeat>(&call.what)) return beat(call.caller, *what);
  if (const auto* what = std::get_if<core::Compact>(&call.what)) return core::Compacted{tidy(*what)};
  if (const auto* what = std::get_if<core::Join>(&call.what)) {
    join(call.caller, *what);
    return core::Joined{registry_, head(), oldest_, now_ms};
  }
  if (const auto* what = std::get_if<core::Spool>(&call.what)) spool(call.caller, *what);
  return core::Spooled{};
}

core::Answer MemoryStore::report(const core::Call& call, core::Answer effect) const {
  if (const auto* what = std::get_if<core::Scan>(&call.what)) return scan(*what);
  if (const auto* what = std::get_if<core::Read>(&call.what)) return read_after(what->after, head(), call.listen);
  if (auto* result = std::get_if<core::AppendResult>(&effect)) {
    const core::Revision goal = result->outcome == Outcome::kCommitted ? result->first - 1 : head();
    result->log = read_after(std::get<core::Append>(call.what).base.revision, goal, call.listen);
  }
  if (auto* result = std::get_if<core::HeartbeatResult>(&effect)) {
    const auto& what = std::get<core::Heartbeat>(call.what);
    result->log = read_after(what.after, head(), call.listen);
    for (const auto& [agent, row] : agents_) {
      if (what.only == core::AgentId{} || what.only == agent) result->agents.push_back(row.shown);
    }
  }
  return effect;
}

void MemoryStore::join(core::Caller caller, const core::Join& join) {
  if (registry_ == core::RegistryId{}) registry_ = join.registry;
  const Row fresh{{caller.agent, 0, 0, join.host, join.pid, join.version, now_ms}};
  Row& row = agents_.try_emplace(caller.agent, fresh).first->second;
  row.epoch = std::max(row.epoch, caller.epoch);
  row.shown.heartbeat_count = std::max(row.shown.heartbeat_count, join.heartbeat_count);
  row.shown.heartbeat_ms = now_ms;
  spools_.erase(caller.agent);
}

core::HeartbeatResult MemoryStore::beat(core::Caller caller, const core::Heartbeat& heartbeat) {
  if (!is_current(caller)) return {.fenced = true};
  core::AgentRow& row = agents_.at(caller.agent).shown;
  row.heartbeat_count = heartbeat.heartbeat_count;
  row.applied = heartbeat.applied;
  row.heartbeat_ms = now_ms;
  return {};
}

void MemoryStore::spool(core::Caller caller, const core::Spool& spool) {
  Spooled& spooled = spools_[caller.agent];
  if (spool.offset == 0) spooled = {spool.batch};
  if (spooled.batch != spool.batch || spooled.changes.size() != spool.offset) return;
  spooled.changes.insert(spooled.changes.end(), spool.changes.begin(), spool.changes.end());
}

core::AppendResult MemoryStore::append(core::Caller caller, const core::Append& append) {
  if (turn_.agent != caller.agent && now_ms >= turn_.from_ms && now_ms < turn_.until_ms) {
    return {.outcome = Outcome::kBusy};
  }
  const Spooled& spooled = spools_[caller.agent];
  const bool whole = append.spooled == 0 || (spooled.batch == append.batch && spooled.changes.size() == append.spooled);
  if (!is_current(caller) || !whole) return {.outcome = Outcome::kFenced};
  if (conflicts(append)) {
    turn_ = {caller.agent, now_ms, now_ms + append.reservation.count()};
    return {.outcome = Outcome::kConflict};
  }

  const core::Revision first = std::max(head(), append.floor) + 1;
  core::Revision next = first;
  const auto write = [&](const core::Event& change) {
    // A copy, since the agent stamps its own.
    core::RecordFields fields = change.record.fields();
    fields.revision = next++;
    fields.time_ms = now_ms;
    log_.push_back({core::Record(std::move(fields)), append.batch, change.action, change.last});
  };
  if (append.spooled > 0) std::ranges::for_each(spooled.changes, write);
  std::ranges::for_each(append.changes, write);
  spools_.erase(caller.agent);
  turn_ = {};
  return {.outcome = Outcome::kCommitted, .first = first, .commit_ms = now_ms};
}

bool MemoryStore::conflicts(const core::Append& append) const {
  const core::Position base = append.base;
  if (base.revision == 0 ? oldest_ != 0 : batch_at(base.revision) != base.batch) return true;
  const bool broken = std::any_of(first_after(base.revision), log_.end(), [&](const core::Event& event) {
    return std::ranges::any_of(append.dependencies, [&](const auto& dependency) { return breaks(event, dependency); });
  });
  return broken ||
         !std::ranges::all_of(append.expected_heartbeats, [&](const auto& silence) { return is_silent(silence); });
}

bool MemoryStore::tidy(const core::Compact& tidy) {
  auto next = first_after(checkpoint_);
  for (std::size_t share = page_rows(); share > 0 && next != log_.end(); --share, ++next) {
    Name name(next->record.kind(), next->record.key());
    next->action == core::Action::kDelete ? void(records_.erase(name)) : void(records_[std::move(name)] = next->record);
    checkpoint_ = next->record.revision();
  }
  for (auto old = first_after(oldest_); old != next && old->record.time_ms() < tidy.cutoff_ms; ++old) {
    oldest_ = old->record.revision();
  }
  for (const core::ExpectedHeartbeat& silence : tidy.forget) {
    if (!is_silent(silence)) continue;
    agents_.erase(silence.agent);
    spools_.erase(silence.agent);
  }
  return next != log_.end();
}

bool MemoryStore::is_current(core::Caller caller) const {
  const auto row = agents_.find(caller.agent);
  return row != agents_.end() && row->second.epoch == caller.epoch;
}

bool MemoryStore::is_silent(const core::ExpectedHeartbeat& silence) const {
  const auto row = agents_.find(silence.agent);
  return silence.heartbeat_count == (row == agents_.end() ? 0 : row->second.shown.heartbeat_count);
}

MemoryStore::Entry MemoryStore::first_after(core::Revision revision) const {
  return std::ranges::upper_bound(log_, revision, {}, [](const core::Event& event) { return event.record.revision(); });
}

core::BatchId MemoryStore::batch_at(core::Revision revision) const {
  const auto entry = first_after(revision - 1);
  const bool kept = revision >= oldest_ && entry != log_.end() && entry->record.revision() == revision;
  return kept ? entry->batch : core::BatchId{};
}

core::LogPage MemoryStore::read_after(core::Revision after, core::Revision goal, bool listen) const {
  core::LogPage page{.head = head(),
                     .oldest = oldest_,
                     .start_batch = batch_at(after),
                     .now_ms = now_ms,
                     .notifications = notifications && listen};
  const auto begin = first_after(after);
  const auto end = first_after(goal);
  if (after < oldest_ || begin >= end) return page;
  page.events.assign(begin, begin + std::min(end - begin, static_cast<std::ptrdiff_t>(page_rows())));
  page.more = std::ssize(page.events) < end - begin;
  return page;
}

core::RecordPage MemoryStore::scan(const core::Scan& scan) const {
  core::RecordPage page{{checkpoint_, batch_at(checkpoint_)}};
  auto next = records_.upper_bound({scan.kind, scan.key});
  for (std::size_t rows = page_rows(); rows > 0 && next != records_.end(); --rows, ++next) {
    page.records.push_back(next->second);
  }
  page.more = next != records_.end();
  return page;
}

}  // namespace muster::sim
