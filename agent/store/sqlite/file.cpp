#include "agent/store/sqlite/file.h"

#include <limits>
#include <set>
#include <tuple>

#include "agent/store/common/driver.h"
#include "agent/store/common/schema.h"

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
  if (needs_migration(found, options_.migrate)) db_->execute(migration_after(Dialect::kSqlite, found.version).c_str());
}

SqliteFile::Counter SqliteFile::counter() {
  const auto row = db_->query("counter", registry_);
  if (!row) throw StoreError("the file has lost the namespace");
  return {row.integer(0), row.integer(1), row.integer(2), core::AgentId{row.integer(3)},
          row.integer(4), row.integer(5)};
}

core::LogPage SqliteFile::tail_after(core::Revision after, std::optional<core::Revision> goal) {
  const Transaction snapshot(*db_, Transaction::Mode::kRead);
  const Counter state = counter();
  core::LogPage tail{.head = state.head,
                     .oldest = state.oldest,
                     .start_batch = core::BatchId{db_->query("anchor", registry_, after).integer(0)},
                     .now_ms = wall_clock_ms()};
  const core::Revision last = goal.value_or(state.head);
  PageBuilder page(authors_);
  for (auto row = db_->query("events", registry_, after, last); row && page.add(tail, event_row(row), last);)
    row.next();
  return tail;
}

core::Joined SqliteFile::run(const core::Join& join) {
  db_.emplace(path_);
  Transaction transaction(*db_, Transaction::Mode::kWrite);
  migrate();
  db_->change("create_namespace", join.registry, options_.namespace_name);
  registry_ = core::RegistryId{db_->query("find_namespace", options_.namespace_name).integer(0)};
  const std::int64_t now_ms = wall_clock_ms();
  db_->change("join", registry_, caller_.agent, caller_.epoch, join.heartbeat_count, join.host, join.pid, join.version,
              now_ms);
  db_->change("drop_spool", registry_, caller_.agent, 0);
  const Counter state = counter();
  transaction.commit();
  return {registry_, state.head, state.oldest, now_ms};
}

core::LogPage SqliteFile::run(const core::Read& read) { return tail_after(read.after); }

