// Upgrading what muster-agent 0.1.0 stored, and who can read the tables afterwards.
//
// The dumps in schema1/ were taken after the client "setup", on the host web-1, put /config/mode twice, put and deleted
// /gone, and put /é/☃. Then "holder" took /locks/a, "web" registered /services/web, and "setup" put /late.
// previous_release_test.cpp has jobs and running clients too.
#include "agent/store/common/schema.h"
#include "tests/databases/fixture.h"

namespace muster::test {
namespace {

/// The log's times are moved up to the present, or else the agent would prune its history.
std::string dump_of(std::string_view dialect) {
  const auto now_ms = std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
  return read_file(fmt::format("{}/{}.sql", MUSTER_SCHEMA1_DUMPS, dialect)) +
         fmt::format("UPDATE {}muster_log SET time_ms = {};", dialect == "postgres" ? "public." : "", now_ms);
}

void expect_all_that_was_stored(const Database& database, const std::string& url, AgentOptions options = {}) {
  const AgentProcess agent(url, std::move(options));
  PlainClient client(agent);
  EXPECT_EQ(client.get("/config/mode"), "live");
  EXPECT_EQ(client.get("/gone"), "(absent)");
  EXPECT_EQ(client.get("/é/☃"), "it's");
  EXPECT_EQ(client.get("/services/web"), "up");
  EXPECT_EQ(client.get("/late"), "not in the checkpoint");
  EXPECT_TRUE(client.put("/config/mode", "upgraded"));
  EXPECT_EQ(database.sql("SELECT data_text, client_name FROM muster_data_change_event WHERE data_key = '/config/mode' "
                         "ORDER BY revision"),
            (Rows{{"test", "setup"}, {"live", "setup"}, {"upgraded", "test"}}));
  EXPECT_EQ(database.sql("SELECT lock_key, client_name, host FROM muster_lock WHERE held"),
            (Rows{{"/locks/a", "holder", "web-1"}}));
  EXPECT_EQ(database.sql("SELECT created_revision, version FROM muster_data WHERE data_key = '/config/mode'"),
            (Rows{{"2", "2"}}));
}

TEST(SqliteUpgrade, KeepsAllThatSchema1Stored) {
  const Database database({.engine = Engine::kSqlite});
  database.sql(dump_of("sqlite"));
  expect_all_that_was_stored(database, database.url());
}

TEST(SqliteUpgrade, OneThatStopsAtItsLastStepCanBeRunAgain) {
  const Database database({.engine = Engine::kSqlite});
  database.sql(dump_of("sqlite"));
  database.sql("CREATE TRIGGER stop BEFORE INSERT ON muster_schema BEGIN SELECT raise(FAIL, 'planted'); END");
  EXPECT_THAT(run({{built("muster-agent"), "migrate", "--db", database.url()}}).err, HasSubstr("planted"));
  database.sql("DROP TRIGGER stop");
  expect_all_that_was_stored(database, database.url());
}

class Upgrade : public OnServer {
 protected:
  Upgrade() {
    start();
    database->sql("CREATE USER muster_agent; CREATE USER person");
  }

