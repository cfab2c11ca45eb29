// What Muster may take from a database that it shares, and how it copes with a poor link to it.
#include "tests/databases/tenant.h"

#include "tests/support/tcp_proxy.h"

namespace muster::test {
namespace {

using namespace std::chrono_literals;

class Tenant : public OnServer {
 protected:
  Tenant() {
    start(either<std::vector<std::string>>(
        {"shared_preload_libraries=pg_stat_statements", "pg_stat_statements.track=all", "autovacuum_naptime=1"},
        {"skip-log-bin"}));
    if (postgres()) database->sql("CREATE EXTENSION pg_stat_statements");
  }

  /// How many pages the server reads during the action.
  double pages_for(const std::function<void()>& action) const {
    const std::string query = either("SELECT 0, sum(shared_blks_hit + shared_blks_read) FROM pg_stat_statements",
                                     "SHOW GLOBAL STATUS LIKE 'Innodb_buffer_pool_read_requests'");
    const double before = std::stod(database->sql(query).at(0).at(1));
    action();
    return std::stod(database->sql(query).at(0).at(1)) - before;
  }

  const std::string large = std::string(base::kMaxValueBytes, 'v');
};

TEST_P(Tenant, ALockedTableCostsAnAgentTwoConnectionsAtMost) {
  AgentProcess agent(database->url());
  PlainClient client(agent);
  // The agent is left with a commit to read, so that its reads block as well as its writes.
  agent.freeze();
  ASSERT_TRUE(serves(database->url()));
  ASSERT_TRUE(eventually([&] { return agent_connections(*database).size() == 1; }));
  {
    const OpenSession lock(*database, either("BEGIN; LOCK TABLE muster_log", "LOCK TABLES muster_log WRITE"));
    agent.thaw();
    EXPECT_LE(most_connections(*database, client), 2);
  }
  EXPECT_TRUE(client.put("/a", "2")) << agent.log();
}

TEST_P(Tenant, AnOldSnapshotMakesPutsAndGetsNoDearer) {
  const AgentProcess agent(database->url());
  PlainClient client(agent);
  const auto use = [&](int times) {
    for (int index = 0; index < times; ++index) {
      ASSERT_TRUE(client.put("/a", "value"));
      ASSERT_EQ(client.get("/a"), "value");
    }
  };
  use(1'000);
  const double before = pages_for([&] { use(500); });
  const OpenSession snapshot = OpenSession::snapshot(*database);
  use(4'000);
  EXPECT_LT(pages_for([&] { use(500); }), 1.3 * before);
}

TEST_P(Tenant, NorDoHoursOfHeartbeatsAndConflictsUnderIt) {
  BlockingStore store({.url = database->url()});
  store.join();
  std::int64_t count = 0;
  core::Position head = store.commit({add("/a")});
  const auto pass_seconds = [&](int seconds, bool compacting = true) {
    for (; seconds > 0; --seconds) {
      ASSERT_EQ(store.call(core::Append{.base = {head.revision, {}}, .changes = {add("/b")}}).outcome,
                Outcome::kConflict);
      head = store.commit({update("/a")});
      store.call(core::Heartbeat{.after = head.revision, .heartbeat_count = ++count});
      if (compacting) store.compact();
    }
  };
  pass_seconds(600);
  const double before = pages_for([&] { pass_seconds(128, false); });
  const OpenSession snapshot = OpenSession::snapshot(*database);
  pass_seconds(3'600);
  EXPECT_LT(pages_for([&] { pass_seconds(128, false); }), 1.3 * before);
}

TEST_P(Tenant, TheLogStaysWithinItsLimitUnderAnOldSnapshotAndWritesGoOnAfterIt) {
  constexpr int kLimitMib = 32;
  const AgentProcess agent(database->url(), {.env = {{"MUSTER_MAX_LOG_BYTES", fmt::format("{}MiB", kLimitMib)}}});
  PlainClient client(agent);
  ASSERT_TRUE(client.put("/small", "1"));
  {
    const OpenSession snapshot = OpenSession::snapshot(*database);
    int written = 0;
    const auto fill = [&] {
      while (written < 3 * kLimitMib && client.put("/large", large)) ++written;
    };
    fill();
    // Pruning frees nothing while the snapshot needs the rows.
    ASSERT_LT(written, 3 * kLimitMib);
    ASSERT_TRUE(eventually([&] { return database->value("SELECT oldest FROM muster_checkpoint") != "0"; }));
    std::ignore = eventually([&] { return fill(), false; }, 3s);
    EXPECT_THAT(written, testing::AllOf(testing::Ge(kLimitMib * 3 / 4), testing::Le(kLimitMib * 5 / 4)));
    const auto refused = client.call(wire::Put{.key = "/large", .value = large});
    ASSERT_FALSE(refused);
    EXPECT_THAT(refused.error().message, HasSubstr("max-log-bytes"));
    EXPECT_TRUE(client.call(wire::Delete{.key = "/small"}));
  }
  EXPECT_TRUE(eventually([&] { return client.put("/large", large); })) << agent.log();
}

TEST_P(Tenant, AnAgentJoinsAndWritesOverASlowLink) {
  {
    const AgentProcess near(database->url());
    PlainClient writer(near);
    for (int index = 0; index < 60; ++index)
      ASSERT_TRUE(writer.put(fmt::format("/k/{}", index), large.substr(0, 100'000)));
  }
  TcpProxy link(database->port());
  link.throttle(1'000'000);
  const AgentProcess agent(database->url_through(link.port()));
  PlainClient client(agent);
  EXPECT_EQ(client.get("/k/59").size(), 100'000);
  EXPECT_TRUE(client.call(wire::Txn{.then_steps = {{base::Verb::kPut, "/1", large},
                                                   {base::Verb::kPut, "/2", large},
                                                   {base::Verb::kPut, "/3", large},
                                                   {base::Verb::kPut, "/4", large.substr(100'000)}},
                                    .timeout_ms = 25'000}));
  EXPECT_THAT(agent.log(), Not(HasSubstr("did not answer")));
}

TEST_P(Tenant, PagesShrinkToWhatTheLinkBringsBetweenHeartbeats) {
  TcpProxy link(database->port());
  BlockingStore writer({.url = database->url()}, 1);
  BlockingStore slow({.url = database->url_through(link.port())}, 2);
  writer.join();
  slow.join();
  for (std::size_t first = 0; first < 200; ++first) writer.commit(many_adds(1, first, std::string(10'000, 'v')));
  writer.compact();
  link.throttle(250'000);  // The first page takes longer than a call may be silent.
  slow.call(core::Read{});
  EXPECT_LE(slow.call(core::Heartbeat{}).log.events.size(), 25);
  EXPECT_LE(slow.scan().records.size(), 25);
  link.restore();
  EXPECT_TRUE(eventually([&] { return slow.call(core::Read{}).events.size() == 200; }));
}

TEST_P(Tenant, TheLimitsOnConnectingAndOnACallCanBeRaised) {
  TcpProxy link(database->port());
  const auto migrate_through_a_stall = [&](const std::string& flag) {
    auto finished = std::async(std::launch::async, [&] {
      return run({{built("muster-agent"), "migrate", "--db", database->url_through(link.port()), "--namespace",
                   "stall-here", flag, "20s"}});
    });
    EXPECT_TRUE(eventually([&] { return link.blackholed() && link.connections() > 0; }));
    EXPECT_EQ(finished.wait_for(4s), std::future_status::timeout);
    link.restore();
    return finished.get();
  };
  link.blackhole();
  EXPECT_EQ(migrate_through_a_stall("--db-connect-timeout").status, 0);
  link.blackhole_at("stall-here", SIZE_MAX);
  EXPECT_EQ(migrate_through_a_stall("--db-timeout").status, 0);
}

MUSTER_ON_BOTH_SERVERS(Tenant);

}  // namespace
}  // namespace muster::test
