// What only PostgreSQL needs in order to be a good tenant. tenant_test.cpp has what every server needs.
#include <csignal>
#include <filesystem>

#include "tests/databases/tenant.h"
#include "tests/support/tcp_proxy.h"

namespace muster::test {
namespace {

class PostgresTenant : public testing::Test {
 protected:
  /// How much the number that the query gives rises.
  std::int64_t rise_of(const std::string& query, const std::function<void()>& action) const {
    const std::int64_t before = std::stoll(database.value(query));
    action();
    return std::stoll(database.value(query)) - before;
  }

  std::int64_t transaction_ids_for(const std::function<void()>& action) const {
    return rise_of("SELECT txid_snapshot_xmax(txid_current_snapshot())", action);
  }

  Finished migrate() const { return run({{built("muster-agent"), "migrate", "--db", database.url()}}); }

  TempDir files;
  Database database{{.engine = Engine::kPostgres,
                     .settings = {"autovacuum=off"},
                     .env = {{"LD_PRELOAD", files.write("full_disk.so", read_file(MUSTER_FULL_DISK))},
                             {"DISK_IS_FULL_WHILE", files / "full"}}}};
};

TEST_F(PostgresTenant, APutThatNobodyWatchesTakesOneTransactionIdAndWakesNobody) {
  const AgentProcess agent(database.url());
  PlainClient writer(agent);
  TcpProxy link(database.port());
  const AgentProcess other(database.url_through(link.port()));
  PlainClient watcher(other);
  ASSERT_TRUE(watcher.call(wire::Watch{.watch = base::WatchId{1}, .path = "/cfg"}));
  const auto put_many = [&] {
    for (int index = 0; index < 400; ++index) ASSERT_TRUE(writer.put("/other", "value"));
  };
  put_many();
  // The margins are for heartbeats and compaction, which make a few calls and commits a second.
  const std::size_t calls_before = link.requests();
  EXPECT_LT(transaction_ids_for(put_many), 500);
  EXPECT_LT(link.requests() - calls_before, 60);

  ASSERT_TRUE(writer.put("/cfg/a", "value"));
  EXPECT_TRUE(watcher.notification<wire::Event>());
}

TEST_F(PostgresTenant, AReaderOfAContendedCommitWritesNothingOnceItIsFlushed) {
  BlockingStore one({.url = database.url()}, 1);
  BlockingStore two({.url = database.url()}, 2);
  one.join();
  two.join();
  const core::Append contended = one.batch({add("/b")});
  EXPECT_EQ(transaction_ids_for([&] { two.commit({add("/a")}); }), 1);
  EXPECT_EQ(transaction_ids_for([&] { one.call(contended); }), 2);
  EXPECT_EQ(transaction_ids_for([&] { EXPECT_EQ(two.log_after(0).size(), 2); }), 0);
  EXPECT_EQ(transaction_ids_for([&] { two.scan(); }), 0);
}

TEST_F(PostgresTenant, ABatchWakesOnlyThoseWhoseInterestsOneOfItsChangesBreaks) {
  BlockingStore writer({.url = database.url()}, 1);
  BlockingStore watcher({.url = database.url()}, 2);
  writer.join();
  watcher.join();
  watcher.watch({{core::Dependency::On::kRecord, core::Kind::kData, "/k/b"},
                 {core::Dependency::On::kPrefix, core::Kind::kData, "/k/dir/"},
                 {core::Dependency::On::kDelete, core::Kind::kData, "/k/gone"}});
  const auto wakes = [&](std::vector<core::Event> changes) {
    watcher.call(core::Read{});
    // A NOTIFY takes a transaction id of its own.
    return transaction_ids_for([&] { writer.commit(changes); }) == 2;
  };
  EXPECT_FALSE(wakes({add("/k/a"), add("/k/bb"), add("/k/dir")}));
  EXPECT_TRUE(wakes({add("/k/a"), add("/k/b")}));
  EXPECT_TRUE(wakes({add("/j"), add("/k/dir/x")}));
  EXPECT_TRUE(wakes({add("/k/dir/x"), add("/k/dir/y")}));
  EXPECT_FALSE(wakes({add("/k/gone")}));
  EXPECT_FALSE(wakes({update("/k/gone"), add("/k/a")}));
  EXPECT_FALSE(wakes({erase("/k/a")}));
  EXPECT_TRUE(wakes({erase("/k/gone")}));
  EXPECT_TRUE(wakes({add("/k/a"), add("/k/gone-too"), erase("/k/gone-too")}));
}

TEST_F(PostgresTenant, ASpooledBatchCommitsWithoutACopyAndItsPiecesArePruned) {
  BlockingStore store({.url = database.url()});
  store.join();
  core::Append append = store.batch({});
  for (; append.spooled < 8; append.spooled += 2) {
    store.call(core::Spool{append.batch, append.spooled, many_adds(2, append.spooled, std::string(base::kMiB, 'v'))});
  }
  EXPECT_LT(rise_of("SELECT pg_current_wal_insert_lsn() - '0/0'", [&] { store.call(append); }), 100'000);
  EXPECT_GT(store.call(core::Heartbeat{.after = 8}).log_bytes, 8 * base::kMiB);
  store.commit({add("/last")});
  store.compact(INT64_MAX);
  EXPECT_EQ(database.value("SELECT count(*) FROM muster_piece"), "0");
  EXPECT_EQ(database.value("SELECT sum(length(data_value)) FROM muster_data"), std::to_string(8 * base::kMiB));

  EXPECT_GT(store.call(core::Heartbeat{.after = 9}).log_bytes, 8 * base::kMiB) << "nothing has been vacuumed";
  EXPECT_TRUE(eventually([&] {
    database.sql("VACUUM muster_piece");
    store.compact();
    return store.call(core::Heartbeat{.after = 9}).log_bytes < std::int64_t{base::kMiB};
  }));
}

TEST_F(PostgresTenant, TheCheckpointTakesALargeDeleteInSteps) {
  BlockingStore store({.url = database.url()});
  store.join();
  std::vector<core::Event> deletes;
  while (deletes.size() < 40) {
    const std::vector<core::Event> adds = many_adds(1, deletes.size(), std::string(base::kMiB, 'v'));
    store.commit(adds);
    deletes.push_back(erase(adds[0].record.key()));
  }
  store.compact();
  const core::Position head = store.commit(deletes);
  EXPECT_TRUE(store.call(core::Compact{}).more);
  EXPECT_EQ(database.value("SELECT count(*) FROM muster_record"), "8");
  EXPECT_EQ(database.value("SELECT count(*) FROM muster_data"), "0");
  EXPECT_FALSE(store.call(core::Compact{}).more);
  EXPECT_EQ(store.scan().checkpoint, head);
  EXPECT_EQ(store.scan().records.size(), 0);
}

TEST_F(PostgresTenant, AConflictFarBehindTheHeadIsFound) {
  BlockingStore store({.url = database.url()});
  store.join();
  core::Append behind = store.batch({add("/mine")});
  store.commit(many_adds(core::kPageRows + 5));
  behind.dependencies = {{.key = "/k/000003"}};
  EXPECT_EQ(store.call(behind).outcome, Outcome::kConflict);
  behind.dependencies = {{.key = "/untouched"}};
  EXPECT_EQ(store.call(behind).outcome, Outcome::kCommitted);
}

TEST_F(PostgresTenant, AFullDiskRefusesWritesByNameAndKeepsTheConnection) {
  const AgentProcess agent(database.url());
  PlainClient client(agent);
  const std::string large(base::kMaxValueBytes, 'v');
  for (int index = 0; index < 6; ++index) ASSERT_TRUE(client.put(fmt::format("/large/{}", index), large));
  const Rows connections = agent_connections(database);

  files.write("full", "");
  const auto put = client.call(wire::Put{.key = "/a", .value = large, .timeout_ms = 10'000});
  ASSERT_FALSE(put);
  EXPECT_THAT(put.error().message, HasSubstr("disk is full"));
  const auto spooled = client.call(wire::Delete{.key = "/large", .recursive = true, .timeout_ms = 10'000});
  ASSERT_FALSE(spooled);
  EXPECT_THAT(spooled.error().message, HasSubstr("disk is full"));
  EXPECT_EQ(client.get("/a"), "(absent)");
  EXPECT_EQ(agent_connections(database), connections);

  std::filesystem::remove(files / "full");
  EXPECT_TRUE(client.put("/a", large));
  EXPECT_TRUE(client.call(wire::Delete{.key = "/large", .recursive = true}));
}

TEST_F(PostgresTenant, RefusalsThatNeedAnOperatorAreLasting) {
  files.write("full", "");
  const auto full = std::get<core::Failure>(BlockingStore({.url = database.url()}).try_join());
  EXPECT_TRUE(full.lasting && !full.fatal);
  EXPECT_THAT(full.message, HasSubstr("disk is full"));
  std::filesystem::remove(files / "full");

  database.sql("CREATE USER muster_agent SUPERUSER");
  std::string url = database.url();
  BlockingStore store({.url = url.insert(url.find('@'), "_agent")});
  store.join();
  for (const std::string change : {"NOSUPERUSER CONNECTION LIMIT 0", "CONNECTION LIMIT -1 NOLOGIN"}) {
    database.sql("ALTER USER muster_agent " + change);
    const auto refused = std::get<core::Failure>(store.try_join());
    EXPECT_TRUE(refused.lasting && !refused.fatal) << refused.message;
  }
}

TEST_F(PostgresTenant, AFrozenBackendIsSucceededAndGoesWhenItThaws) {
  BlockingStore store({.url = database.url()});
  store.join();
  const pid_t backend = std::stoi(agent_connections(database).at(0).at(0));
  kill(backend, SIGSTOP);
  EXPECT_TRUE(std::holds_alternative<core::Failure>(store.ask(core::Read{})));
  EXPECT_TRUE(std::holds_alternative<core::Joined>(store.try_join()));
  EXPECT_EQ(agent_connections(database).size(), 2);
  kill(backend, SIGCONT);
  EXPECT_EQ(store.commit({add("/a")}).revision, 1);
  EXPECT_TRUE(eventually([&] { return agent_connections(database).size() == 1; }));
}

TEST_F(PostgresTenant, ABackendThatNeverHearsOfItsClientsCloseIsEndedByTheNext) {
  TcpProxy link(database.port());
  std::string both = database.url_through(link.port());
  BlockingStore store({.url = both.insert(both.rfind('/'), fmt::format(",127.0.0.1:{}", database.port()))});
  store.join();
  const Rows first = agent_connections(database);
  link.blackhole();
  store.join();
  EXPECT_TRUE(eventually([&] { return !std::ranges::count(agent_connections(database), first.at(0)); }));
}

TEST_F(PostgresTenant, NoTablesAreMadeUnaskedWhereAPublicationWouldTakeThem) {
  const auto expect_refusal_until_migrated = [&](const std::string& tables) {
    database.fresh();
    database.sql("CREATE PUBLICATION everything FOR " + tables);
    EXPECT_THAT(refusal(database.url()), testing::AllOf(HasSubstr("everything"), HasSubstr("muster-agent migrate")));
    EXPECT_EQ(database.sql("SELECT tablename FROM pg_publication_tables"), Rows{});
    EXPECT_EQ(migrate().status, 0);
    EXPECT_TRUE(serves(database.url()));
  };
  expect_refusal_until_migrated("ALL TABLES");
  // Only PostgreSQL 15 and later can publish a schema.
  if (std::stoi(database.value("SHOW server_version_num")) < 150'000) return;
  expect_refusal_until_migrated("TABLES IN SCHEMA public");
  database.fresh();
  database.sql("CREATE SCHEMA app; CREATE PUBLICATION elsewhere FOR TABLES IN SCHEMA app");
  EXPECT_TRUE(serves(database.url()));
}

TEST_F(PostgresTenant, MigratePutsBackIndexesSettingsAndGrants) {
  ASSERT_EQ(migrate().status, 0);
  database.sql("CREATE USER muster_agent; GRANT INSERT ON muster_log TO muster_agent");
  ASSERT_EQ(migrate().status, 0);
  const std::string objects =
      "SELECT relname, reloptions::text, has_table_privilege('muster_agent', oid, 'INSERT') FROM pg_class "
      "WHERE relname LIKE 'muster%' UNION SELECT proname, '', has_function_privilege('muster_agent', oid, 'EXECUTE') "
      "FROM pg_proc WHERE proname LIKE 'muster%' ORDER BY 1, 2";
  const Rows whole = database.sql(objects);
  database.sql(
      "DROP INDEX muster_interest_agent; ALTER TABLE muster_log SET (autovacuum_enabled = off); DROP VIEW muster_chunk "
      "CASCADE; DROP FUNCTION muster_head_of; REVOKE ALL ON ALL TABLES IN SCHEMA public FROM muster_agent");
  ASSERT_EQ(migrate().status, 0);
  EXPECT_EQ(database.sql(objects), whole);
}

using PostgresMissingStandby = PostgresPromotion;

TEST_F(PostgresMissingStandby, CostsAnAgentTwoConnectionsAtMost) {
  const AgentProcess agent(primary.url());
  PlainClient client(agent);
  ASSERT_TRUE(client.put("/a", "1"));
  standby.freeze();
  EXPECT_LE(most_connections(primary, client), 2);
  EXPECT_TRUE(PlainClient(agent).comes_to_say("synchronous standby"));
  standby.thaw();
  EXPECT_TRUE(client.put("/a", "2")) << agent.log();
}

/// The agent is an ordinary role, and has joined the primary.
class PostgresFailovers : public PostgresPromotion {
 protected:
  PostgresFailovers() {
    primary.sql("CREATE USER muster_agent; GRANT CREATE ON SCHEMA public TO muster_agent");
    EXPECT_EQ(store.join().failovers, 0);
  }

  store::Options options() const {
    std::string url = url_of_both(primary, standby.port());
    return {.url = url.insert(url.find('@'), "_agent")};
  }

  void stop_waiting() {
    set_postgres(primary, "synchronous_standby_names", "");
    EXPECT_TRUE(eventually([&] { return std::holds_alternative<core::Failure>(store.ask(core::Read{})); }));
    EXPECT_EQ(store.join().failovers, 0);
  }

  void promote() {
    primary.kill();
    EXPECT_EQ(standby.value("SELECT pg_promote()"), "t");
  }

  BlockingStore store{options()};
};

TEST_F(PostgresFailovers, ARestartOrASynchronousOneCountsNone) {
  primary.kill();
  primary.start();
  ASSERT_TRUE(eventually([&] { return primary.sql("SELECT sync_state FROM pg_stat_replication") == Rows{{"sync"}}; }));
  EXPECT_EQ(store.join().failovers, 0);
  promote();
  EXPECT_EQ(store.join().failovers, 0);
}

TEST_F(PostgresFailovers, OneAfterThePrimaryStoppedWaitingCountsOnceAndClearsSilences) {
  stop_waiting();
  BlockingStore quiet(options(), 2);
  quiet.join();
  store.call(core::Heartbeat{.silent = {{quiet.caller.agent, 0, {5'000, 0}}}});
  ASSERT_TRUE(eventually([&] { return standby.value("SELECT max(silent_ms) FROM muster_agent") == "5000"; }));
  promote();
  EXPECT_EQ(BlockingStore(options(), 3).join().failovers, 1);
  EXPECT_EQ(store.join().failovers, 1);
  EXPECT_EQ(standby.value("SELECT max(silent_ms) FROM muster_agent"), "0");
}

TEST_F(PostgresFailovers, AnAgentKnowsWhatAStandbyThatWasLeftBehindDoesNot) {
  standby.stop();
  stop_waiting();
  store.commit({add("/lost")});
  primary.kill();
  standby.start();
  EXPECT_EQ(standby.value("SELECT pg_promote()"), "t");
  const core::Joined joined = store.join();
  EXPECT_EQ(std::tuple(joined.head, joined.failovers), std::tuple(0, 1));
  EXPECT_EQ(store.join().failovers, 1);
}

}  // namespace
}  // namespace muster::test
