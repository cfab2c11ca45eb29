// What only MySQL and MariaDB need in order to be a good tenant. tenant_test.cpp has what every server needs.
#include <csignal>

#include "tests/databases/tenant.h"
#include "tests/support/tcp_proxy.h"

namespace muster::test {
namespace {

class MysqlCosts : public OnServer {
 protected:
  MysqlCosts() { start({"skip-log-bin"}); }

  /// How much one of the server's counters rises.
  std::int64_t rise_of(const std::string& counter, const std::function<void()>& action) const {
    const auto read = [&] {
      return std::stoll(database->sql("SHOW GLOBAL STATUS LIKE '" + counter + "'").at(0).at(1));
    };
    const std::int64_t before = read();
    action();
    return read() - before;
  }

  static std::int64_t log_bytes(BlockingStore& store) {
    return store.call(core::Heartbeat{.after = INT64_MAX - 1, .heartbeat_count = 1}).log_bytes;
  }

  void migrate() { run_checked({{built("muster-agent"), "migrate", "--db", database->url()}}); }
};

TEST_P(MysqlCosts, NeitherACommitNorItsReaderUpdatesARow) {
  const AgentProcess writer(database->url());
  const AgentProcess reader(database->url());
  PlainClient writing(writer);
  PlainClient reading(reader);
  constexpr int kCommits = 500;
  const std::int64_t updates = rise_of(has_mariadb() ? "Handler_update" : "Innodb_rows_updated", [&] {
    for (int index = 0; index < kCommits; ++index) {
      ASSERT_TRUE(writing.put("/a", std::to_string(index)));
      ASSERT_EQ(reading.get("/a"), std::to_string(index));
    }
  });
  // Heartbeats and the checkpoint make a few each second.
  EXPECT_LT(updates, kCommits / 2);
}

TEST_P(MysqlCosts, APollIsOneStatementAndReadsEachChunkOnce) {
  BlockingStore writer({.url = database->url()}, 1);
  BlockingStore poller({.url = database->url()}, 2);
  writer.join();
  poller.join();
  poller.interests = std::make_shared<const std::vector<core::Dependency>>(1, core::Dependency{.key = "/cfg"});
  for (int index = 0; index < 50; ++index) writer.commit({update("/other")});
  const auto poll = [&] { EXPECT_TRUE(poller.call(core::Read{.only_if_woken = true}).skipped); };
  poll();
  EXPECT_EQ(rise_of("Com_select", poll), 1);
  EXPECT_EQ(rise_of("Handler_read_next", poll), 0);

  const std::string longest = "/" + std::string(1000, 'k');
  poller.interests = std::make_shared<const std::vector<core::Dependency>>(1, core::Dependency{.key = longest + "2"});
  writer.commit({add(longest + "1"), add(longest + "2"), add(longest + "3")});
  EXPECT_FALSE(poller.call(core::Read{.only_if_woken = true}).skipped);
}

TEST_P(MysqlCosts, ASpooledBatchCommitsWithoutACopyAndItsBodiesArePruned) {
  BlockingStore store({.url = database->url()});
  store.join();
  core::Append append = store.batch({});
  for (; append.spooled < 20; ++append.spooled) {
    store.call(core::Spool{append.batch, append.spooled, many_adds(1, append.spooled, std::string(base::kMiB, 'v'))});
  }
  EXPECT_LT(rise_of("Innodb_buffer_pool_write_requests", [&] { EXPECT_EQ(store.call(append).log.head, 20); }), 640);
  EXPECT_EQ(store.log_after(0).size(), 20);

  store.call(core::Spool{core::BatchId{5}, 0, {add("/abandoned")}});
  store.join();
  store.compact(INT64_MAX);
  EXPECT_EQ(database->value("SELECT count(*) FROM muster_body"), "1");
  EXPECT_EQ(database->value("SELECT count(*) FROM muster_data WHERE length(data_value) = 1048576"), "20");
}

TEST_P(MysqlCosts, ALargeDeleteIsFoldedInSteps) {
  BlockingStore store({.url = database->url()});
  store.join();
  std::vector<core::Event> changes{add("/first")};
  for (std::size_t index = 0; index < 40; ++index) {
    const std::vector<core::Event> large = many_adds(1, index, std::string(base::kMiB, 'v'));
    store.commit(large);
    changes.push_back(erase(large[0].record.key()));
  }
  store.compact();
  changes.push_back(update("/first"));
  const core::Position head = store.commit(changes);
  const auto in_view = [&] { return database->sql("SELECT data_key, created_revision, version FROM muster_data"); };

  EXPECT_TRUE(store.call(core::Compact{.cutoff_ms = INT64_MAX}).more);
  EXPECT_EQ(store.scan().checkpoint, (core::Position{73, head.batch}));
  EXPECT_EQ(in_view(), (Rows{{"/first", "41", "2"}}));
  store.compact(INT64_MAX);
  EXPECT_EQ(store.scan().checkpoint, head);
  EXPECT_EQ(in_view(), (Rows{{"/first", "41", "2"}}));
}

TEST_P(MysqlCosts, PrunedRowsCountWhileASnapshotKeepsThemAndSlowNoOtherNamespace) {
  BlockingStore before({.url = database->url(), .namespace_name = "before"});
  BlockingStore store({.url = database->url()});
  ++before.caller.epoch;
  ++store.caller.epoch;
  before.call(core::Join{.registry = core::RegistryId{1}});
  store.call(core::Join{.registry = core::RegistryId{2}});
  std::optional<OpenSession> snapshot(std::in_place, *database, "START TRANSACTION WITH CONSISTENT SNAPSHOT");

  constexpr std::int64_t kCommits = 400;
  constexpr std::int64_t kBytes = 7000;
  for (int index = 0; index < kCommits; ++index) store.commit({update("/k", std::string(kBytes, 'v'))});
  for (int twice = 0; twice < 2; ++twice) store.compact(INT64_MAX);
  EXPECT_EQ(store.call(core::Read{kCommits}).oldest, kCommits);
  EXPECT_GE(log_bytes(store), kCommits * kBytes);
  before.commit({add("/a")});
  before.call(core::Read{});
  EXPECT_LT(rise_of("Innodb_buffer_pool_read_requests", [&] { before.call(core::Read{}); }), 100);

  snapshot.reset();
  EXPECT_TRUE(eventually([&] {
    store.compact();
    return log_bytes(store) < 2 * kBytes;
  }));
}

TEST_P(MysqlCosts, AConnectionThatWasGivenUpIsEndedByTheNext) {
  TcpProxy proxy(database->port());
  std::string both = database->url_through(proxy.port());
  BlockingStore store({.url = both.insert(both.rfind('/'), fmt::format(",127.0.0.1:{}", database->port()))});
  store.join();
  proxy.blackhole();
  ASSERT_TRUE(std::holds_alternative<core::Failure>(store.ask(core::Read{})));
  store.join();
  EXPECT_TRUE(eventually([&] {
    return database->value("SELECT count(*) FROM information_schema.processlist WHERE user = 'muster'") == "1";
  }));
}

TEST_P(MysqlCosts, DroppingTheAccountThatMadeTheSchemaChangesNothingForAgents) {
  database->sql("CREATE USER maker; GRANT ALL ON " + database->name() + ".* TO maker");
  run_checked({{built("muster-agent"), "migrate", "--db", url("maker")}});
  database->sql("DROP USER maker");
  const AgentProcess agent(database->url(), {.flags = {"--event-retention", "1s"}});
  PlainClient client(agent);
  for (const char* value : {"1", "2", "3"}) ASSERT_TRUE(client.put("/a", value));
  EXPECT_TRUE(eventually([&] { return database->value("SELECT oldest FROM muster_checkpoint") == "3"; }))
      << agent.log();

  migrate();
  EXPECT_EQ(database->value("SELECT data_text FROM muster_data"), "3");
}

TEST_P(MysqlCosts, WhatWasTakenAwayIsNamedAndMigratePutsItBack) {
  database->sql("CREATE USER muster_agent");
  run_script(run_checked({{built("muster-agent"), "print-schema", "mysql"}}));
  for (const char* damage :
       {"DELETE FROM muster_place WHERE place > 0", "DROP PROCEDURE muster_join", "DELETE FROM muster_schema"}) {
    database->sql(damage);
    const core::Answer answer =
        BlockingStore({.url = url("muster_agent"), .migrate = store::Migrate::kNever}).try_join();
    EXPECT_THAT(std::get<core::Failure>(answer).message, HasSubstr("muster-agent")) << damage;
    migrate();
    EXPECT_TRUE(serves(url("muster_agent"), {.flags = {"--no-migrate"}})) << damage;
  }
  database->sql(
      "REVOKE ALL ON muster_log FROM muster_agent; DROP VIEW muster_event; DELETE FROM muster_log WHERE events = 0");
  migrate();
  EXPECT_TRUE(serves(url("muster_agent"), {.flags = {"--no-migrate"}}));
  EXPECT_EQ(database->value("SELECT count(*) FROM muster_log WHERE events = 0"), "1");
}

TEST_P(MysqlCosts, ARefusedConnectionIsALastingFailure) {
  database->sql(
      "CREATE USER muster_agent; GRANT ALL ON *.* TO muster_agent; ALTER USER muster_agent WITH MAX_USER_CONNECTIONS "
      "1");
  BlockingStore first({.url = url("muster_agent")}, 1);
  first.join();
  const auto crowded = std::get<core::Failure>(BlockingStore({.url = url("muster_agent")}, 2).try_join());
  EXPECT_TRUE(crowded.lasting && !crowded.fatal) << crowded.message;

  database->sql("ALTER USER muster_agent IDENTIFIED BY 'changed'");
  const auto refused = std::get<core::Failure>(first.try_join());
  EXPECT_TRUE(refused.lasting && !refused.fatal) << refused.message;
}

INSTANTIATE_TEST_SUITE_P(On, MysqlCosts, testing::Values(Engine::kMariadb));

TEST(MysqlFullDisk, RefusesABatchAndTakesItOncePruningHasMadeRoom) {
  // A limit on the size of the server's files stands in for the end of the disk. The server inherits this, so
  // that a write past the limit fails and does not kill it.
  std::signal(SIGXFSZ, SIG_IGN);
  Database database({.engine = Engine::kMariadb, .settings = {"innodb-log-file-size=8M", "skip-log-bin"}});
  run_checked({.args = {"prlimit", fmt::format("--pid={}", database.process().pid()), "--fsize=20000000"},
               .user = unprivileged_user()});
  BlockingStore store({.url = database.url()});
  store.join();
  // It stays within its row, because MariaDB 10.11 can abort when the disk ends in the middle of a longer value.
  const core::Event change = update("/k", std::string(7000, 'v'));
  core::Append append = store.batch({change});
  for (core::AppendResult result; (result = store.call(append)).outcome != Outcome::kNoSpace;) {
    ASSERT_EQ(result.outcome, Outcome::kCommitted);
    ASSERT_LT(result.first, 10'000);
    append.base = {result.first, append.batch};
  }
  EXPECT_FALSE(store.call(core::Heartbeat{.after = append.base.revision, .heartbeat_count = 1}).fenced);

  core::Append spooled{.base = append.base, .batch = core::BatchId{1}};
  for (; spooled.spooled < 3500; ++spooled.spooled) store.call(core::Spool{spooled.batch, spooled.spooled, {change}});
  EXPECT_EQ(store.call(spooled).outcome, Outcome::kNoSpace);
  EXPECT_EQ(database.value("SELECT count(*) FROM muster_body"), "0");

  EXPECT_TRUE(eventually([&] {
    store.compact(INT64_MAX);
    return store.call(append).outcome == Outcome::kCommitted;
  }));
}

}  // namespace
}  // namespace muster::test
