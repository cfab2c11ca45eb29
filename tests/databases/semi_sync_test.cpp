// A MariaDB or MySQL primary with a semi-synchronous replica.
#include "tests/databases/fixture.h"

namespace muster::test {
namespace {

constexpr std::int64_t kNeverMs = 4'294'967'295;

/// The parameter is the wait point.
class MysqlSemiSync : public testing::TestWithParam<std::string> {
 protected:
  MysqlSemiSync() {
    primary.sql(fmt::format("SET GLOBAL {0}_wait_point = {1}, GLOBAL {0}_enabled = ON", source, GetParam()));
    replica.sql(has_mariadb() ? "SET GLOBAL rpl_semi_sync_slave_enabled = ON"
                              : "SET GLOBAL rpl_semi_sync_replica_enabled = ON");
    replica.sql(fmt::format(
        "SET GLOBAL read_only = ON; CHANGE {0} TO {1}_HOST = '127.0.0.1', {1}_PORT = {2}, {1}_USER = 'muster'; START "
        "REPLICA",
        has_mariadb() ? "MASTER" : "REPLICATION SOURCE", has_mariadb() ? "MASTER" : "SOURCE", primary.port()));
    EXPECT_TRUE(eventually([&] { return status("clients") == "1"; }));
  }

  static DatabaseOptions options(int id) {
    std::vector<std::string> settings{"log-bin=binlog", "relay-log=relay", fmt::format("server-id={}", id)};
    if (!has_mariadb()) settings.emplace_back("plugin-load=semisync_source.so;semisync_replica.so");
    return {.engine = Engine::kMariadb, .settings = settings};
  }

  std::string status(const std::string& name) const {
    return primary.sql(fmt::format("SHOW GLOBAL STATUS LIKE '{}_{}'", source, name)).at(0).at(1);
  }

  void set_timeout_ms(std::int64_t timeout) const {
    primary.sql(fmt::format("SET GLOBAL {}_timeout = {}", source, timeout));
  }