core::HeartbeatResult SqliteFile::run(const core::Heartbeat& heartbeat) {
  bool fenced = false;
  {
    Transaction transaction(*db_, Transaction::Mode::kWrite);
    fenced = db_->change("heartbeat", registry_, caller_.agent, caller_.epoch, heartbeat.heartbeat_count,
                         heartbeat.applied, wall_clock_ms()) == 0;
    transaction.commit();
  }
  core::HeartbeatResult result{.fenced = fenced, .log = tail_after(heartbeat.after)};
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

bool SqliteFile::breaks_dependency(const core::Append& append) {
  using On = core::Dependency::On;
  auto row = db_->query("touched", registry_, append.base.revision);
  if (!row) return false;

  std::set<std::tuple<On, core::Kind, std::string_view>> keys;
  std::set<std::size_t> prefix_sizes;
  std::set<core::SessionId> owners;
  for (const core::Dependency& dependency : append.dependencies) {
    keys.emplace(dependency.on, dependency.kind, dependency.key);
    if (dependency.on == On::kPrefix) prefix_sizes.insert(dependency.key.size());
    if (dependency.on == On::kOwner) owners.insert(dependency.owner);
  }
  for (; row; row.next()) {
    const bool is_update = row.integer(0) == number(core::Action::kUpdate);
    const auto kind = static_cast<core::Kind>(row.integer(1));
    const std::string_view key = row.bytes(2);
    const auto has_prefix = [&](std::size_t size) { return keys.contains({On::kPrefix, kind, key.substr(0, size)}); };
    if ((!is_update && keys.contains({On::kExistence, kind, key})) || keys.contains({On::kRecord, kind, key}) ||
        std::ranges::any_of(prefix_sizes, has_prefix) || owners.contains(core::SessionId{row.integer(3)})) {
      return true;
    }
  }
  return false;
}

core::Outcome SqliteFile::judge(const core::Append& append, const Counter& state, std::int64_t now_ms) {
  using enum core::Outcome;
  if (state.turn_agent != caller_.agent && now_ms >= state.turn_from_ms && now_ms < state.turn_until_ms) return kBusy;
  if (!db_->query("has_epoch", registry_, caller_.agent, caller_.epoch)) return kFenced;
  if (db_->query("count_spool", registry_, caller_.agent, append.batch, append.spooled).integer(0) !=
      number(append.spooled)) {
    return kFenced;
  }
  if (append.base.revision == 0) {
    if (state.oldest != 0) return kConflict;
  } else if (const auto row = db_->query("anchor", registry_, append.base.revision);
             !row || row.integer(0) != number(append.base.batch)) {
    return kConflict;
  }
  for (const core::ExpectedHeartbeat& silence : append.expected_heartbeats) {
    if (db_->query("heartbeat_count", registry_, silence.agent).integer(0) != silence.heartbeat_count) return kConflict;
  }
  return breaks_dependency(append) ? kConflict : kCommitted;
}

core::AppendResult SqliteFile::run(const core::Append& append) {
  core::Outcome outcome = core::Outcome::kBusy;
  std::optional<core::Revision> old_head;
  core::Revision first = 0;
  std::int64_t commit_ms = 0;
  if (db_->lock(std::chrono::milliseconds(500))) {
    Transaction transaction(*db_, Transaction::Mode::kWrite);
    const Counter state = counter();
    const std::int64_t now_ms = wall_clock_ms();
    outcome = judge(append, state, now_ms);
    if (outcome == core::Outcome::kConflict) {
      db_->change("give_turn", registry_, caller_.agent, now_ms, append.reservation.count());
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
      db_->change("set_head", registry_, next + std::ssize(append.changes) - 1);
    }
    transaction.commit();
  }
  return {outcome, first, commit_ms, tail_after(append.base.revision, old_head)};
}

core::RecordPage SqliteFile::run(const core::Scan& scan) {
  const Transaction snapshot(*db_, Transaction::Mode::kRead);
  const core::Revision checkpoint = counter().checkpoint;
  core::RecordPage records{{checkpoint, core::BatchId{db_->query("anchor", registry_, checkpoint).integer(0)}}};
  PageBuilder page(authors_);
  for (auto row = db_->query("scan", registry_, scan.kind, scan.key); row && page.add(records, record_row(row));) {
    row.next();
  }
  return records;
}

SqliteFile::Share SqliteFile::share_after(core::Revision after, core::Revision limit, std::int64_t cutoff_ms) {
  constexpr std::int64_t kMaxShareBytes = std::int64_t{32} << 20U;
  Share share{.goal = after};
  std::int64_t bytes = 0;
  for (auto row = db_->query("sizes", registry_, after, limit); row && row.integer(1) < cutoff_ms; row.next()) {
    share.more = share.events >= stride_.events() || bytes >= kMaxShareBytes;
    if (share.more) break;
    share.goal = row.integer(0);
    ++share.events;
    bytes += row.integer(2);
  }
  return share;
}

core::Compacted SqliteFile::run(const core::Compact& tidy) {
  if (!db_->lock(std::chrono::milliseconds(500))) return {};
  Transaction transaction(*db_, Transaction::Mode::kWrite);
  const Counter state = counter();
  const Share fold = share_after(state.checkpoint, state.head, std::numeric_limits<std::int64_t>::max());
  const int deleted = db_->change("fold_deletes", registry_, state.checkpoint, fold.goal);
  const int written = db_->change("fold_writes", registry_, state.checkpoint, fold.goal);
  const Share prune = share_after(state.oldest, fold.goal, tidy.cutoff_ms);
  db_->change("prune", registry_, prune.goal);
  db_->change("set_checkpoint", registry_, fold.goal, prune.goal);
  for (const core::ExpectedHeartbeat& silence : tidy.forget) {
    if (db_->change("forget", registry_, silence.agent, silence.heartbeat_count) > 0) {
      db_->change("drop_spool", registry_, silence.agent, 0);
    }
  }
  transaction.commit();
  stride_.folded(fold.events, deleted + written);
  return {.more = fold.more || prune.more};
}

}  // namespace muster::store
