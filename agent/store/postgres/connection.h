// One connection to PostgreSQL, on the loop.
#pragma once

#include <libpq-fe.h>

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "agent/store/common/arguments.h"
#include "agent/store/common/inspection.h"
#include "agent/store/postgres/binary.h"
#include "agent/store/postgres/url.h"

namespace muster::store {

using PostgresResult = std::unique_ptr<PGresult, void (*)(PGresult*)>;

/// The disk had no room for a batch or a part of its spool. Nothing was committed, and the connection can still be
/// used.
struct NoSpaceError : StoreError {
  explicit NoSpaceError(const StoreError& error) : StoreError(error) {}
};

/// Its functions throw StoreError. After any other than NoSpaceError, the connection cannot be used.
class PostgresConnection {
 public:
  PostgresConnection(Reactor& reactor, PostgresHandle handle);
  PostgresConnection(const PostgresConnection&) = delete;
  ~PostgresConnection() { reactor_.unwatch(); }

  /// Judges the server and finds the schema, which the other functions need. It changes nothing.
  Task<> inspect(Findings& findings);
  /// Adds the findings that only `check-database` wants.
  Task<> check(Migrate when, Findings& findings);
  /// Sets up the session, unless it is a pooler's. `backend` names that of the agent's last connection, which is ended
  /// if it still waits for the agent. Afterwards it names this one's.
  Task<> configure(std::string& backend);
  /// Creates or upgrades the schema if need be.
  Task<> prepare_schema(Migrate when);
  /// Throws unless this text, from muster_durability(), is as it was at the inspection.
  void require_durability(std::string_view reported) const;

  /// Whether the session is this connection's alone.
  bool direct() const { return direct_; }

  /// Runs statements in one message, and gives the rows of the last.
  Task<TextRows> script(const std::string& text);
  /// Calls the procedure muster_NAME in one round trip, and gives its reply, which lasts until the next call. `name` is
  /// a literal, and always comes with the same names of arguments.
  Task<PostgresFields> call(std::string_view name, const Arguments& arguments);

  void read_input();
  /// Whether a notification has come since this was last asked: from another session, or from this one.
  bool take_notification() { return std::exchange(notified_, false); }
  bool take_echo() { return std::exchange(echoed_, false); }

 private:
  std::string sql(std::string_view name) const;
  Task<> find_schema();
  Task<TextRows> run_statement(std::string_view name, std::string object);
  Task<> require_no_publication();
  Task<> collect(int sent);
  void take_notifications();
  StoreError broken() const;

  Reactor& reactor_;
  PostgresHandle handle_;
  std::string schema_;
  SchemaVersion version_;
  std::string durability_;
  bool direct_ = false;
  std::map<std::string_view, std::string> call_texts_;
  PostgresResult result_{nullptr, PQclear};
  bool notified_ = false;
  bool echoed_ = false;
  bool unreplicated_ = false;
};

}  // namespace muster::store