  std::string source = has_mariadb() ? "rpl_semi_sync_master" : "rpl_semi_sync_source";
  Database primary{options(1)};
  Database replica{options(2)};
};

TEST_P(MysqlSemiSync, NobodyLearnsOfACommitThatTheReplicaLacksAndAPromotionLosesNothing) {
  set_timeout_ms(3'600'000);
  const AgentProcess agent(url_of_both(primary, replica.port()));
  PlainClient client(agent);
  ASSERT_TRUE(client.call(wire::Put{.key = "/worker", .value = "up", .ephemeral = true}));
  BlockingStore writer({.url = primary.url(), .namespace_name = "other"}, 1);
  BlockingStore reader({.url = primary.url(), .namespace_name = "other"}, 2);
  writer.join();
  reader.join();
  const core::Append append = writer.batch({add("/unreplicated")});
  ASSERT_TRUE(client.put("/a", "acknowledged"));

  replica.sql("STOP REPLICA IO_THREAD");
  EXPECT_TRUE(std::holds_alternative<core::Failure>(writer.ask(append)));
  const core::Answer read = reader.ask(core::Read{});
  if (const auto* page = std::get_if<core::LogPage>(&read)) {
    EXPECT_EQ(page->head, 0);
  }

  primary.kill();
  ASSERT_TRUE(eventually([&] {
    return replica
               .sql(
                   "SELECT 1 FROM information_schema.processlist WHERE state LIKE '%has read all relay log%' AND id <> "
                   "CONNECTION_ID()")
               .size() == 1;
  }));
  replica.sql("STOP REPLICA; SET GLOBAL read_only = OFF");
  EXPECT_EQ(client.get("/a"), "acknowledged");
  EXPECT_EQ(client.get("/worker"), "up");
  EXPECT_TRUE(client.put("/b", "after"));
  EXPECT_THAT(agent.log(), Not(HasSubstr("lost writes")));
}

TEST_P(MysqlSemiSync, AKilledWaitIsNotAcknowledgedOrServed) {
  set_timeout_ms(3'600'000);
  BlockingStore writer({.url = primary.url()}, 1);
  BlockingStore reader({.url = primary.url()}, 2);
  writer.join();
  reader.join();
  const core::Append append = writer.batch({add("/unreplicated")});
  replica.sql("STOP REPLICA IO_THREAD");
  auto written = std::async(std::launch::async, [&] { return writer.ask(append); });
  Rows waiting;
  ASSERT_TRUE(eventually([&] {
    waiting = primary.sql("SELECT id FROM information_schema.processlist WHERE state LIKE 'Waiting for semi-sync%'");
    return !waiting.empty();
  }));
  primary.sql("KILL QUERY " + waiting[0][0]);
  EXPECT_TRUE(std::holds_alternative<core::Failure>(written.get()));
  const core::Answer read = reader.ask(core::Read{});
  if (const auto* page = std::get_if<core::LogPage>(&read)) {
    EXPECT_EQ(page->head, 0);
  }
}

TEST_P(MysqlSemiSync, AfterItsTimeoutNothingIsAcknowledgedUntilTheReplicaIsBackOrTheRiskIsAccepted) {
  const AgentProcess agent(primary.url());
  const AgentProcess other(primary.url());
  PlainClient client(agent);
  ASSERT_TRUE(client.put("/a", "replicated"));
  set_timeout_ms(200);
  replica.sql("STOP REPLICA IO_THREAD");
  ASSERT_FALSE(client.call(wire::Put{.key = "/a", .value = "at risk", .timeout_ms = 1500}));
  EXPECT_NE(PlainClient(other).get("/a", 500), "at risk");
  EXPECT_TRUE(client.comes_to_say("--accept-risk semi_sync_fallback"));
  EXPECT_TRUE(serves(primary.url(), {.flags = {"--accept-risk", "semi_sync_fallback"}}));

  set_timeout_ms(3'600'000);
  replica.sql("START REPLICA");
  EXPECT_TRUE(client.put("/a", "replicated again"));
}

INSTANTIATE_TEST_SUITE_P(At, MysqlSemiSync, testing::Values("AFTER_COMMIT", "AFTER_SYNC"),
                         [](const auto& test) { return test.param; });

using MysqlReplica = MysqlSemiSync;

TEST_P(MysqlReplica, OneThatCanBeWrittenIsRefused) {
  replica.sql("SET GLOBAL read_only = OFF");
  EXPECT_THAT(refusal(replica.url()), HasSubstr("read_only=ON"));
}

TEST_P(MysqlReplica, AFailoverCountsUnlessCommitsWouldHaveWaitedForEver) {
  BlockingStore store({.url = primary.url()});
  // To the namespace this is as if another server had written it.
  const auto failovers_after_a_move = [&] {
    primary.sql("UPDATE muster_counter SET server = 'old'");
    return store.join().failovers;
  };
  const auto expect_change_to_be_noticed = [&] {
    EXPECT_TRUE(std::holds_alternative<core::Failure>(store.ask(core::Read{})));
    store.join();
  };
  set_timeout_ms(kNeverMs);
  EXPECT_EQ(store.join().failovers, 0);
  EXPECT_EQ(failovers_after_a_move(), 0);

  set_timeout_ms(60'000);
  expect_change_to_be_noticed();
  EXPECT_EQ(failovers_after_a_move(), 1);
  set_timeout_ms(kNeverMs);
  expect_change_to_be_noticed();
  EXPECT_EQ(failovers_after_a_move(), 1);

  primary.sql(fmt::format("SET GLOBAL {}_enabled = OFF", source));
  expect_change_to_be_noticed();
  EXPECT_EQ(failovers_after_a_move(), 2);
  primary.kill();
  primary.start();
  EXPECT_EQ(store.join().failovers, 2);

  replica.sql("STOP REPLICA; START REPLICA");
  ASSERT_TRUE(eventually([&] { return replica.value("SELECT failovers FROM muster_counter") == "2"; }));
  replica.sql("STOP REPLICA; SET GLOBAL read_only = OFF");
  EXPECT_EQ(BlockingStore({.url = replica.url()}).join().failovers, 3);
}

TEST_P(MysqlReplica, AnAgentThatSawCommitsStopWaitingCountsTheFailover) {
  set_timeout_ms(kNeverMs);
  BlockingStore store({.url = url_of_both(primary, replica.port())});
  store.join();
  ASSERT_TRUE(eventually([&] {
    try {
      return !replica.sql("SELECT 1 FROM muster_counter WHERE synchronous").empty();
    } catch (const std::runtime_error&) {
      return false;  // The tables have not arrived yet.
    }
  }));
  replica.sql("STOP REPLICA");
  primary.sql(fmt::format("SET GLOBAL {}_enabled = OFF", source));
  store.join();
  primary.kill();
  replica.sql("SET GLOBAL read_only = OFF");
  EXPECT_EQ(store.join().failovers, 1);
}

TEST_P(MysqlReplica, AReaderWritesNothingForACommitThatHasReachedIt) {
  set_timeout_ms(kNeverMs);
  BlockingStore writer({.url = primary.url()}, 1);
  BlockingStore reader({.url = primary.url()}, 2);
  writer.join();
  reader.join();
  for (core::Revision after = 0; after < 5; ++after) {
    writer.commit({update("/a")});
    EXPECT_EQ(reader.call(core::Read{after}).events.size(), 1);
  }
  EXPECT_EQ(primary.value("SELECT writes FROM muster_agent WHERE agent = 2"), "0");
}

TEST_P(MysqlReplica, WhileCommitsWaitForItAnAgentKeepsToTwoConnections) {
  set_timeout_ms(kNeverMs);
  primary.sql("CREATE USER muster_agent; GRANT ALL ON *.* TO muster_agent");
  std::string url = primary.url();
  BlockingStore store({.url = url.insert(url.find('@'), "_agent")});
  store.join();
  const core::Append append = store.batch({add("/a")});
  replica.sql("STOP REPLICA IO_THREAD");
  ASSERT_TRUE(std::holds_alternative<core::Failure>(store.ask(append)));
  for (int retry = 0; retry < 3; ++retry) {
    EXPECT_THAT(std::get<core::Failure>(store.try_join()).message, HasSubstr("semi-sync"));
  }
  EXPECT_TRUE(eventually([&] {
    return primary.value("SELECT count(*) FROM information_schema.processlist WHERE user = 'muster_agent'") == "1";
  }));
  replica.sql("START REPLICA");
  EXPECT_TRUE(eventually([&] { return std::holds_alternative<core::Joined>(store.try_join()); }));
}

INSTANTIATE_TEST_SUITE_P(At, MysqlReplica, testing::Values("AFTER_SYNC"));

}  // namespace
}  // namespace muster::test
