// The parts of the store's contract that keep a fleet cheap: interests, silences, and the sizes that bound it.
#include "agent/core/model/formats/lock_record.h"
#include "agent/core/model/formats/markers.h"
#include "tests/store/fixture.h"
#include "tests/support/eventually.h"

namespace muster::test {
namespace {

using On = core::Dependency::On;

class Fleet : public StoreTest {
 protected:
  static core::HeartbeatResult beat(BlockingStore& store, std::int64_t count, core::AgentId only = {},
                                    std::vector<core::Heartbeat::SilentAgent> silent = {}) {
    return store.call(core::Heartbeat{.heartbeat_count = count, .only = only, .silent = std::move(silent)});
  }

  /// Declares the second agent's interests, and gives the page that the declaring call read.
  core::LogPage declare(std::vector<core::Dependency> interests) {
    two.interests = std::make_shared<const std::vector<core::Dependency>>(std::move(interests));
    return two.call(core::Read{});
  }

  /// Commits the change, and says whether the second agent hears of it by whichever means the store has.
  bool wakes(core::Event change) {
    const core::LogPage before = two.call(core::Read{});
    const int heard = two.notifications();
    one.commit({std::move(change)});
    if (!before.notifications) return !two.call(core::Read{.after = before.head, .only_if_woken = true}).skipped;
    // A notification that was sent comes before the answer to a later call.
    one.call(core::Read{});
    two.call(core::Read{});
    return two.notifications() > heard;
  }
};

TEST_F(Fleet, ACommitWakesOnlyAnAgentThatHasDeclaredAnInterestInIt) {
  declare({{On::kRecord, core::Kind::kData, "/cfg"},
           {On::kPrefix, core::Kind::kData, "/cfg/"},
           {On::kPrefix, core::Kind::kJob}});
  EXPECT_TRUE(wakes(add("/cfg")));
  EXPECT_TRUE(wakes(update("/cfg")));
  EXPECT_TRUE(wakes(add("/cfg/a/b")));
  EXPECT_TRUE(wakes(change(core::Action::kAdd, {.kind = core::Kind::kJob, .key = "any"})));
  EXPECT_FALSE(wakes(add("/cfg2")));
  EXPECT_FALSE(wakes(change(core::Action::kAdd, {.kind = core::Kind::kLock, .key = "/cfg/a"})));

  declare({{On::kPrefix, core::Kind::kData, "/other/"}});
  EXPECT_FALSE(wakes(erase("/cfg")));
  EXPECT_TRUE(wakes(add("/other/%_'")));
  two.join();
  EXPECT_TRUE(wakes(erase("/other/%_'")));
}

TEST_F(Fleet, ASpooledChangeWakesToo) {
  const core::LogPage before = declare({{On::kPrefix, core::Kind::kData, "/cfg/"}});
  core::Append append = one.batch({add("/last")});
  one.call(core::Spool{append.batch, 0, {add("/cfg/spooled")}});
  append.spooled = 1;
  ASSERT_EQ(one.call(append).outcome, Outcome::kCommitted);
  if (before.notifications) {
    EXPECT_TRUE(eventually([&] { return two.notifications() > 0; }));
  } else {
    EXPECT_FALSE(two.call(core::Read{.only_if_woken = true}).skipped);
  }
}

TEST_F(Fleet, ASilenceIsKeptAndShownToAllUntilTheCountMoves) {
  const core::AgentId reaper = one.caller.agent;
  const core::AgentId quiet = two.caller.agent;
  beat(two, 10);
  beat(one, 10, {}, {{quiet, 9, {7000, 3}}});
  EXPECT_EQ(beat(one, 11, reaper).agents.size(), 1);

  beat(one, 12, {}, {{quiet, 10, {8000, 4}}});
  const std::vector<core::AgentRow> rows = beat(one, 13, reaper).agents;
  ASSERT_EQ(rows.size(), 2);
  EXPECT_EQ(rows[1].silence.duration_ms, 8000);
  EXPECT_EQ(rows[1].silence.as_of, 4);

  beat(two, 11);
  EXPECT_EQ(beat(one, 14, reaper).agents.size(), 1);
  beat(one, 15, {}, {{quiet, 11, {9000, 5}}});
  two.join();
  EXPECT_EQ(beat(one, 16, reaper).agents.size(), 1);
}

TEST_F(Fleet, EveryAgentLearnsTheLeastCapacity) {
  one.capacity_bytes = 5000;
  two.capacity_bytes = 3000;
  one.join();
  two.join();
  one.compact();
  EXPECT_EQ(beat(one, 10, one.caller.agent).least_capacity_bytes, 3000);
}

TEST_F(Fleet, ALogThatIsTooLargeIsPrunedWhateverItsAge) {
  const std::string value(base::kMiB / 2, 'x');
  for (int index = 0; index < 20; ++index) one.commit({index == 0 ? add("/k", value) : update("/k", value)});
  one.compact();
  EXPECT_GE(beat(one, 10).log_bytes, 20 * std::ssize(value));
  EXPECT_EQ(one.call(core::Read{20}).oldest, 0);

  while (one.call(core::Compact{.keep_bytes = 3 * base::kMiB}).more) continue;
  EXPECT_THAT(one.call(core::Read{20}).oldest, testing::AllOf(testing::Ge(14), testing::Le(17)));
}

TEST_F(Fleet, AReadMayAskForASmallPage) {
  for (int commit = 0; commit < 10; ++commit) one.commit(many_adds(10, 10 * commit));
  const core::LogPage page = two.call(core::Read{.max_events = 25});
  EXPECT_THAT(page.events.size(), testing::AllOf(testing::Ge(25), testing::Le(30)));
  EXPECT_TRUE(page.more);
}

TEST_F(Fleet, TheCheckpointAndTheViewKnowEachKeysLineage) {
  const auto in_view = [&] {
    return database.sql("SELECT data_key, created_revision, version FROM muster_data WHERE namespace = '" +
                        options.namespace_name + "' ORDER BY data_key");
  };
  one.commit({add("/kept"), add("/again"), update("/kept"), update("/again")});
  one.compact();
  one.commit({update("/kept"), erase("/again"), add("/again"), add("/new")});
  one.commit({update("/again"), update("/kept")});
  const Rows expected{{"/again", "7", "2"}, {"/kept", "1", "4"}, {"/new", "8", "1"}};
  EXPECT_EQ(in_view(), expected);

  one.compact();
  EXPECT_EQ(in_view(), expected);
  const std::vector<core::Event> log = one.log_after(0);
  Rows scanned;
  for (const core::Record& record : two.scan().records) {
    const auto [created, created_ms, version] = record.lineage();
    scanned.push_back({std::string(record.key()), std::to_string(created), std::to_string(version)});
    EXPECT_EQ(created_ms, log.at(std::max<core::Revision>(created, 1) - 1).record.time_ms());
  }
  EXPECT_EQ(scanned, expected);
}

TEST_F(Fleet, TheViewsKnowOfOmittedValuesAndOfAPause) {
  const std::string where = " WHERE namespace = '" + options.namespace_name + "'";
  const auto contender = [](const char* lock) {
    return change(core::Action::kAdd, {.kind = core::Kind::kLock,
                                       .key = core::lock_record_key(lock, core::SessionId{1}, core::LockHandle{1}),
                                       .detail = core::lock_detail({})});
  };
  one.commit({add("/k", "v"),
              change(core::Action::kDelete, {.key = "/k", .detail = R"({"omitted":true,"cause":"expired"})"})});
  EXPECT_EQ(database.value("SELECT cause FROM muster_data_change_event" + where + " AND data_value IS NULL"),
            "expired");

  const core::RecordFields pause{.kind = core::Kind::kMarker, .key = core::kPauseKey, .detail = "{}"};
  one.commit({contender("/before"), change(core::Action::kAdd, pause), contender("/during")});
  EXPECT_EQ(database.sql("SELECT lock_key FROM muster_lock" + where + " AND held"), Rows{{"/before"}});
  one.commit({change(core::Action::kDelete, pause)});
  EXPECT_EQ(database.value("SELECT count(*) FROM muster_lock" + where + " AND held"), "2");
}

}  // namespace
}  // namespace muster::test
