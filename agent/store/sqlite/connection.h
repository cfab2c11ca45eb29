// One blocking connection to a SQLite file.
#pragma once

#include <sqlite3.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "agent/store/sqlite/file_guard.h"
#include "libclient/base/descriptor.h"

namespace muster::store {

/// Its functions throw StoreError.
class SqliteConnection {
 public:
  /// A statement that has been run up to its first row.
  class Cursor {
   public:
    explicit Cursor(sqlite3_stmt* prepared) : statement_(prepared, sqlite3_reset) { next(); }

    explicit operator bool() const { return has_row_; }
    void next();
    /// 0 if there is no row.
    std::int64_t integer(int column) const { return has_row_ ? sqlite3_column_int64(statement_.get(), column) : 0; }
    std::string_view bytes(int column) const;

   private:
    std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
    bool has_row_ = false;
  };

  /// Rolls back unless it is committed.
  class Transaction {
   public:
    enum class Mode { kRead, kWrite };

    /// A write waits up to two seconds for other agents' writes.
    Transaction(SqliteConnection& connection, Mode mode);
    Transaction(const Transaction&) = delete;
    ~Transaction();

    void commit() { connection_.execute("COMMIT"); }

   private:
    SqliteConnection& connection_;
  };

  explicit SqliteConnection(const std::string& path);
  SqliteConnection(const SqliteConnection&) = delete;
  ~SqliteConnection();

  /// Throws a fatal error if one of the database's files has been removed, replaced or overwritten. What was read or
  /// written counts only once this has passed afterwards.
  void check_files();

  /// Takes the agents' write lock, and returns false if that times out. The end of a Transaction releases it.
  bool lock(std::chrono::milliseconds timeout);

  void execute(const char* script);

  /// Runs a statement from sql/sqlite/statements.sql. `name` is a literal, and bytes must outlive the cursor.
  template <class... Arguments>
  Cursor query(std::string_view name, const Arguments&... arguments) {
    sqlite3_stmt* prepared = prepare(name);
    [[maybe_unused]] int index = 0;
    (bind(prepared, ++index, arguments), ...);
    return Cursor(prepared);
  }

  /// Runs a statement that returns no rows, and returns how many rows it changed.
  template <class... Arguments>
  int change(std::string_view name, const Arguments&... arguments) {
    query(name, arguments...);
    return sqlite3_changes(handle_.get());
  }

 private:
  template <class T>
  static void bind(sqlite3_stmt* prepared, int index, const T& value) {
    if constexpr (std::is_convertible_v<T, std::string_view>) {
      sqlite3_bind_blob64(prepared, index, value.empty() ? "" : value.data(), value.size(), SQLITE_STATIC);
    } else {
      sqlite3_bind_int64(prepared, index, static_cast<std::int64_t>(value));
    }
  }

  sqlite3_stmt* prepare(std::string_view name);
  void unlock();
  void look_for_damage();

  Descriptor lock_file_;
  bool locked_ = false;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_{nullptr, sqlite3_close};
  std::map<std::string_view, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> prepared_;
  std::optional<SqliteFileGuard> guard_;
  std::optional<SqliteFileGuard::Damage> damage_;
};

}  // namespace muster::store
