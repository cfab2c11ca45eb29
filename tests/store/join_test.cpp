#include <future>

#include "tests/store/fixture.h"

namespace muster::test {
namespace {

using Joining = StoreTest;

TEST_F(Joining, GivesEveryAgentOfANamespaceTheSameRegistry) {
  one.commit({add("/a"), add("/b")});
  const core::Joined joined = two.join();
  EXPECT_EQ(joined.registry, one.join().registry);
  EXPECT_EQ(joined.head, 2);
  EXPECT_EQ(joined.oldest, 0);
  const auto now = std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
  EXPECT_NEAR(static_cast<double>(joined.now_ms), static_cast<double>(now), 60'000);
}

TEST_F(Joining, NamespacesThatDifferInCaseOrSpacesShareNothing) {
  one.commit({add("/a")});
  for (const std::string& space :
       {"S" + options.namespace_name.substr(1), options.namespace_name + " ", std::string("it's \\ ☃")}) {
    BlockingStore other({.url = options.url, .namespace_name = space});
    const core::Joined joined = other.join();
    EXPECT_EQ(joined.head, 0);
    EXPECT_NE(joined.registry, one.join().registry);
  }
}

TEST_F(Joining, FencesTheAgentsEarlierConnection) {
  BlockingStore successor(options, 1);
  successor.caller.epoch = 5;
  successor.join();
  EXPECT_EQ(one.call(one.batch({add("/a")})).outcome, Outcome::kFenced);
  EXPECT_TRUE(one.call(core::Heartbeat{.heartbeat_count = 9}).fenced);
  one.join();  // With a lower epoch than the successor's, which stands.
  EXPECT_EQ(one.call(one.batch({add("/a")})).outcome, Outcome::kFenced);
  EXPECT_EQ(successor.commit({add("/a")}).revision, 1);
}

TEST_F(Joining, NeverLowersTheHeartbeatCount) {
  one.call(core::Heartbeat{.heartbeat_count = 9});
  one.join();
  EXPECT_EQ(two.call(core::Heartbeat{.only = one.caller.agent}).agents.at(0).heartbeat_count, 9);
}

TEST_F(Joining, AHeartbeatGivesTheAgentsAndTheLog) {
  one.commit({add("/a", "1")});
  one.call(core::Heartbeat{.heartbeat_count = 3, .applied = 1});
  const core::HeartbeatResult result = two.call(core::Heartbeat{.heartbeat_count = 8});
  EXPECT_FALSE(result.fenced);
  EXPECT_THAT(shown(result.log.events), ElementsAre("1 /a=1"));
  ASSERT_EQ(result.agents.size(), 2);
  const core::AgentRow& row = result.agents[0];
  EXPECT_EQ(std::tie(row.agent, row.heartbeat_count, row.applied, row.host, row.pid, row.version),
            std::tuple(one.caller.agent, 3, 1, "host", 7, "1.2"));
  EXPECT_GE(row.heartbeat_ms, row.started_ms);
  EXPECT_GT(row.started_ms, 0);
  EXPECT_EQ(result.agents[1].heartbeat_count, 8);
  EXPECT_THAT(two.call(core::Heartbeat{.heartbeat_count = 8, .only = core::AgentId{99}}).agents, IsEmpty());
}

TEST_F(Joining, NotificationsComeWheneverTheStoreSaysThatTheyDo) {
  two.watch();
  const bool promised = two.call(core::Read{}).notifications;
  EXPECT_EQ(promised, database.engine() == Engine::kPostgres);
  two.commit({add("/own")});
  EXPECT_EQ(two.notifications(), 0);
  one.commit({add("/a")});
  EXPECT_TRUE(eventually([&] { return two.notifications() == (promised ? 1 : 0); }));
}

/// For tests that need tables of their own.
class Schema : public testing::Test {
 protected:
  ~Schema() override { database.fresh(); }

  Database& database = Database::shared();
  store::Options options{.url = database.fresh()};
};

TEST_F(Schema, TenAgentsCreateItAtOnce) {
  std::vector<std::future<core::RegistryId>> agents;
  for (int agent = 1; agent <= 10; ++agent) {
    agents.push_back(
        std::async(std::launch::async, [&, agent] { return BlockingStore(options, agent).join().registry; }));
  }
  const core::RegistryId registry = agents[0].get();
  for (std::size_t index = 1; index < agents.size(); ++index) EXPECT_EQ(agents[index].get(), registry);
}

TEST_F(Schema, ANewerOneIsUsedOnlyIfItSaysThatItIsCompatible) {
  BlockingStore store(options);
  store.join();
  store.commit({add("/a")});
  database.sql("INSERT INTO muster_schema VALUES (98, 2)");
  EXPECT_EQ(store.join().head, 1);

  database.sql("INSERT INTO muster_schema VALUES (99, 99)");
  const auto failure = std::get<core::Failure>(store.try_join());
  EXPECT_TRUE(failure.fatal);
  EXPECT_THAT(failure.message, HasSubstr("version 99, too new"));
  EXPECT_EQ(database.value("SELECT count(*) FROM muster_data"), "1");
}

TEST_F(Schema, IsLeftAloneWhenMigrationIsOff) {
  BlockingStore strict({.url = options.url, .migrate = store::Migrate::kNever});
  const auto failure = std::get<core::Failure>(strict.try_join());
  EXPECT_TRUE(failure.fatal);
  EXPECT_THAT(failure.message, HasSubstr("muster-agent migrate"));
  BlockingStore(options).join();
  EXPECT_EQ(strict.join().head, 0);
}

}  // namespace
}  // namespace muster::test
