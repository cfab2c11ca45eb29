#include <atomic>
#include <filesystem>
#include <future>

#include "tests/databases/fixture.h"
#include "tests/support/tcp_proxy.h"

namespace muster::test {
namespace {

TEST_F(PostgresPromotion, UnderLoadNoAcknowledgedWriteOrSessionIsLost) {
  const AgentProcess agent(url_of_both(standby, primary.port()));
  PlainClient owner(agent);
  ASSERT_TRUE(owner.call(wire::Put{.key = "/worker", .value = "up", .ephemeral = true}));

  constexpr int kWriters = 4;
  std::atomic<int> acknowledged = 0;
  std::atomic<bool> stop = false;
  std::vector<std::future<std::vector<std::string>>> writers;
  writers.reserve(kWriters);
  for (int writer = 0; writer < kWriters; ++writer) {
    writers.push_back(std::async(std::launch::async, [&, writer] {
      PlainClient client(agent);
      std::vector<std::string> keys;
      for (int index = 0; !stop && client.connected(); ++index) {
        const std::string key = fmt::format("/{}/{}", writer, index);
        if (!client.put(key, key)) continue;
        keys.push_back(key);
        ++acknowledged;
      }
      return keys;
    }));
  }
  EXPECT_TRUE(eventually([&] { return acknowledged > 300; }));
  primary.kill();
  EXPECT_EQ(standby.value("SELECT pg_promote()"), "t");
  const int before = acknowledged;
  EXPECT_TRUE(eventually([&] { return acknowledged > before + 300; })) << agent.log();
  stop = true;

  for (auto& writer : writers) {
    for (const std::string& key : writer.get()) ASSERT_EQ(owner.get(key), key);
  }
  EXPECT_EQ(owner.get("/worker"), "up");
  EXPECT_EQ(standby.value("SELECT count(*) FROM muster_data_change_event WHERE event_type <> 'add'"), "0");
}

TEST_F(PostgresPromotion, TheAgentFindsTheWriterWhileTheOldPrimaryStaysReachableReadOnly) {
  const AgentProcess agent(url_of_both(primary, standby.port()));
  PlainClient client(agent);
  ASSERT_TRUE(client.put("/a", "before"));

  set_postgres(primary, "default_transaction_read_only", "on");
  ASSERT_EQ(standby.value("SELECT pg_promote()"), "t");
  const AgentProcess newcomer(standby.url());
  ASSERT_TRUE(PlainClient(newcomer).put("/a", "after"));
  EXPECT_EQ(client.get("/a"), "after");
  EXPECT_TRUE(client.put("/b", "written"));
}

class PostgresEndedWait : public PostgresPromotion, public testing::WithParamInterface<std::string> {};

TEST_P(PostgresEndedWait, NobodyServesTheCommitUntilTheStandbyHasIt) {
  const store::Options options{.url = primary.url()};
  BlockingStore writer(options, 1);
  BlockingStore reader(options, 2);
  BlockingStore loader(options, 3);
  BlockingStore compactor(options, 4);
  for (BlockingStore* store : {&writer, &reader, &loader, &compactor}) store->join();
  const core::Append append = writer.batch({add("/a")});
  standby.freeze();
  const auto with_its_wait_ended = [&](BlockingStore& store, const What& what) {
    auto answer = std::async(std::launch::async, [&] { return store.ask(what); });
    const std::string end = "SELECT " + GetParam() + "(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    EXPECT_TRUE(eventually([&] { return !primary.sql(end).empty(); }));
    EXPECT_TRUE(std::holds_alternative<core::Failure>(answer.get()));
  };
  with_its_wait_ended(writer, append);
  with_its_wait_ended(compactor, core::Compact{});
  ASSERT_TRUE(eventually([&] { return primary.value("SELECT count(*) FROM muster_record") == "1"; }));

  auto scanned = std::async(std::launch::async, [&] { return loader.ask(core::Scan{}); });
  EXPECT_TRUE(std::holds_alternative<core::Failure>(reader.ask(core::Read{})));
  EXPECT_TRUE(std::holds_alternative<core::Failure>(scanned.get()));
  standby.thaw();
  EXPECT_EQ(reader.join().head, 1);
}

INSTANTIATE_TEST_SUITE_P(By, PostgresEndedWait, testing::Values("pg_cancel_backend", "pg_terminate_backend"));

TEST_F(PostgresPromotion, ContendersShareTheWaitForTheStandbyAndNobodyLearnsOfThemBeforeIt) {
  const store::Options options{.url = primary.url()};
  BlockingStore first(options, 1);
  BlockingStore second(options, 2);
  BlockingStore reader(options, 3);
  BlockingStore loser(options, 4);
  for (BlockingStore* store : {&first, &second, &reader, &loser}) store->join();
  const core::Append one = first.batch({add("/1")});
  const core::Append two = second.batch({add("/2")});
  core::Append beaten = loser.batch({add("/1")});
  beaten.dependencies = {{core::Dependency::On::kExistence, core::Kind::kData, "/1"}};
  reader.commit({add("/0")});

  standby.freeze();
  const auto ask = [](BlockingStore& store, const What& what) {
    return std::async(std::launch::async, [&store, what] { return store.ask(what); });
  };
  std::vector<std::future<core::Answer>> answers;
  answers.push_back(ask(first, one));
  answers.push_back(ask(second, two));
  EXPECT_TRUE(eventually([&] { return primary.value("SELECT max(last_revision) FROM muster_log") == "3"; }));
  answers.push_back(ask(reader, core::Read{1}));
  answers.push_back(ask(loser, beaten));
  for (auto& answer : answers) EXPECT_TRUE(std::holds_alternative<core::Failure>(answer.get()));
}

TEST(PostgresCrash, ItTakesBackNoCommitThatContended) {
  Database database({.engine = Engine::kPostgres, .settings = {"wal_writer_delay=10s"}});
  BlockingStore slow({.url = database.url()}, 1);
  BlockingStore quick({.url = database.url()}, 2);
  slow.join();
  quick.join();
  const core::Append behind = slow.batch({add("/b")});
  quick.commit({add("/a")});
  EXPECT_EQ(slow.call(behind).first, 2);
  database.kill();
  database.start();
  EXPECT_EQ(quick.join().head, 2);
}

class Hosts : public OnServer {
 protected:
  Hosts() { start(); }

