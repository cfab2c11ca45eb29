// An application's database on the server that $MUSTER_TEST_DB names, with the fence alone and no agent.
#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <future>

#include "tests/fence/connection.h"

namespace muster::test {

using testing::AnyOf;
using testing::HasSubstr;

inline constexpr const char* kStale = "MF001";
inline constexpr const char* kTryAgain = "40001";

/// The ordinary role `owner` has made the fence. The ordinary roles `east` and `west` may call it and write `ledger`.
class Fence : public testing::Test {
 protected:
  Fence() {
    database.fresh();
    for (const char* role : {"owner", "east", "west", "stranger"}) {
      const std::string account = role + std::string(postgres() ? "" : "@'%'");
      // On PostgreSQL, a role that has rights in an earlier test's database cannot be dropped.
      if (!postgres() || database.sql(fmt::format("SELECT FROM pg_roles WHERE rolname = '{}'", role)).empty()) {
        database.sql(fmt::format("DROP USER IF EXISTS {0}; CREATE USER {0}", account));
      }
    }
    database.sql(postgres() ? "GRANT CREATE ON SCHEMA public TO owner; REVOKE pg_signal_backend FROM owner"
                            : fmt::format("GRANT ALL ON {}.* TO owner", database.name()));
    install();
    database.sql("CREATE TABLE ledger (name varchar(20), token bigint); GRANT ALL ON ledger TO east, west, stranger");
    database.sql(postgres() ? "GRANT EXECUTE ON FUNCTION muster_fence, muster_fence_try TO east, west"
                            : "GRANT EXECUTE ON PROCEDURE muster_fence TO east, west;"
                              "GRANT EXECUTE ON PROCEDURE muster_fence_try TO east, west");
  }

  bool postgres() const { return database.engine() == Engine::kPostgres; }

  void install() const {
    const std::string script =
        run_checked({{built("muster-agent"), "print-schema", postgres() ? "postgres" : "mysql", "--fence"}});
    const std::string port = std::to_string(database.port());
    const std::vector<std::string> psql{"psql",      "-X",      "-vON_ERROR_STOP=1", "-h127.0.0.1",
                                        "-p" + port, "-Uowner", database.name()};
    const std::vector<std::string> mariadb{"mariadb",   "--no-defaults", "-h127.0.0.1",
                                           "-P" + port, "-uowner",       database.name()};
    run_checked({.args = postgres() ? psql : mariadb, .input = script});
  }

  void let_the_owner_end_connections() const {
    const bool mariadb = database.value("SELECT version()").find("MariaDB") != std::string::npos;
    database.sql(postgres() ? "GRANT pg_signal_backend TO owner"
                            : fmt::format("GRANT CONNECTION{}ADMIN ON *.* TO owner", mariadb ? ' ' : '_'));
  }

  SqlConnection connect(const std::string& role = "east") const { return {database, role, database.port()}; }

  std::string call(const std::string& arguments) const {
    return fmt::format("{} muster_fence({})", postgres() ? "SELECT" : "CALL", arguments);
  }

  /// Begins a transaction and calls the fence.
  std::string enter(SqlConnection& connection, std::int64_t token, const std::string& key = "/a") const {
    connection.run("BEGIN");
    return connection.run(call(fmt::format("'{}', {}", key, token)));
  }

  std::future<std::string> enter_later(SqlConnection& connection, std::int64_t token,
                                       const std::string& key = "/a") const {
    return std::async(std::launch::async, [=, this, &connection] { return enter(connection, token, key); });
  }

  /// A whole transaction on a connection of its own. It gives what the fence said.
  std::string pass(std::int64_t token, const std::string& key = "/a") const {
    SqlConnection connection = connect();
    std::string state = enter(connection, token, key);
    EXPECT_EQ(connection.run("COMMIT"), "ok");
    return state;
  }

  void isolate(SqlConnection& connection, const std::string& level) const {
    const char* scope = postgres() ? "SESSION CHARACTERISTICS AS" : "SESSION";
    ASSERT_EQ(connection.run(fmt::format("SET {} TRANSACTION ISOLATION LEVEL {}", scope, level)), "ok");
  }

  /// Whether so many transactions come to wait for a lock.
  [[nodiscard]] bool waiters_reach(int count) const {
    const char* query = postgres() ? "SELECT 'waiting', count(*) FROM pg_locks WHERE NOT granted"
                                   : "SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_current_waits'";
    return eventually([&] { return std::stoi(database.sql(query).at(0).at(1)) == count; });
  }

  Database& database = Database::shared();
};

using PostgresFence = Fence;
using MysqlFence = Fence;

}  // namespace muster::test
