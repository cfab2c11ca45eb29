#include "agent/store/sqlite/file.h"

#include <limits>

#include "agent/store/common/driver.h"
#include "agent/store/sqlite/fitness.h"

namespace muster::store {
namespace {

template <class Row>
StoredRow event_row(const Row& row) {
  StoredRow stored = record_row(row);
  stored.batch = row.integer(8);
  stored.action = row.integer(9);
  stored.last = row.integer(10) != 0;
  return stored;
}

using Transaction = SqliteConnection::Transaction;

std::int64_t wall_clock_ms() {
  using namespace std::chrono;
  return duration_cast<milliseconds>(system_clock::now().time_since_epoch()).count();
}

}  // namespace

core::Answer SqliteFile::perform(const core::Call& call) {
  caller_ = call.caller;
  interests_ = call.interests;
  try {
    if (db_) db_->check_files();
    core::Answer answer = std::visit([this](const auto& what) { return core::Answer(run(what)); }, call.what);
    db_->check_files();
    return answer;
  } catch (const StoreError&) {
    // A damaged file explains any other error, and is fatal.
    if (db_) db_->check_files();
    db_.reset();
    throw;
  }
}

void SqliteFile::migrate() {
  SchemaVersion found;
  if (db_->query("has_schema")) {
    const auto row = db_->query("version");
    found = {row.integer(0), row.integer(1)};
  }
  if (!needs_migration(found, options_.migrate)) return;
  if (excludes_agents_of(found.version)) {
    TextRows live;
    for (auto row = db_->query("old_agents", wall_clock_ms()); row; row.next()) {
      live.push_back({std::string(row.bytes(0)), std::to_string(row.integer(1)), std::string(row.bytes(2))});
    }
    require_no_old_agents(live);
  }
  db_->execute(migration_after(Dialect::kSqlite, found.version).c_str());
}

SqliteFile::Counter SqliteFile::counter() {
  const auto row = db_->query("counter", registry_);
  if (!row) throw StoreError("the file has lost the namespace");
  return {row.integer(0),
          row.integer(1),
          row.integer(2),
          {core::AgentId{row.integer(3)}, row.integer(4), row.integer(5)},
          row.integer(6)};
}

core::BatchId SqliteFile::batch_at(core::Revision revision) {
  return core::BatchId{db_->query("batch_at", registry_, revision).integer(0)};
}

core::LogPage SqliteFile::page_after(core::Revision after, std::optional<core::Revision> goal, std::size_t max_events) {
  const Transaction snapshot(*db_, Transaction::Mode::kRead);
  const Counter state = counter();
  core::LogPage page{
      .head = state.head, .oldest = state.oldest, .start_batch = batch_at(after), .now_ms = wall_clock_ms()};
  const core::Revision last = goal.value_or(state.head);
  PageBuilder builder(authors_);
  for (auto row = db_->query("events", registry_, after, last); row && page.events.size() < max_events; row.next()) {
    if (!builder.add(page, event_row(row), last)) break;
  }
  return page;
}

core::Joined SqliteFile::run(const core::Join& join) {
  require_fit({assess_sqlite_library()}, options_);
  db_.emplace(path_);
  Transaction transaction(*db_, Transaction::Mode::kWrite);
  migrate();
  db_->change("create_namespace", join.registry, options_.namespace_name);
  registry_ = core::RegistryId{db_->query("find_namespace", options_.namespace_name).integer(0)};
  const std::int64_t now_ms = wall_clock_ms();
  db_->change("join", registry_, caller_.agent, caller_.epoch, join.heartbeat_count, join.host, join.pid, join.version,
              now_ms, join.capacity_bytes);
  db_->change("drop_spool", registry_, caller_.agent, 0);
  const Counter state = counter();
  transaction.commit();
  return {registry_, state.head, state.oldest, now_ms};
}

core::LogPage SqliteFile::run(const core::Read& read) {
  if (read.only_if_woken && (!interests_ || !breaks_any(*interests_, read.after))) return {.skipped = true};
  return page_after(read.after, std::nullopt, read.max_events);
}

core::HeartbeatResult SqliteFile::run(const core::Heartbeat& heartbeat) {
  bool fenced = false;
  {
    Transaction transaction(*db_, Transaction::Mode::kWrite);
    fenced = db_->change("heartbeat", registry_, caller_.agent, caller_.epoch, heartbeat.heartbeat_count,
                         heartbeat.applied, wall_clock_ms()) == 0;
    for (const auto& [agent, count, silence] : heartbeat.silent) {
      if (!fenced) db_->change("record_silence", registry_, agent, count, silence.duration_ms, silence.as_of);
    }
    transaction.commit();
  }
  core::HeartbeatResult result{
      .fenced = fenced,
      .log = page_after(heartbeat.after),
      .log_bytes = counter().log_bytes,
      .least_capacity_bytes = db_->query("least_capacity", registry_, wall_clock_ms()).integer(0)};
  for (auto row = db_->query("agents", registry_, heartbeat.only); row; row.next())
    result.agents.push_back(agent_row(row));
  return result;
}

/// The log and the spool differ only in what their second and fourth columns mean.
void SqliteFile::insert(std::string_view name, std::int64_t first, core::BatchId batch, std::int64_t fourth,
                        const std::vector<core::Event>& changes) {
  for (const core::Event& change : changes) {
    const core::Record& record = change.record;
    db_->change(name, registry_, first++, batch, fourth, change.action, change.last, record.owner(), record.kind(),
                record.key(), record.author()->json, record.detail(), record.value());
  }
}

core::Spooled SqliteFile::run(const core::Spool& spool) {
  Transaction transaction(*db_, Transaction::Mode::kWrite);
  db_->change("drop_spool", registry_, caller_.agent, spool.offset);
  insert("spool", number(spool.offset), spool.batch, number(caller_.agent), spool.changes);
  transaction.commit();
  return {};
}

bool SqliteFile::breaks_any(const std::vector<core::Dependency>& of, core::Revision after) {
  auto row = db_->query("touched", registry_, after);
  if (!row) return false;
  const core::DependencyIndex dependencies(of);
  while (row &&
         !dependencies.is_broken_by(static_cast<core::Action>(row.integer(0)), static_cast<core::Kind>(row.integer(1)),
                                    row.bytes(2), core::SessionId{row.integer(3)})) {
    row.next();
  }
  return static_cast<bool>(row);
}

core::Outcome SqliteFile::judge(const core::Append& append, const Counter& counter, std::int64_t now_ms) {
  const std::size_t spooled =
      db_->query("count_spool", registry_, caller_.agent, append.batch, append.spooled).integer(0);
  const std::int64_t epoch = db_->query("agent", registry_, caller_.agent).integer(0);
  const auto heartbeat_count = [this](core::AgentId agent) { return db_->query("agent", registry_, agent).integer(1); };
  return core::judge_append(
      caller_, append,
      {now_ms, counter.reservation, counter.oldest, epoch, spooled, batch_at(append.base.revision), heartbeat_count,
       [&] { return breaks_any(append.dependencies, append.base.revision); }});
}

core::AppendResult SqliteFile::run(const core::Append& append) {
  core::Outcome outcome = core::Outcome::kBusy;
  std::optional<core::Revision> old_head;
  core::Revision first = 0;
  std::int64_t commit_ms = 0;
  if (db_->lock(kBusyAfter)) {
    Transaction transaction(*db_, Transaction::Mode::kWrite);
    const Counter state = counter();
    const std::int64_t now_ms = wall_clock_ms();
    outcome = judge(append, state, now_ms);
    if (outcome == core::Outcome::kConflict) {
      db_->change("reserve", registry_, caller_.agent, now_ms, append.reservation.count());
    } else if (outcome == core::Outcome::kCommitted) {
      old_head = state.head;
      first = std::max(state.head, append.floor) + 1;
      commit_ms = now_ms;
      if (append.spooled > 0) {
        db_->change("append_spool", registry_, caller_.agent, append.spooled, first, now_ms);
        db_->change("drop_spool", registry_, caller_.agent, 0);
      }
      const core::Revision next = first + number(append.spooled);
      insert("append", next, append.batch, now_ms, append.changes);
      db_->change("set_head", registry_, next + std::ssize(append.changes) - 1, state.head);
    }
    transaction.commit();
  }
  return {outcome, first, commit_ms, page_after(append.base.revision, old_head)};
}

core::RecordPage SqliteFile::run(const core::Scan& scan) {
  const Transaction snapshot(*db_, Transaction::Mode::kRead);
  const core::Revision checkpoint = counter().checkpoint;
  core::RecordPage records{{checkpoint, batch_at(checkpoint)}};
  PageBuilder builder(authors_);
  for (auto row = db_->query("scan", registry_, scan.kind, scan.key);
       row && builder.add(records, checkpoint_row(row));) {
    row.next();
  }
  return records;
}

/// A step takes the events from before `cutoff_ms`, and later ones too until it has `least_bytes`.
SqliteFile::Step SqliteFile::step_after(core::Revision after, core::Revision limit, std::int64_t cutoff_ms,
                                        std::int64_t least_bytes, std::int64_t max_events) {
  Step step{.goal = after};
  for (auto row = db_->query("sizes", registry_, after, limit); row; row.next()) {
    if (row.integer(1) >= cutoff_ms && step.bytes >= least_bytes) break;
    step.more = step.events >= max_events || step.bytes >= CompactionSize::kMaxBytes;
    if (step.more) break;
    step.goal = row.integer(0);
    ++step.events;
    step.bytes += row.integer(2);
  }
  return step;
}

core::Compacted SqliteFile::run(const core::Compact& compact) {
  if (!db_->lock(kBusyAfter)) return {};
  Transaction transaction(*db_, Transaction::Mode::kWrite);
  const Counter state = counter();
  const std::int64_t max_events = compaction_size_.events(compact);
  const Step applied =
      step_after(state.checkpoint, state.head, std::numeric_limits<std::int64_t>::max(), 0, max_events);
  const int deleted = db_->change("apply_deletes", registry_, state.checkpoint, applied.goal);
  const int written = db_->change("apply_writes", registry_, state.checkpoint, applied.goal);
  const Step pruned =
      step_after(state.oldest, applied.goal, compact.cutoff_ms, state.log_bytes - compact.keep_bytes, max_events);
  db_->change("prune", registry_, pruned.goal);
  db_->change("set_checkpoint", registry_, applied.goal, pruned.goal, pruned.bytes);
  for (const core::ExpectedHeartbeat& expected : compact.forget) {
    if (db_->change("forget", registry_, expected.agent, expected.heartbeat_count) > 0) {
      db_->change("drop_spool", registry_, expected.agent, 0);
    }
  }
  transaction.commit();
  compaction_size_.adjust(applied.events, deleted + written);
  return {.more = applied.more || pruned.more};
}

}  // namespace muster::store
