// Servers that the agent refuses, risks that an operator accepts, and `muster-agent check-database`.
#include "agent/store/mysql/fitness.h"

#include <fmt/ranges.h>

#include <filesystem>

#include "agent/store/postgres/fitness.h"
#include "tests/databases/fixture.h"

namespace muster::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;

class Fitness : public OnServer {
 protected:
  void set(const std::string& name, const std::string& value) {
    if (postgres()) return set_postgres(*database, name, value);
    database->sql(fmt::format("SET GLOBAL {} = {}", name, value));
  }

  /// Starts a server with unsafe settings, and gives their names.
  std::vector<std::string> start_unsafe() {
    start(either<std::vector<std::string>>(
        {"fsync=off", "full_page_writes=off"},
        {"log-bin", "server-id=1", "sync-binlog=0", "innodb-flush-log-at-trx-commit=2", "innodb-doublewrite=0"}));
    return either<std::vector<std::string>>({"fsync", "full_page_writes"},
                                            {"innodb_flush_log_at_trx_commit", "innodb_doublewrite", "sync_binlog"});
  }
};

TEST_P(Fitness, EachSettingThatBreaksDurabilityIsRefusedUntilItIsAccepted) {
  const std::vector<std::string> risks = start_unsafe();
  const std::string log = refusal(database->url());
  for (const std::string& risk : risks)
    EXPECT_THAT(log, AllOf(HasSubstr(risk + "="), HasSubstr("--accept-risk " + risk)));
  EXPECT_THAT(refusal(database->url(), {.flags = {"--accept-risk", risks[0]}}),
              AllOf(HasSubstr(risks[1]), Not(HasSubstr(risks[0]))));
  EXPECT_THAT(refusal(database->url(), {.flags = {"--accept-risk", "everything"}}), HasSubstr("one of: fsync"));
  EXPECT_ANY_THROW(database->sql("SELECT * FROM muster_schema"));

  // A risk that the server does not have is not shown.
  const int port = free_port();
  AgentOptions options{.flags = {"--metrics", fmt::format("127.0.0.1:{}", port), "--accept-risk",
                                 "writable_replica,semi-sync-fallback"}};
  for (const std::string& risk : risks) options.flags.insert(options.flags.end(), {"--accept-risk", risk});
  const AgentProcess agent(database->url(), options);
  PlainClient client(agent);
  EXPECT_THAT(client.call(wire::Status{})->accepted_risks, testing::ElementsAreArray(risks));
  const std::string metrics =
      run_checked({{"curl", "--silent", "--noproxy", "*", fmt::format("http://127.0.0.1:{}/metrics", port)}});
  for (const std::string& risk : risks)
    EXPECT_THAT(metrics, HasSubstr("muster_accepted_risk{risk=\"" + risk + "\"} 1"));
}

TEST_P(Fitness, ASettingThatChangesUnderAnAgentStopsItUntilItIsChangedBack) {
  start();
  const AgentProcess agent(database->url());
  PlainClient client(agent);
  const std::string setting = either("fsync", "innodb_flush_log_at_trx_commit");
  set(setting, either("off", "2"));
  EXPECT_FALSE(client.call(wire::Put{.key = "/a", .timeout_ms = 500}));
  EXPECT_TRUE(client.comes_to_say(setting + "="));
  set(setting, either("on", "1"));
  EXPECT_TRUE(client.put("/a", "durable"));
}

TEST_P(Fitness, ATableThatLosesItsDurabilityStopsEveryAgent) {
  start();
  const AgentProcess agent(database->url());
  database->sql(either("ALTER TABLE muster_counter SET UNLOGGED", "ALTER TABLE muster_counter ENGINE = MyISAM"));
  EXPECT_THAT(refusal(database->url()), AllOf(HasSubstr("muster_counter"), HasSubstr("ALTER TABLE")));
  EXPECT_TRUE(PlainClient(agent).comes_to_say("muster_counter"));
}

TEST_P(Fitness, TheCheckChangesNothingAndNamesWhatIsMissing) {
  start();
  database->sql("CREATE USER muster_agent; CREATE USER person");
  database->sql(either("REVOKE CREATE ON SCHEMA public FROM PUBLIC",
                       "GRANT SELECT ON " + database->name() + ".* TO muster_agent"));
  const Finished empty = check_database(database->url());
  EXPECT_EQ(empty.status, 0) << empty.out << empty.err;
  for (const std::string topic : {"version", "durability", "replication", "pooler", "TLS", "schema", "privileges"}) {
    EXPECT_THAT(empty.out, ContainsRegex("\nok +" + topic));
  }
  EXPECT_ANY_THROW(database->sql("SELECT * FROM muster_schema"));
  EXPECT_THAT(check_database(database->url(), {"--no-migrate"}).out, ContainsRegex("REFUSED +schema .*migrate"));
  EXPECT_THAT(check_database(url("muster_agent")).out, ContainsRegex("REFUSED +privileges +this user may not create"));

  run_script(run_checked({{built("muster-agent"), "print-schema", either("postgres", "mysql")}}));
  EXPECT_THAT(check_database(url("muster_agent")).out, HasSubstr("is fit"));
  database->sql("REVOKE DELETE ON muster_log FROM muster_agent; DROP PROCEDURE muster_scan");
  const Finished lacking = check_database(url("muster_agent"));
  EXPECT_EQ(lacking.status, 69);
  EXPECT_THAT(lacking.out, HasSubstr("lacks DELETE on muster_log, EXECUTE on muster_scan;"));
  EXPECT_EQ(database->value("SELECT count(*) FROM muster_counter"), "0");

  EXPECT_THAT(check_database(database->url()).out, Not(HasSubstr("person")));
  const bool has_role = postgres() && !database->sql("SELECT FROM pg_roles WHERE rolname = 'pg_read_all_data'").empty();
  database->sql(has_role ? "GRANT pg_read_all_data TO person"
                         : "GRANT SELECT ON " + either("muster_log", database->name() + ".*") + " TO person");
  EXPECT_THAT(check_database(database->url()).out, ContainsRegex("readers .*person"));
  if (!postgres()) return;
  database->sql("CREATE PUBLICATION everything FOR ALL TABLES");
  EXPECT_THAT(check_database(database->url()).out, ContainsRegex("publications +everything"));
}

