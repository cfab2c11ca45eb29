#include <future>
#include <list>

#include "tests/databases/fixture.h"

namespace muster::test {
namespace {

using Settings = OnServer;

TEST_P(Settings, TheServersDefaultsChangeNoResult) {
  start(either<std::vector<std::string>>(
      {"default_transaction_isolation=serializable", "synchronous_commit=off", "timezone=<+1245>-12:45",
       "standard_conforming_strings=off", "bytea_output=escape", "datestyle=German", "client_encoding=SJIS",
       "lock_timeout=1ms", "work_mem=64kB", "enable_indexscan=off", "plan_cache_mode=force_custom_plan"},
      {"transaction-isolation=SERIALIZABLE", "character-set-server=gbk", "loose-skip-character-set-client-handshake",
       "default-time-zone=+12:45", "sql-mode=ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH,ONLY_FULL_GROUP_BY",
       "max-allowed-packet=4M", "default-storage-engine=MyISAM", "completion-type=CHAIN", "max-sort-length=64",
       "init-connect=SET autocommit = 0, sql_select_limit = 0, sql_safe_updates = 1"}));
  std::string hostile = database->url();
  if (postgres()) {
    database->sql("CREATE DATABASE muster_1_latin TEMPLATE template0 ENCODING 'LATIN1'");
    hostile += "_latin";
  } else {
    // init_connect is not run for administrators.
    create_user("", "");
    database->sql("GRANT ALL ON " + database->name() + ".* TO muster_agent");
    hostile = url("muster_agent");
  }

  BlockingStore store({.url = hostile, .namespace_name = "☃"});
  const auto now = std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
  EXPECT_NEAR(static_cast<double>(store.join().now_ms), static_cast<double>(now), 60'000);
  const std::string largest(base::kMaxValueBytes, '\\');
  const std::string stem(200, 'k');
  const std::vector<core::Event> changes{add("/A", "\xbf' OR 1"), add("/a", "\xbf\\"),   add("/a ", largest),
                                         add("/" + stem + "1"),   add("/" + stem + "2"), add("/😀", "'")};
  store.commit(changes);
  const std::vector<core::Event> logged = store.log_after(0);
  store.compact();
  const std::vector<core::Record> scanned = store.scan().records;
  ASSERT_EQ(std::tuple(logged.size(), scanned.size()), std::tuple(changes.size(), changes.size()));
  for (std::size_t index = 0; index < changes.size(); ++index) {
    for (const core::Record& record : {logged[index].record, scanned[index]}) {
      EXPECT_EQ(record.key(), changes[index].record.key());
      EXPECT_TRUE(record.value() == changes[index].record.value()) << record.key();
    }
  }
  EXPECT_THAT(contend({hostile}), testing::IsEmpty());
}

TEST_P(Settings, TenAgentsStartAtOnceOnAnEmptyDatabase) {
  start();
  std::list<AgentProcess> agents;
  for (int count = 0; count < 10; ++count) agents.emplace_back(database->url(), AgentOptions{.wait = false});
  for (AgentProcess& agent : agents) agent.wait_until_ready();
  ASSERT_TRUE(PlainClient(agents.front()).put("/a", "1"));
  for (const AgentProcess& agent : agents) EXPECT_EQ(PlainClient(agent).get("/a"), "1");
}

MUSTER_ON_BOTH_SERVERS(Settings);

TEST(PostgresSearchPath, AgentsFindTheSameTablesUnlessTheUrlSaysOtherwise) {
  const Database database({.engine = Engine::kPostgres});
  const auto registry = [](const std::string& url) { return BlockingStore({.url = url}).join().registry; };
  const core::RegistryId first = registry(database.url());
  database.sql(R"(CREATE SCHEMA "Other one"; ALTER ROLE muster SET search_path = "Other one")");
  EXPECT_EQ(registry(database.url()), first);
  EXPECT_NE(registry(database.url() + "?options=-csearch_path%3D%22Other%5C%20one%22"), first);

  // With two sets of tables, a search path that leads to neither must not be guessed at.
  database.sql("ALTER ROLE muster SET search_path = nowhere");
  EXPECT_THAT(refusal(database.url()), HasSubstr("several schemas"));
}

TEST(MysqlSettings, ContendingWithSnapshotIsolationOnShowsNoError) {
  const Database database({.engine = Engine::kMariadb, .settings = {"loose-innodb-snapshot-isolation=ON"}});
  EXPECT_THAT(contend({database.url()}), testing::IsEmpty());
  // An agent hides an error from its clients by joining again, which would show here.
  EXPECT_EQ(database.value("SELECT max(epoch) FROM muster_agent"), "1");
}

TEST(MysqlSettings, ThoseThatCannotWorkAreNamed) {
  const Database database({.engine = Engine::kMariadb, .settings = {"log-bin", "server-id=1"}});
  EXPECT_TRUE(serves(database.url()));
  database.sql("SET GLOBAL binlog_format = STATEMENT");
  EXPECT_THAT(refusal(database.url()), HasSubstr("binlog_format"));
  database.sql("SET GLOBAL max_allowed_packet = 4193280");
  EXPECT_THAT(refusal(database.url()), HasSubstr("max_allowed_packet"));
}

TEST(MysqlSettings, BatchesOfAnySizeFitTheSmallestPacket) {
  const Database database({.engine = Engine::kMariadb, .settings = {"max-allowed-packet=4M"}});
  BlockingStore store({.url = database.url()});
  store.join();
  // From just under a chunk to just over, each with nearly as many dependencies as are ever sent.
  std::vector<core::Event> changes;
  for (std::size_t spare = 0; spare <= 300; spare += 100) {
    core::Append append = store.batch(many_adds(3, changes.size(), std::string(base::kMaxValueBytes - spare, '\'')));
    for (int index = 0; index < 780; ++index) append.dependencies.push_back({.key = fmt::format("/{:499}", index)});
    EXPECT_EQ(store.call(append).outcome, Outcome::kCommitted);
    changes.insert(changes.end(), append.changes.begin(), append.changes.end());
  }

  const std::vector<core::Event> logged = store.log_after(0);
  ASSERT_EQ(logged.size(), changes.size());
  for (std::size_t index = 0; index < changes.size(); ++index) {
    EXPECT_TRUE(logged[index].record.value() == changes[index].record.value()) << index;
  }
  store.compact();
  EXPECT_EQ(database.value("SELECT count(*) FROM muster_record"), std::to_string(changes.size()));
}

TEST(MysqlSettings, ADamagedChunkIsNamed) {
  const Database database({.engine = Engine::kMariadb});
  BlockingStore store({.url = database.url()});
  store.join();
  store.commit({add("/a", "value")});
  database.sql("UPDATE muster_log SET vals = 'val'");
  EXPECT_THAT([&] { store.log_after(0); }, testing::ThrowsMessage<std::runtime_error>(HasSubstr("damaged")));
}

TEST(MysqlSettings, DependenciesTooLongToSendStillConflict) {
  const Database database({.engine = Engine::kMariadb, .settings = {"max-allowed-packet=4M"}});
  BlockingStore store({.url = database.url()});
  store.join();
  core::Append append = store.batch({add("/mine")});
  for (int index = 0; index < 2'000; ++index) append.dependencies.push_back({.key = fmt::format("/{:500}", index)});
  const core::Position theirs = store.commit({add(append.dependencies.back().key)});
  EXPECT_EQ(store.call(append).outcome, Outcome::kConflict);
  append.base = theirs;
  EXPECT_EQ(store.call(append).outcome, Outcome::kCommitted);
}

}  // namespace
}  // namespace muster::test
