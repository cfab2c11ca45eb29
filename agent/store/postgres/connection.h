// One connection to PostgreSQL, on the loop.
#pragma once

#include <libpq-fe.h>

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "agent/store/common/reactor.h"
#include "agent/store/common/schema.h"
#include "agent/store/postgres/binary.h"
#include "agent/store/postgres/url.h"

namespace muster::store {

class PostgresResult {
 public:
  /// A row in binary form.
  struct Row {
    std::string_view bytes(int column) const {
      return {PQgetvalue(result, index, column), static_cast<std::size_t>(PQgetlength(result, index, column))};
    }
    std::int64_t integer(int column) const { return postgres_integer(bytes(column)); }

    const PGresult* result;
    int index;
  };

  explicit PostgresResult(PGresult* result = nullptr) : result_(result, PQclear) {}

  const PGresult* get() const { return result_.get(); }
  int rows() const { return PQntuples(get()); }
  Row row(int index) const { return {get(), index}; }
  /// The record that a call gives as its only value. It views this result.
  PostgresFields reply() const { return PostgresFields::of_record(row(0).bytes(0)); }

 private:
  std::unique_ptr<PGresult, void (*)(PGresult*)> result_;
};

/// Its functions throw StoreError, after which it is of no more use.
class PostgresConnection {
 public:
  PostgresConnection(Reactor& reactor, PostgresHandle handle);
  PostgresConnection(const PostgresConnection&) = delete;
  ~PostgresConnection() { reactor_.unwatch(); }

  /// Finds out whether there is a pooler, sets up the session, and finds or makes the schema.
  Task<> set_up(Migrate when);

  /// Whether the session is this connection's alone.
  bool direct() const { return direct_; }

  /// Runs statements in one message, and gives the last one's result as text.
  Task<PostgresResult> script(const std::string& text);
  /// Runs a statement from sql/postgres/statements.sql in one round trip. `name` is a literal.
  Task<PostgresResult> call(std::string_view name, const PostgresParameters& parameters);

  void read_input();
  /// Whether a notification has come since this was last asked: from another session, or from this one.
  bool take_notification() { return std::exchange(notified_, false); }
  bool take_echo() { return std::exchange(echoed_, false); }

 private:
  std::string sql(std::string_view name) const;
  Task<SchemaVersion> find_schema();
  Task<> migrate(Migrate when);
  Task<PostgresResult> collect(int sent);
  void take_notifications();
  StoreError broken() const;

  Reactor& reactor_;
  PostgresHandle handle_;
  std::string schema_;
  bool direct_ = false;
  std::map<std::string_view, std::string> prepared_;  ///< To each one's name on the server.
  bool notified_ = false;
  bool echoed_ = false;
  bool unreplicated_ = false;
};

}  // namespace muster::store
