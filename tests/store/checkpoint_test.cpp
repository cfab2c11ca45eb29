#include <map>
#include <random>

#include "tests/store/fixture.h"

namespace muster::test {
namespace {

using Compacting = StoreTest;

TEST_F(Compacting, AppliesTheLastEventOfEachKey) {
  one.commit({add("/a", "1"), add("/b", "1"), add("/c", "1")});
  EXPECT_THAT(one.scan().records, IsEmpty());
  EXPECT_EQ(one.scan().checkpoint, core::Position{});
  one.compact();
  one.commit({update("/a", "2"), erase("/b"), erase("/c"), add("/d"), add("/c", "2")});
  const core::Position head = one.commit({update("/a", "3"), erase("/d")});
  two.compact();
  EXPECT_THAT(shown(one.scan().records), ElementsAre("9 /a=3", "8 /c=2"));
  EXPECT_EQ(one.scan().checkpoint, head);
  EXPECT_EQ(one.scan(core::Kind::kLock, "").checkpoint, head);
  EXPECT_EQ(one.join().oldest, 0);
}

TEST_F(Compacting, AScanGoesByKindAndThenByBytes) {
  const std::string longest(core::kMaxRecordKeyBytes - 1, 'k');
  const core::Event lock =
      change(core::Action::kAdd,
             {.kind = core::Kind::kLock, .key = "!", .value = "v", .detail = "{}", .owner = core::SessionId{9}});
  one.commit({lock, add("/é"), add("/a "), add("/a"), add("/B"), add(longest + "2"), add(longest + "1")});
  one.compact();
  const core::RecordPage page = one.scan();
  EXPECT_THAT(shown(page.records),
              ElementsAre("5 /B=", "4 /a=", "3 /a =", "2 /é=", "7 " + longest + "1=", "6 " + longest + "2=", "1 !=v"));
  EXPECT_FALSE(page.more);
  const core::Record& last = page.records.back();
  EXPECT_EQ(std::tuple(last.kind(), last.detail(), last.owner(), last.author()->host, last.time_ms()),
            std::tuple(core::Kind::kLock, "{}", core::SessionId{9}, "hôst", one.log_after(0)[0].record.time_ms()));
  EXPECT_THAT(shown(one.scan(core::Kind::kData, longest + "1").records), ElementsAre("6 " + longest + "2=", "1 !=v"));
  EXPECT_THAT(one.scan(core::Kind::kLock, "!").records, IsEmpty());
}

TEST_F(Compacting, ALargeBacklogTakesSeveralStepsAndPages) {
  for (std::size_t first = 0; first < 20'000; first += 5'000) one.commit(many_adds(5'000, first));
  EXPECT_TRUE(one.call(core::Compact{.cutoff_ms = kEndOfTime}).more);
  const core::Revision partway = two.scan().checkpoint.revision;
  EXPECT_LT(partway, 20'000);
  EXPECT_LE(two.join().oldest, partway);
  one.compact();

  const core::RecordPage first = one.scan();
  EXPECT_EQ(std::tuple(first.records.size(), first.more), std::tuple(core::kPageRows, true));
  const core::RecordPage second = one.scan(core::Kind::kData, std::string(first.records.back().key()));
  EXPECT_EQ(std::tuple(second.records.size(), second.more), std::tuple(core::kPageRows, false));
  EXPECT_EQ(second.records.front().key(), "/k/010000");
}

TEST_F(Compacting, PrunesUpToTheCutoffAndKeepsTheEntryBeforeIt) {
  const core::Position pruned = one.commit({add("/a")});
  const core::Position kept = one.commit({add("/b"), add("/c")});
  const std::int64_t cutoff_ms = one.log_after(2).at(0).record.time_ms() + 1;
  ASSERT_TRUE(eventually([&] { return one.call(core::Read{}).now_ms >= cutoff_ms; }));
  one.commit({add("/d")});
  one.compact(cutoff_ms);

  const core::LogPage page = two.call(core::Read{3});
  EXPECT_EQ(std::tuple(page.oldest, page.start_batch), std::tuple(3, kept.batch));
  EXPECT_THAT(shown(page.events), ElementsAre("4 /d="));
  EXPECT_EQ(two.call(core::Read{2}).start_batch, core::BatchId{});
  EXPECT_THAT(shown(two.log_after(0)), ElementsAre("3 /c=", "4 /d="));
  EXPECT_EQ(one.scan().records.size(), 4);

  core::Append append = one.batch({add("/e")});
  for (const core::Position base : {core::Position{}, pruned, {2, kept.batch}}) {
    append.base = base;
    EXPECT_EQ(one.call(append).outcome, Outcome::kConflict);
  }
  append.base = kept;
  const core::AppendResult committed = one.call(append);
  EXPECT_EQ(std::tuple(committed.outcome, committed.log.oldest), std::tuple(Outcome::kCommitted, 3));
}

TEST_F(Compacting, NeverPrunesTheHead) {
  one.compact(kEndOfTime);
  EXPECT_EQ(one.call(core::Read{}).oldest, 0);
  const core::Position head = one.commit({add("/a"), add("/b")});
  one.compact(kEndOfTime);
  one.compact(kEndOfTime);
  const core::LogPage page = one.call(core::Read{2});
  EXPECT_EQ(std::tuple(page.oldest, page.start_batch), std::tuple(2, head.batch));
  EXPECT_EQ(one.call(one.batch({add("/c")})).log.oldest, 2);
}

TEST_F(Compacting, ForgetsOnlyAnAgentWhoseCountIsUnmoved) {
  const core::Append append{.batch = core::BatchId{77}, .spooled = 1};
  two.call(core::Heartbeat{.heartbeat_count = 5});
  two.call(core::Spool{append.batch, 0, {add("/a")}});
  one.call(core::Compact{.forget = {{two.caller.agent, 4}}});
  EXPECT_EQ(one.call(core::Heartbeat{}).agents.size(), 2);
  one.call(core::Compact{.forget = {{two.caller.agent, 5}}});
  EXPECT_EQ(one.call(core::Heartbeat{}).agents.size(), 1);
  EXPECT_EQ(database.value("SELECT count(*) FROM muster_spool WHERE batch = 77"), "0");
  EXPECT_TRUE(two.call(core::Heartbeat{.heartbeat_count = 6}).fenced);
  EXPECT_EQ(two.call(two.batch({add("/a")})).outcome, Outcome::kFenced);
}

TEST_F(Compacting, TheCheckpointAndTheViewAgreeWithAModel) {
  std::mt19937 random(1);
  std::map<std::string, std::string> model;
  int revision = 0;
  for (int round = 0; round < 40; ++round) {
    std::vector<core::Event> changes;
    for (auto count = 1 + random() % 20; count > 0; --count) {
      const std::string key = fmt::format("/{}", random() % 25);
      const std::string value = std::to_string(++revision);
      if (model.contains(key) && random() % 3 == 0) {
        changes.push_back(erase(key));
        model.erase(key);
      } else {
        changes.push_back(model.contains(key) ? update(key, value) : add(key, value));
        model[key] = value;
      }
    }
    one.commit(changes);
    Rows rows;
    std::vector<std::string> lines;
    for (const auto& [key, value] : model) {
      rows.push_back({key, value});
      lines.push_back(fmt::format("{0} {1}={0}", value, key));
    }
    if (round % 3 == 0) {
      two.compact(round % 2 == 0 ? kEndOfTime : 0);
      ASSERT_EQ(shown(one.scan().records), lines);
    }
    ASSERT_THAT(
        database.sql("SELECT data_key, data_text FROM muster_data WHERE namespace = '" + options.namespace_name + "'"),
        testing::UnorderedElementsAreArray(rows));
  }
}

}  // namespace
}  // namespace muster::test