TEST_P(Fitness, TheCheckGivesTheSameVerdictAsAnAgent) {
  const std::vector<std::string> risks = start_unsafe();
  const Finished refused = check_database(database->url());
  EXPECT_EQ(refused.status, 69);
  EXPECT_THAT(refused.out, AllOf(ContainsRegex("REFUSED +durability +with " + risks[1]), ContainsRegex("ok +schema")));
  const Finished accepted =
      check_database(database->url(), {"--accept-risk", fmt::format("{}", fmt::join(risks, ","))});
  EXPECT_EQ(accepted.status, 0);
  EXPECT_THAT(accepted.out, ContainsRegex("accepted +durability"));
  database->stop();
  const Finished down = check_database(url("muster:s3cret"));
  EXPECT_EQ(down.status, 69);
  EXPECT_THAT(down.out + down.err, AllOf(ContainsRegex("NOT NOW +connection"), Not(HasSubstr("s3cret"))));
}

MUSTER_ON_BOTH_SERVERS(Fitness);

TEST(SqliteFitness, TheCheckCreatesNoFile) {
  const TempDir directory;
  const std::string url = "sqlite:" + directory / "a%20#.db";
  const auto files = [&] { return std::distance(std::filesystem::directory_iterator(directory.path()), {}); };
  EXPECT_THAT(check_database(url).out, AllOf(HasSubstr("no tables yet"), HasSubstr("is fit")));
  EXPECT_EQ(files(), 0);
  {
    AgentProcess agent(url);
    EXPECT_THAT(check_database(url).out, HasSubstr("version 2"));
    agent.stop();
  }
  const auto before = files();
  EXPECT_THAT(check_database(url).out, HasSubstr("version 2"));
  EXPECT_EQ(files(), before);
  EXPECT_EQ(check_database("sqlite:" + directory.write("text", "not a database, but long enough to be judged")).status,
            69);
  EXPECT_EQ(check_database("sqlite:" + directory / "absent/a.db").status, 69);
}

TEST(MysqlFitness, ACallThatAProxySendsToAnotherSessionOrServerFails) {
  const Database database({.engine = Engine::kMariadb});
  BlockingStore store({.url = database.url()});
  const auto registry = fmt::underlying(store.join().registry);
  EXPECT_THAT([&] { database.sql(fmt::format("CALL muster_read({}, 1, 0, 1, 1, 0)", registry)); },
              testing::ThrowsMessage<std::runtime_error>(HasSubstr("multiplexing")));
  database.sql("SET GLOBAL server_id = 77");
  EXPECT_TRUE(std::holds_alternative<core::Failure>(store.ask(core::Read{})));
}

TEST(OldestVersions, AreChecked) {
  const auto verdict = [](const auto& assess, const char* name, const char* version) {
    store::ServerFacts facts;
    facts.add({{name, version}, {"max_allowed_packet", "16777216"}});
    return assess(facts).at(0).text;
  };
  EXPECT_THAT(verdict(store::assess_mysql, "version", "5.7.44-log"), HasSubstr("MySQL 5.7.44; Muster needs 8.0.29"));
  EXPECT_THAT(verdict(store::assess_mysql, "version", "8.0.28"), HasSubstr("needs"));
  EXPECT_EQ(verdict(store::assess_mysql, "version", "8.0.29"), "MySQL 8.0.29");
  EXPECT_THAT(verdict(store::assess_mysql, "version", "10.5.29-MariaDB-1"), HasSubstr("needs 10.6.0"));
  EXPECT_EQ(verdict(store::assess_mysql, "version", "10.6.0-MariaDB"), "MariaDB 10.6.0");
  EXPECT_THAT(verdict(store::assess_postgres, "server_version", "11.22 (Debian)"), HasSubstr("needs 12"));
  EXPECT_EQ(verdict(store::assess_postgres, "server_version", "19devel"), "PostgreSQL 19devel");
}

// tests/other-servers runs this alone, with MySQL 5.7.
TEST(TooOldServer, IsRefusedBeforeAnyTableIsMade) {
  const Database database({.engine = Engine::kMariadb});
  EXPECT_THAT(refusal(database.url()), HasSubstr("Muster needs 8.0.29"));
  EXPECT_EQ(database.sql("SHOW TABLES"), Rows{});
}

}  // namespace
}  // namespace muster::test
