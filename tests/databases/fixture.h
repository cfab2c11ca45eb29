// For tests that set up a server in some special way. The name of each says which kind it needs: Postgres or Mysql.
#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <fstream>
#include <future>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "libclient/wire/admin_messages.h"
#include "libclient/wire/key_messages.h"
#include "libclient/wire/session_messages.h"
#include "tests/store/blocking_store.h"
#include "tests/support/agent_process.h"
#include "tests/support/database.h"
#include "tests/support/raw_client.h"

namespace muster::test {

using core::Outcome;
using testing::HasSubstr;
using testing::Not;

/// A session that sends no pings, and does not need to.
class PlainClient : public RawClient {
 public:
  explicit PlainClient(const AgentProcess& agent) : RawClient(agent.socket()) {
    send(wire::Hello{.name = "test", .session_timeout_ms = base::kMaxSessionTimeout.count()});
  }

  /// Whether it was acknowledged.
  bool put(std::string key, std::string value) {
    return static_cast<bool>(call(wire::Put{.key = std::move(key), .value = std::move(value), .timeout_ms = kWaitMs}));
  }

  /// The value, or else in brackets why there is none.
  std::string get(std::string key, std::int64_t wait_ms = kWaitMs) {
    const auto reply = call(wire::Get{.key = std::move(key), .timeout_ms = wait_ms});
    if (!reply) return "(" + reply.error().message + ")";
    return std::string(reply->entry ? reply->entry->value : "(absent)");
  }

  /// Why the agent is not ready, or nothing.
  std::string problem() { return std::string(call(wire::Status{})->problem); }

  /// Whether the agent comes to give this reason for not being ready.
  testing::AssertionResult comes_to_say(const std::string& reason) {
    if (eventually([&] { return problem().find(reason) != std::string::npos; })) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the agent says '" << problem() << "'";
  }