  void restore_schema_1() { run_script(dump_of(either("postgres", "mysql"))); }
  void migrate() { run_checked({{built("muster-agent"), "migrate", "--db", database->url()}}); }
  bool can(std::string_view user, const std::string& query) { return try_script(query, user).status == 0; }
};

TEST_P(Upgrade, KeepsAllThatSchema1Stored) {
  restore_schema_1();
  EXPECT_THAT(refusal(database->url(), {.flags = {"--no-migrate"}}), HasSubstr("muster-agent migrate"));
  expect_all_that_was_stored(*database, database->url());
}

TEST_P(Upgrade, AgentsAndPeopleKeepTheirGrants) {
  restore_schema_1();
  database->sql("GRANT INSERT ON muster_log TO muster_agent; GRANT SELECT ON muster_data TO person");
  for (int twice = 0; twice < 2; ++twice) migrate();
  expect_all_that_was_stored(*database, url("muster_agent"), {.flags = {"--no-migrate"}});
  EXPECT_TRUE(can("person", "SELECT * FROM muster_data"));
  EXPECT_FALSE(can("person", "SELECT * FROM muster_event"));
}

TEST_P(Upgrade, MigratePutsBackViewsAndRoutines) {
  restore_schema_1();
  migrate();
  database->sql("DROP VIEW muster_lock; DROP PROCEDURE muster_append");
  migrate();
  expect_all_that_was_stored(*database, database->url());
}

TEST_P(Upgrade, OneThatStopsAtItsLastStepCanBeRunAgain) {
  restore_schema_1();
  database->sql(
      "GRANT INSERT ON muster_log TO muster_agent; ALTER TABLE muster_schema ADD CONSTRAINT planted CHECK (version = "
      "1)");
  EXPECT_THAT(run({{built("muster-agent"), "migrate", "--db", database->url()}}).err, HasSubstr("planted"));
  database->sql("ALTER TABLE muster_schema DROP CONSTRAINT planted");
  EXPECT_TRUE(serves(database->url(), {.flags = {"--namespace", "other"}}));
  expect_all_that_was_stored(*database, url("muster_agent"), {.flags = {"--no-migrate"}});
}

TEST_P(Upgrade, WaitsForAnOldAgentAndNamesIt) {
  restore_schema_1();
  const auto now_ms = std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
  database->sql(fmt::format("UPDATE muster_agent SET beat_ms = {}", now_ms + 4000));
  const AgentProcess agent(database->url(), {.wait = false});
  EXPECT_TRUE(eventually([&] { return testing::Value(agent.log(), HasSubstr("\"0.1.0\" on \"web-1\"")); }))
      << agent.log();
  database->sql(fmt::format("UPDATE muster_agent SET applied = {}", INT64_MAX));
  EXPECT_EQ(PlainClient(agent).get("/config/mode"), "live");
}

MUSTER_ON_BOTH_SERVERS(Upgrade);

using InterruptedUpgrade = Upgrade;

// MySQL commits each statement of a migration by itself. Each run here gets one statement further than the last.
TEST_P(InterruptedUpgrade, CanBeRunAgainAfterAnyStatement) {
  restore_schema_1();
  const std::string script = store::migration_after(store::Dialect::kMysql, 1);
  const std::size_t routines = script.find("DELIMITER //", script.find("CREATE OR REPLACE"));
  for (std::size_t end = script.find("DELIMITER ;\n"); end < routines; end = script.find(";\n", end + 1)) {
    run_script(script.substr(0, script.find('\n', end)));
  }
  run_script(script.substr(0, script.find("END//", routines) + 5));
  expect_all_that_was_stored(*database, database->url());
}

INSTANTIATE_TEST_SUITE_P(Mysql, InterruptedUpgrade, testing::Values(Engine::kMariadb));

class DefaultPrivileges : public Upgrade {
 protected:
  DefaultPrivileges() {
    database->sql(
        "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO person, muster_agent;"
        "ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO PUBLIC;"
        "ALTER DEFAULT PRIVILEGES GRANT EXECUTE ON FUNCTIONS TO person");
  }

  Rows rights_of_person() {
    return database->sql(
        "SELECT relname::text FROM pg_class WHERE relname LIKE 'muster%' AND relkind IN ('r', 'v') "
        "AND has_table_privilege('person', oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER') UNION ALL "
        "SELECT proname FROM pg_proc WHERE proname LIKE 'muster%' AND has_function_privilege('person', oid, 'EXECUTE') "
        "AND proname NOT IN ('muster_number', 'muster_text', 'muster_json')");
  }
};

TEST_P(DefaultPrivileges, GiveNothingOnNewTablesAndExplicitGrantsStay) {
  EXPECT_TRUE(serves(database->url()));
  EXPECT_EQ(rights_of_person(), Rows{});
  database->sql("GRANT SELECT ON muster_data TO person; DROP VIEW muster_lock");
  migrate();
  EXPECT_EQ(rights_of_person(), Rows{{"muster_data"}});
  EXPECT_TRUE(can("person", "SELECT * FROM muster_data"));
}

TEST_P(DefaultPrivileges, GiveNothingThroughThePrintedSchema) {
  run_script(run_checked({{built("muster-agent"), "print-schema", "postgres"}}));
  EXPECT_EQ(rights_of_person(), Rows{});
  EXPECT_TRUE(serves(url("muster_agent"), {.flags = {"--no-migrate"}}));
}

TEST_P(DefaultPrivileges, AreTakenBackFromSchema1AndFromNothingElse) {
  restore_schema_1();
  database->sql("GRANT INSERT ON muster_log TO muster_agent; CREATE TABLE muster_notes_of_the_owner ()");
  ASSERT_TRUE(can("person", "SELECT * FROM muster_record"));
  migrate();
  EXPECT_EQ(rights_of_person(), Rows{{"muster_notes_of_the_owner"}});
  expect_all_that_was_stored(*database, url("muster_agent"));
}

INSTANTIATE_TEST_SUITE_P(Postgres, DefaultPrivileges, testing::Values(Engine::kPostgres));

}  // namespace
}  // namespace muster::test
