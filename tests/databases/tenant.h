// For tests of what Muster costs a database that it shares.
#pragma once

#include <future>
#include <set>

#include "tests/databases/fixture.h"

namespace muster::test {

/// A session that has run some statements, and keeps what they took until it is destroyed. One can exist at a time.
class OpenSession {
 public:
  OpenSession(const Database& database, const std::string& statements)
      : database_(database), session_(std::async(std::launch::async, [this, statements] {
          database_.sql(statements + (postgres() ? "; SELECT pg_sleep(600)" : "; SELECT sleep(600)"));
        })) {
    EXPECT_TRUE(eventually([&] { return !sleepers().empty(); }));
  }
  OpenSession(const OpenSession&) = delete;
  ~OpenSession() {
    for (const auto& id : sleepers())
      database_.sql((postgres() ? "SELECT pg_terminate_backend(" : "KILL (") + id[0] + ")");
  }

  static OpenSession snapshot(const Database& database) {
    return {database,
            database.engine() == Engine::kPostgres
                ? "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1"
                : "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT"};
  }

 private:
  bool postgres() const { return database_.engine() == Engine::kPostgres; }
  Rows sleepers() const {
    return database_.sql(postgres() ? "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
                                    : "SELECT id FROM information_schema.processlist WHERE state = 'User sleep'");
  }

  const Database& database_;
  std::future<void> session_;
};

/// The ids of the connections that have come over TCP, as only an agent's do.
inline Rows agent_connections(const Database& database) {
  return database.sql(database.engine() == Engine::kPostgres
                          ? "SELECT pid FROM pg_stat_activity WHERE client_port > 0 AND backend_type = 'client backend'"
                          : "SELECT id FROM information_schema.processlist WHERE host LIKE '127.0.0.1:%'");
}

/// The most connections that an agent has at once, while it tries to write and gives up a few connections.
inline std::size_t most_connections(const Database& database, PlainClient& client) {
  client.send(wire::Put{.key = "/blocked", .value = "1", .timeout_ms = 60'000});
  std::size_t most = 0;
  std::set<Rows::value_type> seen;
  // An agent may rightly keep one connection throughout, so the time can run out.
  std::ignore = eventually(
      [&] {
        const Rows connections = agent_connections(database);
        most = std::max(most, connections.size());
        seen.insert(connections.begin(), connections.end());
        return seen.size() >= 4;
      },
      std::chrono::seconds(12));
  return most;
}

}  // namespace muster::test
