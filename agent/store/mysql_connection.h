// One connection to MySQL or MariaDB, on the loop.
#pragma once

#include <mysql.h>

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "agent/store/mysql_url.h"
#include "agent/store/reactor.h"
#include "agent/store/schema.h"

namespace muster::store {

/// A result set, at its first row.
class MysqlRows {
 public:
  explicit MysqlRows(MYSQL_RES* result) : result_(result, mysql_free_result) { next(); }

  explicit operator bool() const { return row_ != nullptr; }
  void next();
  // NULL is empty, or 0.
  std::string_view bytes(unsigned column) const;
  std::int64_t integer(unsigned column) const;

 private:
  std::unique_ptr<MYSQL_RES, void (*)(MYSQL_RES*)> result_;
  MYSQL_ROW row_ = nullptr;
  const unsigned long* sizes_ = nullptr;
};

struct MysqlReply {
  /// Throws Trouble if there is no such result set.
  MysqlRows& operator[](std::size_t index);

  std::vector<MysqlRows> sets;
  unsigned error = 0;  ///< The one that cut it short, of those that the caller expected.
};

/// Its functions throw Trouble, after which it is of no more use.
class MysqlConnection {
 public:
  MysqlConnection(Reactor& reactor, MysqlHandle handle);
  MysqlConnection(const MysqlConnection&) = delete;
  ~MysqlConnection();

  /// Sets up the session, and refuses a server that is read-only.
  Task<> configure();
  /// Finds or makes the schema. After it, literals are plain bytes.
  Task<> prepare_schema(bool may_migrate);

  /// How long a query may be.
  std::size_t max_query_bytes() const { return max_query_bytes_; }

  /// Runs statements in one message. `sql` outlives the task. Errors within the given range are not thrown.
  Task<MysqlReply> query(std::string_view sql, unsigned first_expected = 0, unsigned last_expected = 0);

 private:
  /// Waits for what one of the library's non-blocking calls asked for, and gives what to tell it.
  Task<int> wait(int asked);
  Task<SchemaVersion> schema_version();

  Reactor& reactor_;
  MysqlHandle handle_;
  std::size_t max_query_bytes_ = 0;
  bool busy_ = false;
};

}  // namespace muster::store
