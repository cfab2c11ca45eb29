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
#include "agent/store/common/reactor.h"
#include "agent/store/common/schema.h"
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
};

/// The server must accept messages of this size.
inline constexpr std::size_t kMysqlPacketBytes = std::size_t{4} << 20U;

/// Its functions throw StoreError, after which the connection cannot be used.
class MysqlConnection {
 public:
  MysqlConnection(Reactor& reactor, MysqlHandle handle);
  MysqlConnection(const MysqlConnection&) = delete;
  ~MysqlConnection();

  /// Sets up the session, and refuses a server that is read-only.
  Task<> configure();
  /// Finds or makes the schema.
  Task<> prepare_schema(Migrate when);

  /// Calls the procedure muster_NAME, which is prepared at its first use. `name` is a literal. An argument for which
  /// the procedure has no parameter is left out.
  Task<MysqlReply> call(std::string_view name, Arguments& arguments);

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
  Task<SchemaVersion> schema_version();

  Reactor& reactor_;
  /// These are declared before the handle so that they are closed after it, when they have nothing to send.
  std::map<std::string_view, Procedure> procedures_;
  MysqlHandle handle_;
  bool busy_ = false;
};

}  // namespace muster::store
