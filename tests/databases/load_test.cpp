#include "tests/databases/tenant.h"
#include "tests/support/tcp_proxy.h"

namespace muster::test {
namespace {

class Load : public OnServer {
 protected:
  Load() {
    start(either<std::vector<std::string>>(
        {"shared_preload_libraries=pg_stat_statements", "pg_stat_statements.track=all", "autovacuum=off"}, {}));
    if (postgres()) database->sql("CREATE EXTENSION pg_stat_statements");
  }

  /// What the server has read so far: blocks on PostgreSQL, rows on MySQL.
  std::int64_t work() const {
    std::int64_t total = 0;
    const std::string query = either("SELECT query, shared_blks_hit + shared_blks_read FROM pg_stat_statements",
                                     "SHOW GLOBAL STATUS LIKE 'Handler_read%'");
    for (const auto& row : database->sql(query)) total += std::stoll(row[1]);
    return total;
  }

  std::int64_t work_of(const std::function<void()>& action) const {
    const std::int64_t start = work();
    const std::int64_t before = work();
    action();
    return work() - before - (before - start);  // Asking is work too.
  }

  std::int64_t count(const std::string& table) const {
    return std::stoll(database->value("SELECT count(*) FROM " + table));
  }
};

TEST_P(Load, ACallsWorkDoesNotGrowWithTheTables) {
  BlockingStore one({.url = database->url()}, 1);
  BlockingStore two({.url = database->url()}, 2);
  one.join();
  two.join();
  const auto every_call = [&] {
    core::Append append = one.batch({update("/a"), erase("/b")});
    append.dependencies = {{.key = "/a"}, {.on = core::Dependency::On::kPrefix, .key = "/c/"}};
    two.commit({add("/b")});
    EXPECT_EQ(one.call(append).outcome, Outcome::kCommitted);
    EXPECT_EQ(two.call(core::Heartbeat{.after = append.base.revision}).log.events.size(), 3);
    one.compact();
    EXPECT_EQ(one.scan(core::Kind::kData, "/z").records.size(), 0);
  };
  std::int64_t small = 0;
  for (int round = 0; round < 8; ++round) small = work_of(every_call);  // By now the plans are cached.

  core::Append append = one.batch({});
  for (std::size_t first = 0; first < 30'000; first += 20, append.base.revision += 20) {
    append.changes = many_adds(20, first, std::string(200, 'v'));
    ASSERT_EQ(one.call(append).outcome, Outcome::kCommitted);
    append.base.batch = append.batch;
  }
  one.compact();
  every_call();
  EXPECT_LT(work_of(every_call), small + 400);

  // A view needs the checkpoint and the log after it, but not the log before it.
  database->sql("DELETE FROM muster_record");
  if (postgres()) database->sql("VACUUM ANALYZE");
  EXPECT_LT(work_of([&] { EXPECT_EQ(count("muster_data"), 0); }), 400);
}

TEST_P(Load, AHundredThousandChangesCommitAtOnceAndAreLoaded) {
  BlockingStore store({.url = database->url()});
  store.join();
  core::Append append = store.batch({});
  for (; append.spooled < 100'000; append.spooled += 5'000) {
    store.call(core::Spool{append.batch, append.spooled, many_adds(5'000, append.spooled, std::string(256, 'v'))});
  }
  ASSERT_EQ(store.call(append).log.head, 100'000);
  store.compact(std::numeric_limits<std::int64_t>::max());
  std::size_t loaded = 0;
  for (core::RecordPage page{.more = true}; page.more; loaded += page.records.size()) {
    page = store.scan(core::Kind::kData, std::string(page.records.empty() ? "" : page.records.back().key()));
  }
  EXPECT_EQ(loaded, 100'000);
  EXPECT_EQ(count("muster_log WHERE last_revision > 0"), 1);
}

TEST_P(Load, EachCallIsOneRoundTrip) {
  TcpProxy proxy(database->port());
  BlockingStore store({.url = database->url_through(proxy.port())});
  store.join();
  for (const bool prepared : {false, true}) {
    for (const What& what :
         {What(store.batch({add("/a")})), What(core::Read{}), What(core::Heartbeat{}), What(core::Compact{})}) {
      const std::size_t before = proxy.requests();
      std::visit([&store](const auto& request) { store.call(request); }, what);
      if (prepared) {
        EXPECT_EQ(proxy.requests() - before, 1) << what.index();
      }
    }
  }
}

TEST_P(Load, WhileTheCounterRowIsHeldAppendsAreBusyAndAllElseGoesOn) {
  BlockingStore store({.url = database->url()});
  store.join();
  store.commit({add("/a")});
  {
    const OpenSession holder(*database, either("SELECT pg_advisory_xact_lock(registry) FROM muster_counter",
                                               "BEGIN; SELECT registry FROM muster_counter FOR UPDATE"));
    EXPECT_EQ(store.call(store.batch({add("/b")})).outcome, Outcome::kBusy);
    EXPECT_FALSE(store.call(core::Heartbeat{.heartbeat_count = 1}).fenced);
    store.compact();
    EXPECT_EQ(store.scan().records.size(), 1);
  }
  EXPECT_TRUE(eventually([&] { return store.call(store.batch({add("/b")})).outcome == Outcome::kCommitted; }));
}

TEST_P(Load, PruningResumesAfterItFailsAndTheLogLevelsOff) {
  run_checked({{built("muster-agent"), "migrate", "--db", database->url()}});
  database->sql(
      either("CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'planted'; END $$;"
             "CREATE TRIGGER fail BEFORE DELETE ON muster_log FOR EACH ROW EXECUTE FUNCTION fail()",
             "CREATE TRIGGER fail BEFORE DELETE ON muster_log FOR EACH ROW "
             "SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'planted'"));
  const AgentProcess agent(database->url(), {.flags = {"--event-retention", "1s"}});
  PlainClient client(agent);
  for (int index = 0; index < 100; ++index) ASSERT_TRUE(client.put("/a", std::to_string(index)));
  ASSERT_TRUE(eventually([&] { return testing::Value(agent.log(), HasSubstr("planted")); })) << agent.log();
  EXPECT_TRUE(client.put("/a", "still served"));
  EXPECT_GE(count("muster_log"), 100);

  database->sql("DROP TRIGGER fail" + either(" ON muster_log", ""));
  EXPECT_TRUE(eventually([&] { return count("muster_log WHERE last_revision > 0") == 1; })) << agent.log();
  EXPECT_EQ(database->value("SELECT data_text FROM muster_data"), "still served");
}

MUSTER_ON_BOTH_SERVERS(Load);

}  // namespace
}  // namespace muster::test
