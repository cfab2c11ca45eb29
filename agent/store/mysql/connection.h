// One connection to MySQL or MariaDB, on the loop.
#pragma once

#include <mysql.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "agent/store/common/arguments.h"
#include "agent/store/common/inspection.h"
#include "agent/store/common/reactor.h"
#include "agent/store/mysql/url.h"

namespace muster::store {

/// A result set, at its first row.
class MysqlRows {
 public:
  /// Copies the rows that the statement has stored.
  explicit MysqlRows(MYSQL_STMT* statement);

  explicit operator bool() const { return row_ < cells_.size(); }
  void next() { row_ += columns_; }
  // NULL is empty, or 0.
  std::string_view bytes(unsigned column) const;
  std::int64_t integer(unsigned column) const { return cell(column).integer; }
  std::size_t size_in_bytes() const { return bytes_.size() + cells_.size() * sizeof(std::int64_t); }

 private:
  struct Cell {
    std::int64_t integer = 0;
    std::size_t offset = 0;  ///< In `bytes_`.
    unsigned long size = 0;
  };

  const Cell& cell(unsigned column) const;

  unsigned columns_;
  std::vector<Cell> cells_;
  std::string bytes_;
  std::size_t row_ = 0;  ///< Its first cell.
};

struct MysqlReply {
  /// Throws StoreError if there is no such result set.
  MysqlRows& operator[](std::size_t index);

  std::vector<MysqlRows> sets;
  bool full = false;  ///< A table was full, and the call has been rolled back.
};

/// What a call does if a table is full before the procedure has given any result.
enum class IfFull { kThrow, kRollBack };

/// Its functions throw StoreError, after which the connection cannot be used.
class MysqlConnection {
 public:
  MysqlConnection(Reactor& reactor, MysqlHandle handle);
  MysqlConnection(const MysqlConnection&) = delete;
  ~MysqlConnection();

  /// Judges the server, which the other functions need. It changes only the session.
  Task<> inspect(Findings& findings);
  /// Adds the findings that only `check-database` wants.
  Task<> check(Migrate when, Findings& findings);
  /// Fits the session to the server, and creates or upgrades the schema if need be.
  Task<> set_up(Migrate when);
  /// Makes this the only connection under this name. Throws while an earlier one is stuck in a call, so that retries
  /// cannot pile up on the server.
  Task<> replace_last_connection(std::string name);
  const ServerFacts& facts() const { return facts_; }

  /// Whether InnoDB has freed the space of the namespace's pruned chunks in this range of revisions.
  Task<bool> is_purged(core::RegistryId registry, core::Revision first, core::Revision last);

  /// Calls the procedure muster_NAME, which is prepared at its first use. `name` is a literal. An argument for which
  /// the procedure has no parameter is left out. "head" and "poll" are plain statements, which cost far less.
  Task<MysqlReply> call(std::string_view name, Arguments& arguments, IfFull if_full = IfFull::kThrow);

 private:
  struct Procedure {
    std::unique_ptr<MYSQL_STMT, my_bool (*)(MYSQL_STMT*)> statement;
    std::vector<std::string> parameters;
  };

  /// Takes one of the library's non-blocking calls from its start to its result.
  template <class Result, class Handle, class... Arguments>
  Task<Result> drive(int (*start)(Result*, Handle*, Arguments...), int (*resume)(Result*, Handle*, int), Handle* handle,
                     std::type_identity_t<Arguments>... arguments);

  /// Runs statements in one message, and gives the last rows that any gave. The error `ignored` only cuts them short.
  Task<TextRows> script(const std::string& sql, unsigned ignored = 0);
  Task<const Procedure*> prepared(std::string_view name);
  static void bind(const Procedure& procedure, Arguments& arguments);
  Task<TextRows> run_statement(std::string_view name, std::string object);
  Task<SchemaVersion> schema_version();
  Task<> migrate(std::int64_t from_version);

  Reactor& reactor_;
  /// These are declared before the handle so that they are closed after it, when they have nothing to send.
  std::map<std::string_view, Procedure> procedures_;
  MysqlHandle handle_;
  ServerFacts facts_;
  bool busy_ = false;
};

}  // namespace muster::store
