#include <csignal>
#include <future>
#include <list>

#include "tests/databases/tenant.h"

namespace muster::test {
namespace {

/// PgBouncer in transaction mode, with few enough server connections that clients share them.
class PostgresPooler : public testing::Test {
 protected:
  PostgresPooler() {
    EXPECT_TRUE(eventually([&] { return static_cast<bool>(connect_loopback(port)); })) << pooler.err();
  }

  std::string configuration(const Database& server) const {
    return fmt::format(
        "[databases]\n* = host=127.0.0.1 port={}\n"
        "[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\nunix_socket_dir =\nauth_type = trust\n"
        "auth_file = {}\npool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n",
        server.port(), port, files.write("users", "\"muster\" \"\"\n"));
  }

  // Behind a pooler the agent cannot override these for its session.
  Database database{
      {.engine = Engine::kPostgres, .settings = {"default_transaction_isolation=serializable", "search_path=nowhere"}}};
  TempDir files;
  int port = free_port();
  std::string url = database.url_through(port);
  Process pooler{{.args = {"/usr/sbin/pgbouncer", files.write("pgbouncer.ini", configuration(database))},
                  .user = unprivileged_user(),
                  .directory = files.path()}};
};

TEST_F(PostgresPooler, TenAgentsStartAtOnceOnAnEmptyDatabaseAndOneIsKilled) {
  std::list<AgentProcess> agents;
  for (int count = 0; count < 10; ++count) agents.emplace_back(url, AgentOptions{.wait = false});
  // As near as can be to the moment at which the first is making the tables.
  ASSERT_TRUE(eventually([&] {
    return !database.sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'").empty() || agents.front().ready();
  }));
  agents.pop_front();
  for (AgentProcess& agent : agents) agent.wait_until_ready();
  ASSERT_TRUE(PlainClient(agents.front()).put("/a", "1"));
  for (const AgentProcess& agent : agents) EXPECT_EQ(PlainClient(agent).get("/a"), "1");
}

TEST_F(PostgresPooler, TheAgentNoticesThatItMustPollAndStillNotifiesOthers) {
  BlockingStore pooled({.url = url}, 1);
  BlockingStore direct({.url = database.url()}, 2);
  pooled.watch();
  direct.watch();
  pooled.join();
  direct.join();
  EXPECT_FALSE(pooled.call(core::Read{}).notifications);
  EXPECT_TRUE(direct.call(core::Read{}).notifications);
  pooled.commit({add("/a")});
  EXPECT_TRUE(eventually([&] { return direct.notifications() == 1; }));

  const AgentProcess agent(url);
  PlainClient watcher(agent);
  ASSERT_TRUE(watcher.call(wire::Watch{.watch = base::WatchId{1}, .path = "/"}));
  direct.commit({add("/b")});
  const auto event = watcher.notification<wire::Event>();
  ASSERT_TRUE(event);
  EXPECT_EQ(event->entry->key, "/b");
}

TEST_F(PostgresPooler, ACommitThatStopsWaitingForItsStandbyIsNotAcknowledgedThoughWarningsAreOff) {
  database.sql("ALTER ROLE muster SET client_min_messages = error");
  database.sql("ALTER ROLE muster SET default_transaction_isolation = 'read committed'");
  BlockingStore store({.url = url});
  store.join();
  const core::Append append = store.batch({add("/a")});
  database.sql("ALTER SYSTEM SET synchronous_standby_names = absent");
  database.sql("SELECT pg_reload_conf()");
  const std::string cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
  // The setting takes effect a moment later, when a commit first waits.
  ASSERT_TRUE(eventually([&] {
    auto probe = std::async(std::launch::async, [&] { database.sql("CREATE TABLE public.t (); DROP TABLE public.t"); });
    bool waited = false;
    while (probe.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) {
      waited = !database.sql(cancel).empty() || waited;
    }
    return waited;
  }));

  auto cancelled =
      std::async(std::launch::async, [&] { return eventually([&] { return !database.sql(cancel).empty(); }); });
  EXPECT_TRUE(std::holds_alternative<core::Failure>(store.ask(append)));
  EXPECT_TRUE(cancelled.get());
}

TEST_F(PostgresPooler, AMissingStandbyCostsAnAgentTwoConnectionsAtMost) {
  const AgentProcess agent(url);
  PlainClient client(agent);
  ASSERT_TRUE(client.put("/a", "1"));
  set_postgres(database, "synchronous_standby_names", "absent");
  EXPECT_LE(most_connections(database, client), 2);
  set_postgres(database, "synchronous_standby_names", "");
  EXPECT_TRUE(client.put("/a", "2")) << agent.log();
}

TEST_F(PostgresPooler, OneThatIsRepointedUnderALiveConnectionIsNoticed) {
  BlockingStore store({.url = url});
  store.join();
  Database standby({.engine = Engine::kPostgres, .standby_of = &database});
  ASSERT_EQ(standby.value("SELECT pg_promote()"), "t");
  const core::Append append = store.batch({add("/a")});
  files.write("pgbouncer.ini", configuration(standby));
  pooler.signal(SIGHUP);
  ASSERT_TRUE(eventually([&] { return agent_connections(database).empty(); }));
  EXPECT_THAT(std::get<core::Failure>(store.ask(append)).message, HasSubstr("not the one that this agent joined"));
  const core::Joined joined = store.join();
  EXPECT_EQ(std::tuple(joined.head, joined.failovers), std::tuple(0, 1));
}

TEST_F(PostgresPooler, APollIsSkippedUntilACommitBreaksAnInterest) {
  BlockingStore writer({.url = url}, 1);
  BlockingStore poller({.url = url}, 2);
  writer.join();
  poller.join();
  poller.watch({{.key = "/watched"}});
  const auto poll = [&](core::Revision after) {
    return poller.call(core::Read{.after = after, .only_if_woken = true});
  };
  writer.commit({add("/other")});
  EXPECT_TRUE(poll(0).skipped);
  writer.commit({add("/watched")});
  EXPECT_EQ(poll(0).events.size(), 2);
  EXPECT_TRUE(poll(2).skipped);
  EXPECT_FALSE(poll(1).skipped);
  poller.watch({{.key = "/other"}});
  EXPECT_FALSE(poll(0).skipped);
}

TEST_F(PostgresPooler, NothingLeaksToItsOtherClients) {
  BlockingStore store({.url = url});
  store.watch();
  store.join();
  store.commit({add("/a")});
  store.call(core::Heartbeat{});
  store.compact();
  for (int server_connection = 0; server_connection < 3; ++server_connection) {
    EXPECT_EQ(run_on_postgres(url,
                              "SELECT name FROM pg_settings WHERE source = 'session' "
                              "AND name NOT IN ('application_name', 'client_encoding') AND setting <> 'serializable' "
                              "UNION SELECT name FROM pg_prepared_statements UNION SELECT pg_listening_channels()"),
              Rows{});
  }
}

}  // namespace
}  // namespace muster::test
