#include "agent/store/sqlite/connection.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <system_error>
#include <thread>

#include "agent/store/common/schema.h"
#include "agent/store/common/store_error.h"

namespace muster::store {
namespace {

constexpr std::chrono::milliseconds kSqliteLockTimeout{2000};
constexpr const char* kSqliteLocked = "another agent has held the SQLite file for 2 s; is it frozen?";

StoreError sqlite_error(sqlite3* handle) {
  const int code = sqlite3_errcode(handle);
  const bool settings = code == SQLITE_CANTOPEN || code == SQLITE_NOTADB || code == SQLITE_READONLY;
  return StoreError(sqlite3_errmsg(handle), settings ? StoreError::Cause::kSettings : StoreError::Cause::kTransient);
}

}  // namespace

void SqliteConnection::Cursor::next() {
  const int status = sqlite3_step(statement_.get());
  has_row_ = status == SQLITE_ROW;
  if (!has_row_ && status != SQLITE_DONE) throw sqlite_error(sqlite3_db_handle(statement_.get()));
}

std::string_view SqliteConnection::Cursor::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  return {data, static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

SqliteConnection::Transaction::Transaction(SqliteConnection& connection, Mode mode) : connection_(connection) {
  if (mode == Mode::kWrite && !connection.lock(kSqliteLockTimeout)) throw StoreError(kSqliteLocked);
  connection.execute(mode == Mode::kWrite ? "BEGIN IMMEDIATE" : "BEGIN");
}

SqliteConnection::Transaction::~Transaction() {
  sqlite3* handle = connection_.handle_.get();
  if (sqlite3_get_autocommit(handle) == 0) sqlite3_exec(handle, "ROLLBACK", nullptr, nullptr, nullptr);
  connection_.unlock();
}

SqliteConnection::SqliteConnection(const std::string& path) {
  // Whoever can read the file gets round the access rules, so a new one is private. SQLite's other files copy its mode.
  mknod(path.c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0);
  sqlite3* opened = nullptr;
  const int status =
      sqlite3_open_v2(path.c_str(), &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(opened);
  const char* resolved = status == SQLITE_OK ? sqlite3_db_filename(opened, "main") : nullptr;
  struct stat file{};
  if (resolved != nullptr && stat(resolved, &file) == 0) {
    lock_file_ =
        Descriptor(::open(fmt::format("{}-lock", resolved).c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, file.st_mode));
  }
  if (!lock_file_) {
    throw settings_error(fmt::format("cannot open {}: {}; its directory must exist and be writable", path,
                                     std::generic_category().message(errno)));
  }

  sqlite3_busy_timeout(opened, kSqliteLockTimeout.count());
  if (!lock(kSqliteLockTimeout)) throw StoreError(kSqliteLocked);
  if (SqliteFileGuard::has_stale_user(resolved, lock_file_.get())) {
    throw StoreError("the file was removed or replaced, and another agent still has the old one open");
  }
  execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16777216");
  execute("PRAGMA schema_version");  // The first read opens the log.
  if (access(fmt::format("{}-shm", resolved).c_str(), F_OK) != 0) {
    throw settings_error("SQLite cannot keep a write-ahead log there; use a local disk");
  }
  guard_.emplace(opened, resolved, lock_file_.get());
  unlock();
}

// Closing copies the log into the database, which must not happen to a database that has been overwritten.
SqliteConnection::~SqliteConnection() {
  look_for_damage();
  // The last connection to close removes the log, and an agent that opens meanwhile would take that for damage.
  lock(kSqliteLockTimeout);
}

void SqliteConnection::look_for_damage() {
  if (damage_ || !guard_->find_damage()) return;
  const bool locked = lock(kSqliteLockTimeout);
  damage_ = guard_->find_damage();
  // Without the lock, what looks like an overwrite may be a frozen agent's checkpoint, so the files are left alone.
  if (damage_) sqlite3_db_config(handle_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  if (damage_ && (locked || damage_->kind == SqliteFileGuard::Damage::Kind::kUnlinked)) guard_->salvage(*damage_);
  unlock();
}

void SqliteConnection::check_files() {
  look_for_damage();
  if (!damage_) return;
  const bool unlinked = damage_->kind == SqliteFileGuard::Damage::Kind::kUnlinked;
  throw StoreError(fmt::format("{} was {} while the agent had it open; stop every agent before changing these files",
                               damage_->path, unlinked ? "removed, moved or replaced" : "changed by another program"),
                   StoreError::Cause::kFatal);
}

// SQLite before 3.51.3 can corrupt a file if one connection writes while another checkpoints. A checkpoint runs inside
// COMMIT, but after SQLite's own write lock has gone, so agents hold this lock around the two.
bool SqliteConnection::lock(std::chrono::milliseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (!locked_ && flock(lock_file_.get(), LOCK_EX | LOCK_NB) != 0) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  locked_ = true;
  return true;
}

void SqliteConnection::unlock() {
  if (locked_) flock(lock_file_.get(), LOCK_UN);
  locked_ = false;
}

void SqliteConnection::execute(const char* script) {
  if (sqlite3_exec(handle_.get(), script, nullptr, nullptr, nullptr) != SQLITE_OK) throw sqlite_error(handle_.get());
}

sqlite3_stmt* SqliteConnection::prepare(std::string_view name) {
  if (const auto found = prepared_.find(name); found != prepared_.end()) return found->second.get();
  const std::string sql = statement(Dialect::kSqlite, name);
  sqlite3_stmt* prepared = nullptr;
  if (sqlite3_prepare_v2(handle_.get(), sql.data(), static_cast<int>(sql.size()), &prepared, nullptr) != SQLITE_OK) {
    throw sqlite_error(handle_.get());
  }
  prepared_.try_emplace(name, prepared, sqlite3_finalize);
  return prepared;
}

}  // namespace muster::store
