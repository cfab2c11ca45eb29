// A1, A4 and A5, and the calls for operators.
#include <sys/resource.h>
#include <unistd.h>

#include <thread>

#include "tests/integration/registry.h"
#include "tests/support/tcp_proxy.h"

namespace muster::test {
namespace {

using Operators = Registry;

TEST_F(Operators, SeeAgentsSessionsAndLockQueues) {
  const Client far = connect(far_agent(), {.name = "far"});
  const Lock holder(far, "/l");
  const Lock waiter(client_, "/l");
  ASSERT_OK(holder.acquire());
  ASSERT_OK(waiter.acquire(kForever, {.done = [](const muster_result& /*result*/) {}}));
  ASSERT_TRUE(queue_reaches(client_, "/", 2));

  const Result locks = client_.locks("/");
  EXPECT_STREQ(locks->locks[0].entry.author.name, "far");
  EXPECT_EQ(locks->locks[0].entry.revision, holder.token());
  EXPECT_TRUE(locks->locks[0].held);
  EXPECT_FALSE(locks->locks[1].held);
  EXPECT_EQ(client_.sessions()->count, 2U);
  EXPECT_EQ(client_.agents()->count, 2U);
  const Result status = client_.status();
  EXPECT_TRUE(status->agent->ready);
  EXPECT_STREQ(status->agent->namespace_name, "default");
  EXPECT_EQ(status->agent->registry, far.status()->agent->registry);
}

TEST_F(Operators, SeeAtOnceThatAnAgentHasStopped) {
  far_agent().stop();
  const Result agents = client_.agents();
  ASSERT_EQ(agents->count, 2U);
  EXPECT_NE(agents->agents[0].alive, agents->agents[1].alive);
}

TEST_F(Operators, SeeTheStateWithPlainSql) {
  const Lock lock(client_, "/l");
  const std::string token = std::to_string(lock.acquire().or_throw()->token);
  ASSERT_OK(client_.put("/a", "1"));
  ASSERT_OK(client_.put("/a", "2"));
  EXPECT_EQ(database_.sql("SELECT data_key, data_text, client_name FROM muster_data"), (Rows{{"/a", "2", "tester"}}));
  EXPECT_EQ(database_.sql("SELECT lock_key, token FROM muster_lock"), (Rows{{"/l", token}}));
  EXPECT_EQ(database_.sql("SELECT client_name, pid, timeout_ms FROM muster_client_heartbeat "
                          "WHERE last_heartbeat_at IS NOT NULL"),
            (Rows{{"tester", std::to_string(getpid()), "30000"}}));
  EXPECT_EQ(database_.sql("SELECT event_type, data_text FROM muster_data_change_event ORDER BY revision"),
            (Rows{{"add", "1"}, {"update", "2"}}));
}

TEST_F(Operators, NamespacesShareNothing) {
  const AgentProcess other_agent(url_, {.flags = {"--namespace", "other"}});
  const Client other = connect(other_agent);
  const Lock ours(client_, "/l");
  ASSERT_OK(ours.acquire());
  ASSERT_OK(client_.put("/a", "ours"));
  EXPECT_THAT(other.get("/a"), Is(MUSTER_NOT_FOUND));
  EXPECT_EQ(other.sessions()->count, 0U);
  EXPECT_OK(Lock(other, "/l").acquire(0ms));
  ASSERT_OK(other.erase("/", {.flags = MUSTER_RECURSIVE | MUSTER_ALL}));
  EXPECT_EQ(client_.get("/a").value(), "ours");
}

TEST(Fleet, AThousandClientsShareOneConnectionAndHeartbeatAndSurviveARestart) {
  constexpr std::size_t kClients = 1000;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &files), 0);

  Database& database = Database::shared();
  std::string url = database.fresh();
  std::optional<TcpProxy> proxy;
  if (database.engine() != Engine::kSqlite) url = database.url_through(proxy.emplace(database.port()).port());
  AgentProcess agent(url);
  std::vector<Client> clients;
  clients.reserve(kClients);
  while (clients.size() < kClients) {
    const std::string key = "/fleet/" + std::to_string(clients.size());
    ASSERT_OK(clients.emplace_back(connect(agent)).register_key(key, ""));
  }

  const std::string table = database.engine() == Engine::kPostgres ? "muster_last_heartbeat" : "muster_agent";
  const auto beats = [&] { return std::stol(database.value("SELECT sum(heartbeat_count) FROM " + table)); };
  const std::int64_t revision = clients[0].get("/fleet/0")->revision;
  const std::int64_t start_ms = muster_now_ms();
  const long beats_before = beats();
  const std::size_t requests_before = proxy ? proxy->requests() : 0;
  ASSERT_TRUE(eventually([&] { return beats() >= beats_before + 2; }));
  const long beats_made = beats() - beats_before;
  const auto intervals = (muster_now_ms() - start_ms) / 1000 + 2;
  EXPECT_LE(beats_made, intervals);
  if (proxy) {
    EXPECT_EQ(proxy->connections(), 1U);
    EXPECT_LE(proxy->requests() - requests_before, static_cast<std::size_t>(5 * intervals));
  }
  EXPECT_EQ(clients[0].get("/fleet/0")->revision, revision);

  agent.restart();
  for (const Client& client : clients) ASSERT_TRUE(eventually([&] { return client.state() == MUSTER_RECONNECTED; }));
  EXPECT_EQ(keys_of(clients[0], "/fleet").size(), kClients);
  EXPECT_EQ(database.value("SELECT count(*) FROM muster_data_change_event"), std::to_string(kClients));
}

}  // namespace
}  // namespace muster::test