 private:
  static constexpr std::int64_t kWaitMs = 25'000;
};

/// Whether a new agent can write and read.
inline testing::AssertionResult serves(const std::string& url, AgentOptions options = {}) {
  const AgentProcess agent(url, std::move(options));
  PlainClient client(agent);
  if (client.put("/probe", "value") && client.get("/probe") == "value") return testing::AssertionSuccess();
  return testing::AssertionFailure() << agent.log();
}

inline Finished check_database(const std::string& url, std::vector<std::string> flags = {}) {
  flags.insert(flags.begin(), {built("muster-agent"), "check-database", "--db", url});
  return run({flags});
}

/// What an agent says as it exits over its settings.
inline std::string refusal(const std::string& url, AgentOptions options = {}) {
  options.wait = false;
  AgentProcess agent(url, options);
  EXPECT_NE(agent.process().wait().value_or(0), 0) << agent.log();
  return agent.log();
}

/// Agents add one to the same key at once, each retrying when its condition fails. Gives any other errors.
inline std::vector<std::string> contend(const std::vector<std::string>& urls) {
  constexpr int kEach = 40;
  std::list<AgentProcess> agents;
  for (std::size_t count = 0; count < 3; ++count) agents.emplace_back(urls.at(count % urls.size()));
  EXPECT_TRUE(PlainClient(agents.front()).put("/n", "0"));
  const auto count_up = [](const AgentProcess& agent) -> std::string {
    PlainClient client(agent);
    for (int done = 0; done < kEach;) {
      std::string seen = client.get("/n");
      if (seen.starts_with('(')) return seen;
      const auto reply = client.call(wire::Put{.key = "/n",
                                               .value = std::to_string(std::stoi(seen) + 1),
                                               .conditions = {{base::Test::kValue, "/n", seen}},
                                               .timeout_ms = 25'000});
      if (!reply && reply.error().code != base::Code::kCondition) return reply.error().message;
      done += reply ? 1 : 0;
    }
    return "";
  };
  std::list<std::future<std::string>> results;
  for (const AgentProcess& agent : agents)
    results.push_back(std::async(std::launch::async, count_up, std::cref(agent)));
  std::vector<std::string> errors;
  for (auto& result : results) errors.push_back(result.get());
  std::erase(errors, "");
  EXPECT_EQ(PlainClient(agents.back()).get("/n"), std::to_string(3 * kEach));
  return errors;
}

inline std::string url_of_both(const Database& first, int second_port) {
  std::string url = first.url();
  return url.insert(url.rfind('/'), fmt::format(",127.0.0.1:{}", second_port));
}

inline void set_postgres(const Database& database, const std::string& name, const std::string& value) {
  database.sql(fmt::format("ALTER SYSTEM SET {} = '{}'", name, value));
  database.sql("SELECT pg_reload_conf()");
  ASSERT_TRUE(eventually([&] { return database.value("SHOW " + name) == value; }));
}

/// A primary with a synchronous standby.
class PostgresPromotion : public testing::Test {
 protected:
  PostgresPromotion() {
    set_postgres(primary, "synchronous_standby_names", "standby");
    EXPECT_TRUE(
        eventually([&] { return primary.sql("SELECT sync_state FROM pg_stat_replication") == Rows{{"sync"}}; }));
  }

  // The agent must not be content with the server's default.
  Database primary{{.engine = Engine::kPostgres, .settings = {"synchronous_commit=off"}}};
  Database standby{{.engine = Engine::kPostgres, .standby_of = &primary}};
};

/// A test that runs once on each kind of server.
class OnServer : public testing::TestWithParam<Engine> {
 protected:
  bool postgres() const { return GetParam() == Engine::kPostgres; }

  /// The first for PostgreSQL, the second for MySQL.
  template <class T = std::string>
  T either(const std::type_identity_t<T>& for_postgres, const std::type_identity_t<T>& for_mysql) const {
    return postgres() ? for_postgres : for_mysql;
  }

  void start(std::vector<std::string> settings = {}) {
    database.emplace(DatabaseOptions{.engine = GetParam(), .settings = std::move(settings)});
  }

  /// `user` may have a password after it.
  std::string url(std::string_view user, std::string_view host = "127.0.0.1") const {
    return fmt::format("{}://{}@{}:{}/{}", either("postgres", "mysql"), user, host, database->port(), database->name());
  }

  /// Makes the user `muster_agent`, with no rights. `clause` says how it logs in on MySQL, and `method` on PostgreSQL.
  void create_user(const std::string& method, const std::string& clause) {
    database->sql("CREATE USER muster_agent " + either("", clause));
    if (!postgres()) return;
    std::ofstream(database->data_directory() + "/pg_hba.conf")
        << "local all all trust\nhost all muster 127.0.0.1/32 trust\n"
        << (method == "cert" ? "hostssl" : "host") << " all muster_agent 127.0.0.1/32 " << method << "\n";
    database->stop();
    database->start();
  }

  /// Runs a script with the database's own command-line client.
  Finished try_script(const std::string& script, std::string_view user = "muster") const {
    if (postgres()) {
      return run(
          {.args = {server_program(GetParam(), "psql"), "-X", "-v", "ON_ERROR_STOP=1", url(user)}, .input = script});
    }
    return run({.args = {"mariadb", "--no-defaults", "-h127.0.0.1", fmt::format("-P{}", database->port()),
                         fmt::format("-u{}", user), database->name()},
                .input = script});
  }

  void run_script(const std::string& script) const {
    const Finished finished = try_script(script);
    ASSERT_EQ(finished.status, 0) << finished.err;
  }

  void grant_everything() {
    database->sql(either("ALTER USER muster_agent SUPERUSER", "GRANT ALL ON *.* TO muster_agent"));
  }

  /// Has the server close the connections that meet a condition on pg_stat_activity or processlist.
  void end_connections(const std::string& condition) {
    const Rows ids =
        database->sql(either("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND ",
                             "SELECT id FROM information_schema.processlist WHERE id <> connection_id() AND ") +
                      condition);
    for (const auto& id : ids) database->sql(either("SELECT pg_terminate_backend(", "KILL (") + id[0] + ")");
  }

  std::optional<Database> database;
};

#define MUSTER_ON_BOTH_SERVERS(Suite)                                                       \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::Values(Engine::kPostgres, Engine::kMariadb), \
                           [](const auto& test) { return test.param == Engine::kPostgres ? "Postgres" : "Mysql"; })

}  // namespace muster::test
