// One connection to MySQL or MariaDB, on the loop.
#pragma once

#include <mysql.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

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

/// What the server must take in one message.
inline constexpr std::size_t kMysqlPacketBytes = std::size_t{4} << 20U;

/// Its functions throw StoreError, after which it is of no more use.
class MysqlConnection {
 public:
  MysqlConnection(Reactor& reactor, MysqlHandle handle);
  MysqlConnection(const MysqlConnection&) = delete;
  ~MysqlConnection();

  /// Sets up the session, and refuses a server that is read-only.
  Task<> configure();
  /// Finds or makes the schema.
  Task<> prepare_schema(Migrate when);

  /// Runs a statement of sql/mysql/statements.sql, which is prepared at its first use. Its name is a literal. The
  /// values are bytes, which outlive the task, or integers or enums.
  template <class... Values>
  Task<MysqlReply> call(std::string_view name, const Values&... values) {
    return execute(name, {parameter(values)...});
  }

 private:
  using Parameter = std::variant<std::int64_t, std::string_view>;
  using Statement = std::unique_ptr<MYSQL_STMT, my_bool (*)(MYSQL_STMT*)>;

  template <class Value>
  static Parameter parameter(const Value& value) {
    if constexpr (std::is_convertible_v<Value, std::string_view>) {
      return std::string_view(value);
    } else {
      return static_cast<std::int64_t>(value);
    }
  }

  /// Takes one of the library's non-blocking calls from its start to its result.
  template <class Result, class Handle, class... Arguments>
  Task<Result> drive(int (*start)(Result*, Handle*, Arguments...), int (*resume)(Result*, Handle*, int), Handle* handle,
                     std::type_identity_t<Arguments>... arguments);

  /// Runs statements that give no rows, in one message. The error `ignored` only cuts them short.
  Task<> script(std::string_view sql, unsigned ignored = 0);
  Task<MYSQL_STMT*> prepared(std::string_view name);
  static void bind(MYSQL_STMT* statement, std::vector<Parameter>& parameters);
  Task<MysqlReply> execute(std::string_view name, std::vector<Parameter> parameters);
  Task<SchemaVersion> schema_version();

  Reactor& reactor_;
  /// They go after the handle, when closing them has nothing to send.
  std::map<std::string_view, Statement> statements_;
  MysqlHandle handle_;
  bool busy_ = false;
};

}  // namespace muster::store
