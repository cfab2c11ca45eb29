#include "tests/sim/memory_store.h"

#include <algorithm>

namespace muster::sim {

using core::Outcome;

core::Answer MemoryStore::apply(const core::Call& call) {
  if (row_of(call.caller.agent).epoch == call.caller.epoch && agents_.contains(call.caller.agent))
    agents_.at(call.caller.agent).interests = call.interests;
  return std::visit([&](const auto& what) { return core::Answer(run(call.caller, what)); }, call.what);
}

core::Answer MemoryStore::report(const core::Call& call, core::Answer effect) {
  if (const auto* what = std::get_if<core::Scan>(&call.what)) return scan(*what);
  if (const auto* what = std::get_if<core::Read>(&call.what)) {
    if (what->only_if_woken && !wakes(call.caller.agent, what->after)) return core::LogPage{.skipped = true};
    return page_after(what->after, head(), what->max_events);
  }
  if (auto* result = std::get_if<core::AppendResult>(&effect)) {
    const bool committed = result->outcome == Outcome::kCommitted;
    if (committed) flush();
    const core::Revision base = std::get<core::Append>(call.what).base.revision;
    result->log = page_after(base, committed ? result->first - 1 : head());
  }
  if (auto* result = std::get_if<core::HeartbeatResult>(&effect)) {
    const auto& what = std::get<core::Heartbeat>(call.what);
    result->log = page_after(what.after, head());
    for (const auto& [agent, row] : agents_) {
      const bool silent = row.shown.silence.duration_ms > 0;
      if (what.only == core::AgentId{} || what.only == agent || silent) result->agents.push_back(row.shown);
      if (row.shown.heartbeat_ms < now_ms - 60'000 || row.capacity_bytes == 0) continue;
      std::int64_t& least = result->least_capacity_bytes;
      least = least == 0 ? row.capacity_bytes : std::min(least, row.capacity_bytes);
    }
    result->log_bytes = bytes_after(oldest_);
  }
  return effect;
}

void MemoryStore::crash() {
  log_.resize(durable_events_);
  spools_.clear();
}

void MemoryStore::fail_over() {
  ++failovers_;
  for (auto& [agent, row] : agents_) row.shown.silence = {};
}

bool MemoryStore::wakes(core::AgentId agent, core::Revision after) const {
  const auto interests = row_of(agent).interests;
  return interests && breaks_any(*interests, after);
}

bool MemoryStore::breaks_any(const std::vector<core::Dependency>& dependencies, core::Revision after) const {
  const core::DependencyIndex index(dependencies);
  return std::any_of(first_after(after), log_.cend(), [&](const core::Event& event) {
    return index.is_broken_by(event.action, event.record.kind(), event.record.key(), event.record.owner());
  });
}

std::int64_t MemoryStore::bytes_after(core::Revision revision) const {
  std::int64_t bytes = 0;
  for (auto event = first_after(revision); event != log_.end(); ++event)
    bytes += static_cast<std::int64_t>(event->record.bytes());
  return bytes;
}

core::Joined MemoryStore::run(core::Caller caller, const core::Join& join) {
  if (registry_ == core::RegistryId{}) registry_ = join.registry;
  const Row fresh{{caller.agent, 0, 0, join.host, join.pid, join.version, now_ms}};
  Row& row = agents_.try_emplace(caller.agent, fresh).first->second;
  row.epoch = std::max(row.epoch, caller.epoch);
  row.shown.heartbeat_count = std::max(row.shown.heartbeat_count, join.heartbeat_count);
  row.shown.heartbeat_ms = now_ms;
  row.shown.silence = {};
  row.capacity_bytes = join.capacity_bytes;
  spools_.erase(caller.agent);
  flush();
  return {registry_, head(), oldest_, now_ms, {}, failovers_};
}

core::HeartbeatResult MemoryStore::run(core::Caller caller, const core::Heartbeat& heartbeat) {
  if (row_of(caller.agent).epoch != caller.epoch) return {.fenced = true};
  core::AgentRow& row = agents_.at(caller.agent).shown;
  row.heartbeat_count = heartbeat.heartbeat_count;
  row.applied = heartbeat.applied;
  row.heartbeat_ms = now_ms;
  row.silence = {};
  for (const auto& [agent, count, silence] : heartbeat.silent) {
    const auto silent = agents_.find(agent);
    if (silent != agents_.end() && silent->second.shown.heartbeat_count == count)
      silent->second.shown.silence = silence;
  }
  flush();
  return {};
}

core::Spooled MemoryStore::run(core::Caller caller, const core::Spool& spool) {
  SpooledChanges& spooled = spools_[caller.agent];
  if (spool.offset == 0) spooled = {spool.batch};
  if (spooled.batch == spool.batch && spooled.changes.size() == spool.offset) {
    spooled.changes.insert(spooled.changes.end(), spool.changes.begin(), spool.changes.end());
  }
  return {};
}

Outcome MemoryStore::judge(core::Caller caller, const core::Append& append) {
  const SpooledChanges& spool = spools_[caller.agent];
  return core::judge_append(
      caller, append,
      {.now_ms = now_ms,
       .reservation = reservation_,
       .oldest = oldest_,
       .epoch = row_of(caller.agent).epoch,
       .spooled = spool.batch == append.batch ? std::min(spool.changes.size(), append.spooled) : 0,
       .base_batch = batch_at(append.base.revision),
       .heartbeat_count = [this](core::AgentId agent) { return row_of(agent).shown.heartbeat_count; },
       .has_broken_dependency = [&] { return breaks_any(append.dependencies, append.base.revision); }});
}

core::AppendResult MemoryStore::run(core::Caller caller, const core::Append& append) {
  const Outcome outcome = judge(caller, append);
  if (outcome == Outcome::kConflict) reservation_ = {caller.agent, now_ms, now_ms + append.reservation.count()};
  if (outcome != Outcome::kCommitted) return {outcome};

  const core::Revision first = std::max(head(), append.floor) + 1;
  core::Revision next = first;
  const auto write = [&](const core::Event& change) {
    // The log gets a copy, because the agent stamps its own record.
    core::RecordFields fields = change.record.fields();
    fields.revision = next++;
    fields.time_ms = now_ms;
    log_.push_back({core::Record(std::move(fields)), append.batch, change.action, change.last});
  };
  std::ranges::for_each(std::span(spools_[caller.agent].changes).first(append.spooled), write);
  std::ranges::for_each(append.changes, write);
  if (append.spooled > 0) spools_.erase(caller.agent);
  reservation_ = {};
  return {outcome, first, now_ms};
}

core::Compacted MemoryStore::run(core::Caller /*caller*/, const core::Compact& compact) {
  auto next = first_after(checkpoint_);
  for (std::size_t events = std::min<std::size_t>(page_rows(), compact.max_events); events > 0 && next != log_.end();
       --events, ++next) {
    Name name(next->record.kind(), next->record.key());
    if (next->action == core::Action::kDelete) {
      records_.erase(name);
    } else {
      core::Record& folded = records_[std::move(name)];
      core::RecordFields fields = next->record.fields();
      fields.lineage = folded ? folded.lineage() : core::Lineage{fields.revision, fields.time_ms};
      ++fields.lineage.version;
      folded = core::Record(std::move(fields));
    }
    checkpoint_ = next->record.revision();
  }
  std::int64_t bytes = bytes_after(oldest_);
  for (auto old = first_after(oldest_); old != next; ++old) {
    if (old->record.time_ms() >= compact.cutoff_ms && bytes <= compact.keep_bytes) break;
    oldest_ = old->record.revision();
    bytes -= static_cast<std::int64_t>(old->record.bytes());
  }
  for (const auto& [agent, count] : compact.forget) {
    if (row_of(agent).shown.heartbeat_count != count) continue;
    agents_.erase(agent);
    spools_.erase(agent);
  }
  flush();
  return {next != log_.end()};
}

/// An agent with no row has epoch 0 and count 0.
MemoryStore::Row MemoryStore::row_of(core::AgentId agent) const {
  const auto row = agents_.find(agent);
  return row == agents_.end() ? Row{} : row->second;
}

MemoryStore::Entry MemoryStore::first_after(core::Revision revision) const {
  return std::ranges::upper_bound(log_, revision, {}, [](const core::Event& event) { return event.record.revision(); });
}

core::BatchId MemoryStore::batch_at(core::Revision revision) const {
  const auto entry = first_after(revision - 1);
  const bool kept = revision >= oldest_ && entry != log_.end() && entry->record.revision() == revision;
  return kept ? entry->batch : core::BatchId{};
}

core::LogPage MemoryStore::page_after(core::Revision after, core::Revision goal, std::size_t max_events) {
  // The reader's flush. Without it, an agent could learn of a commit that a crash then takes back.
  if (head() != after) flush();
  core::LogPage page{.head = head(),
                     .oldest = oldest_,
                     .start_batch = batch_at(after),
                     .now_ms = now_ms,
                     .notifications = notifications};
  const auto begin = first_after(std::max(after, oldest_ - 1));
  const auto end = first_after(goal);
  if (begin >= end) return page;
  page.events.assign(begin,
                     begin + std::min(end - begin, static_cast<std::ptrdiff_t>(std::min(page_rows(), max_events))));
  // Each reader gets its own copies, because it gives them their lineage.
  for (core::Event& event : page.events) event.record = core::Record(event.record.fields());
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