  void make_read_only(const Database& server) {
    if (postgres()) return set_postgres(server, "default_transaction_read_only", "on");
    server.sql("SET GLOBAL read_only = 1");
  }
};

TEST_P(Hosts, OneThatHasTurnedReadOnlyAnswersNoReadAndIsLeft) {
  const Database second({.engine = GetParam()});
  const store::Options options{.url = url_of_both(*database, second.port())};
  BlockingStore reader(options, 1);
  BlockingStore writer(options, 2);
  BlockingStore beater(options, 3);
  for (BlockingStore* store : {&reader, &writer, &beater}) store->join();
  const core::Append append = writer.batch({add("/a")});

  make_read_only(*database);
  EXPECT_THAT(std::get<core::Failure>(reader.ask(core::Read{})).message, HasSubstr("read-only"));
  EXPECT_THAT(std::get<core::Failure>(writer.ask(append)).message, HasSubstr("read-only"));
  EXPECT_THAT(std::get<core::Failure>(beater.ask(core::Heartbeat{})).message, HasSubstr("read-only"));
  writer.join();
  writer.commit({add("/a")});
  EXPECT_EQ(second.value("SELECT data_key FROM muster_data"), "/a");

  make_read_only(second);
  const auto failure = std::get<core::Failure>(BlockingStore(options).try_join());
  EXPECT_THAT(failure.message, HasSubstr("read-only"));
  EXPECT_FALSE(failure.fatal);
}

TEST_P(Hosts, OneThatHangsIsGivenUpForTheNext) {
  TcpProxy first(database->port());
  std::string both = database->url_through(first.port());
  BlockingStore store({.url = both.insert(both.rfind('/'), fmt::format(",127.0.0.1:{}", database->port()))});
  store.join();
  store.commit({add("/a")});
  first.blackhole();
  const auto failure = std::get<core::Failure>(store.ask(core::Read{}));
  EXPECT_THAT(failure.message, HasSubstr("within 3 s"));
  EXPECT_FALSE(failure.fatal);
  EXPECT_EQ(store.join().head, 1);
}

TEST_P(Hosts, ALostReplyOrARestartIsAFailureThatAJoinMends) {
  TcpProxy proxy(database->port());
  BlockingStore store({.url = database->url_through(proxy.port())});
  store.join();
  store.commit({add("/a")});
  const core::Append append = store.batch({add("/unanswered")});
  proxy.drop_reply_to("/unanswered");
  EXPECT_TRUE(std::holds_alternative<core::Failure>(store.ask(append)));
  const core::Revision head = store.join().head;
  EXPECT_EQ(store.call(core::Read{2}).start_batch, head == 2 ? append.batch : core::BatchId{});

  store.watch();
  store.call(core::Read{});
  database->kill();
  EXPECT_TRUE(eventually([&] { return store.notifications() > 0; }));
  EXPECT_TRUE(std::holds_alternative<core::Failure>(store.ask(core::Read{})));
  EXPECT_FALSE(std::get<core::Failure>(BlockingStore({.url = database->url()}).try_join()).fatal);
  database->start();
  EXPECT_EQ(store.join().head, head);
}

MUSTER_ON_BOTH_SERVERS(Hosts);

/// The server's writes to its log can be held up, as by a slow disk.
class Crash : public OnServer {
 protected:
  Crash() {
    // PostgreSQL's background writer would otherwise flush the commit by itself.
    database.emplace(
        DatabaseOptions{.engine = GetParam(),
                        .settings = either<std::vector<std::string>>({"wal_writer_delay=10s"}, {"skip-log-bin"}),
                        .env = {{"LD_PRELOAD", files.write("hold.so", read_file(MUSTER_HOLD_LOG_WRITES))},
                                {"HOLD_LOG_WRITES_WHILE", files / "hold"}}});
  }

  TempDir files;
};

TEST_P(Crash, TakesBackNothingThatAnotherAgentHasRead) {
  const store::Options options{.url = database->url()};
  BlockingStore writer(options, 1);
  BlockingStore reader(options, 2);
  writer.join();
  reader.join();
  const core::Append contended = writer.batch({add("/b")});
  reader.commit({add("/a")});

  files.write("hold", "");
  auto written = std::async(std::launch::async, [&] { return writer.ask(contended); });
  // The commit can be seen, and is not in the server's files.
  ASSERT_TRUE(eventually([&] { return database->value("SELECT max(last_revision) FROM muster_log") == "2"; }));
  const core::Answer read = reader.ask(core::Read{1});
  database->kill();
  EXPECT_TRUE(std::holds_alternative<core::Failure>(written.get()));
  std::filesystem::remove(files / "hold");
  database->start();

  ASSERT_EQ(writer.join().head, 1) << "the crash was meant to take the commit back";
  EXPECT_TRUE(std::holds_alternative<core::Failure>(read)) << "the reader was given a commit that did not last";
}

MUSTER_ON_BOTH_SERVERS(Crash);

}  // namespace
}  // namespace muster::test
