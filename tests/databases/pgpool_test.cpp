// Pgpool-II in front of a primary and a standby. It sends what looks like a read to the standby, or to its cache.
#include <unistd.h>

#include <csignal>

#include "libclient/wire/lock_messages.h"
#include "tests/databases/fixture.h"

namespace muster::test {
namespace {

class PostgresPgpool : public testing::TestWithParam<std::string> {
 protected:
  PostgresPgpool() {
    if (const auto user = unprivileged_user()) require(chown(files.path().c_str(), user->uid, user->gid) == 0, "chown");
    pgpool.emplace(Command{.args = {"/usr/sbin/pgpool", "-n", "-f", files.write("pgpool.conf", configuration()), "-F",
                                    files.write("pcp.conf", "")},
                           .user = unprivileged_user(),
                           .directory = files.path()});
    const auto reads_from_standby = [&] {
      try {
        return run_on_postgres(url, "SELECT current_setting('transaction_read_only')") == Rows{{"on"}};
      } catch (const std::runtime_error&) {
        return false;
      }
    };
    EXPECT_TRUE(eventually(reads_from_standby)) << pgpool->err();
  }

  ~PostgresPgpool() override {
    // Unlike SIGKILL, this lets it give back its shared memory.
    pgpool->signal(SIGINT);
    pgpool->wait();
  }

  /// The weights send every read to the standby, and the test's parameter turns the query cache on or off.
  std::string configuration() const {
    // Before PostgreSQL 14, libpq asks with a query whether the server is writable, and that must sometimes reach it.
    const int primary_weight = std::stoi(primary.value("SHOW server_version_num")) < 140'000 ? 1 : 0;
    return fmt::format(
        "backend_clustering_mode = 'streaming_replication'\n"
        "listen_addresses = '127.0.0.1'\nport = {0}\npcp_listen_addresses = ''\nnum_init_children = 8\n"
        "socket_dir = '{1}'\npcp_socket_dir = '{1}'\nlogdir = '{1}'\npid_file_name = '{1}/pid'\n"
        "memqcache_oiddir = '{1}/oids'\npool_passwd = ''\nsr_check_user = 'muster'\n"
        "backend_hostname0 = '127.0.0.1'\nbackend_port0 = {2}\nbackend_weight0 = {5}\n"
        "backend_hostname1 = '127.0.0.1'\nbackend_port1 = {3}\nbackend_weight1 = 1\nmemory_cache_enabled = {4}\n",
        port, files.path(), primary.port(), standby.port(), GetParam(), primary_weight);
  }

  void pause_the_standby() const {
    standby.sql("SELECT pg_wal_replay_pause()");
    ASSERT_TRUE(eventually([&] { return standby.value("SELECT pg_is_wal_replay_paused()") == "t"; }));
  }

  Database primary{{.engine = Engine::kPostgres}};
  Database standby{{.engine = Engine::kPostgres, .standby_of = &primary}};
  TempDir files;
  int port = free_port();
  std::string url = primary.url_through(port);
  std::optional<Process> pgpool;
};

TEST_P(PostgresPgpool, AnAgentSeesThePrimaryWhileTheStandbyIsBehind) {
  const AgentProcess direct(primary.url());
  PlainClient holder(direct);
  ASSERT_TRUE(holder.put("/a", "stale"));
  ASSERT_TRUE(eventually([&] {
    return standby.sql("SELECT FROM pg_class WHERE relname = 'muster_record'").size() == 1 &&
           standby.value("SELECT count(*) FROM muster_record") == "1";
  }));
  EXPECT_EQ(PlainClient(AgentProcess(url)).get("/a"), "stale");
  pause_the_standby();
  ASSERT_TRUE(holder.put("/a", "fresh"));
  ASSERT_TRUE(holder.call(wire::Lock{.handle = base::LockHandle{1}, .key = "/lock"}));
  ASSERT_TRUE(eventually([&] {
    return primary.value("SELECT revision = (SELECT max(last_revision) FROM muster_log) FROM muster_checkpoint") == "t";
  }));

  const AgentProcess pooled(url);
  PlainClient client(pooled);
  EXPECT_EQ(client.get("/a"), "fresh");
  const auto locks = client.call(wire::Locks{});
  ASSERT_TRUE(locks);
  EXPECT_EQ(locks->locks.size(), 1);
  for (const char* value : {"1", "2", "3"}) {
    ASSERT_TRUE(holder.put("/b", value));
    EXPECT_EQ(client.get("/b"), value);
    EXPECT_EQ(client.get("/b"), value);
  }

  ASSERT_TRUE(client.call(wire::Watch{.watch = base::WatchId{1}, .path = "/c"}));
  ASSERT_TRUE(holder.put("/c", "watched"));
  EXPECT_TRUE(client.notification<wire::Event>());
}

TEST_P(PostgresPgpool, AnAgentCreatesTheTablesAndJudgesThePrimary) {
  pause_the_standby();
  EXPECT_TRUE(serves(url));
  EXPECT_TRUE(serves(url));
  set_postgres(primary, "fsync", "off");
  EXPECT_THAT(refusal(url), HasSubstr("fsync=off"));
}

INSTANTIATE_TEST_SUITE_P(Cache, PostgresPgpool, testing::Values("off", "on"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace muster::test
