// Throwaway databases.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/process.h"
#include "tests/support/sql_client.h"
#include "tests/support/temp_dir.h"

namespace muster::test {

/// kMariadb stands for MySQL too.
enum class Engine { kSqlite, kPostgres, kMariadb };

/// What $MUSTER_TEST_DB names: `sqlite` (the default), `postgres`, or `mariadb` or `mysql`.
Engine engine_from_environment();

/// Where a server's program is: in $MUSTER_TEST_POSTGRES_BIN or $MUSTER_TEST_MYSQL_BIN if set, or else installed.
std::string server_program(Engine engine, const std::string& name);

/// Whether Engine::kMariadb stands for MariaDB here, and not for MySQL.
bool has_mariadb();

class Database;

struct DatabaseOptions {
  Engine engine = engine_from_environment();
  std::vector<std::string> settings;  ///< Each `name=value`, for the server.
  /// Whether commits wait for the disk, as a benchmark needs. Without it they still survive `kill`.
  bool durable = false;
  std::map<std::string, std::string> env;  ///< For the server.
  const Database* standby_of = nullptr;    ///< Makes a PostgreSQL streaming replica, named `standby`.
};

/// A server of its own on loopback, or a SQLite file, with an empty database. The user `muster` may do anything, and
/// has no password.
class Database {
 public:
  explicit Database(DatabaseOptions options = {});
  ~Database();

  /// One for the whole test program, to spare each test the start of a server. Call `fresh` on it.
  static Database& shared();

  /// Moves on to a new, empty database on the same server, and gives its URL.
  std::string fresh();

  Engine engine() const { return options_.engine; }
  const std::string& name() const { return name_; }
  int port() const { return port_; }
  std::string data_directory() const { return directory_ / "data"; }
  std::string url() const { return url_through(port_); }
  std::string url_through(int port) const;  ///< For a proxy or a pooler.

  /// Runs statements as the administrator.
  Rows sql(const std::string& statements) const { return sql_in(name_, statements); }
  /// The table that has the columns reserved_from_ms and reserved_until_ms.
  std::string reservations() const { return engine() == Engine::kPostgres ? "muster_reservation" : "muster_counter"; }
  /// The first column of the first row.
  std::string value(const std::string& query) const { return sql(query).at(0).at(0); }

  // These need a server, and throw on SQLite. It keeps its port and its data.
  void start();  ///< Returns when it answers.
  void stop();
  void kill() { process().kill(); }
  void freeze() { process().freeze(); }
  void thaw() { process().thaw(); }
  Process& process();

 private:
  void initialise() const;
  Command as_owner(std::vector<std::string> args) const;
  Command server_command() const;
  Rows sql_in(const std::string& database, const std::string& statements) const;

  DatabaseOptions options_;
  TempDir directory_;
  int port_ = 0;
  int databases_ = 0;
  std::string name_;
  std::optional<Process> server_;
};

}  // namespace muster::test
