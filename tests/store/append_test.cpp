#include <future>
#include <numeric>

#include "tests/store/fixture.h"

namespace muster::test {
namespace {

using namespace std::chrono_literals;
using core::Dependency;
using On = Dependency::On;

class Appending : public StoreTest {
 protected:
  /// The outcome of a batch with this dependency, when the other agent has committed this change since its base.
  Outcome outcome_after(core::Event other, Dependency dependency) {
    core::Append append = one.batch({add("/mine")});
    append.dependencies = {{On::kRecord, core::Kind::kData, "/untouched"}, std::move(dependency)};
    two.commit({std::move(other)});
    return one.call(append).outcome;
  }
};

TEST_F(Appending, KeepsEveryPartOfAChange) {
  std::string bytes(256, '\0');
  std::iota(bytes.begin(), bytes.end(), '\0');
  const core::AuthorPtr author = core::make_author("o'\\\"☃", "h", 3, 4);
  core::Append append = one.batch({change(core::Action::kUpdate, {core::Kind{200}, "/'; -- 😀 ", bytes, R"({"a":"\\"})",
                                                                  core::SessionId{kEndOfTime}, author}),
                                   erase("/b"), add("/c", std::string_view("'\0\xff'", 4))});
  append.changes[0].last = false;
  const core::AppendResult committed = one.call(append);
  ASSERT_EQ(committed.outcome, Outcome::kCommitted);
  EXPECT_EQ(committed.first, 1);
  EXPECT_EQ(committed.log.head, 3);
  EXPECT_THAT(committed.log.events, IsEmpty());
  EXPECT_FALSE(committed.log.more);

  const std::vector<core::Event> events = two.log_after(0);
  ASSERT_EQ(events.size(), 3);
  const auto parts = [](const core::Event& event) {
    const core::Record& record = event.record;
    return std::tuple(event.action, event.last, record.kind(), record.key(), record.value(), record.detail(),
                      record.owner(), record.author()->name);
  };
  for (int index = 0; index < 3; ++index) {
    EXPECT_EQ(parts(events[index]), parts(append.changes[index]));
    EXPECT_EQ(events[index].position(), (core::Position{index + 1, append.batch}));
    EXPECT_EQ(events[index].record.time_ms(), committed.commit_ms);
  }
}

TEST_F(Appending, AReadGivesTheStartBatchAndWhatFollowsIt) {
  const core::Position first = one.commit({add("/a"), add("/b")});
  const core::Position second = one.commit({add("/c")});
  const core::LogPage middle = two.call(core::Read{1});
  EXPECT_EQ(middle.start_batch, first.batch);
  EXPECT_THAT(shown(middle.events), ElementsAre("2 /b=", "3 /c="));
  EXPECT_FALSE(middle.more);
  EXPECT_EQ(two.call(core::Read{2}).start_batch, first.batch);
  EXPECT_EQ(two.call(core::Read{3}).start_batch, second.batch);
  EXPECT_EQ(two.call(core::Read{0}).start_batch, core::BatchId{});
  const core::LogPage beyond = two.call(core::Read{4});
  EXPECT_EQ(std::tuple(beyond.head, beyond.start_batch, beyond.events.size()), std::tuple(3, core::BatchId{}, 0));
}

TEST_F(Appending, ACommitBringsTheOthersEventsButNotItsOwn) {
  const core::Position base = one.commit({add("/base")});
  const core::Append append = one.batch({add("/mine")});
  two.commit({add("/theirs")});
  const core::AppendResult result = one.call(append);
  EXPECT_EQ(std::tuple(result.outcome, result.first, result.log.head, result.log.start_batch),
            std::tuple(Outcome::kCommitted, 3, 3, base.batch));
  EXPECT_THAT(shown(result.log.events), ElementsAre("2 /theirs="));
  EXPECT_FALSE(result.log.more);
}

TEST_F(Appending, NumbersFromTheFloor) {
  core::Append append = one.batch({add("/mine")});
  append.floor = 5'000'000'000;
  two.commit({add("/theirs")});
  const core::AppendResult result = one.call(append);
  EXPECT_EQ(result.first, 5'000'000'001);
  EXPECT_FALSE(result.log.more);
  EXPECT_THAT(shown(two.log_after(0)), ElementsAre("1 /theirs=", "5000000001 /mine="));
  EXPECT_EQ(two.call(core::Read{77}).start_batch, core::BatchId{});
}

TEST_F(Appending, EachDependencyIsBrokenByJustItsOwnEvents) {
  using enum core::Kind;
  using enum Outcome;
  EXPECT_EQ(outcome_after(add("/a"), {On::kExistence, kData, "/a"}), kConflict);
  EXPECT_EQ(outcome_after(erase("/a"), {On::kExistence, kData, "/a"}), kConflict);
  EXPECT_EQ(outcome_after(update("/a"), {On::kExistence, kData, "/a"}), kCommitted);
  EXPECT_EQ(outcome_after(update("/a"), {On::kRecord, kData, "/a"}), kConflict);
  EXPECT_EQ(outcome_after(update("/é'\\"), {On::kRecord, kData, "/é'\\"}), kConflict);
  EXPECT_EQ(outcome_after(update("/A"), {On::kRecord, kData, "/a"}), kCommitted);
  EXPECT_EQ(outcome_after(update("/a "), {On::kRecord, kData, "/a"}), kCommitted);
  EXPECT_EQ(outcome_after(update("/a"), {On::kRecord, kLock, "/a"}), kCommitted);
  EXPECT_EQ(outcome_after(update("/é/b"), {On::kPrefix, kData, "/é/"}), kConflict);
  EXPECT_EQ(outcome_after(update("/a"), {On::kPrefix, kData, "/a"}), kConflict);
  EXPECT_EQ(outcome_after(update("/a"), {On::kPrefix, kData, ""}), kConflict);
  EXPECT_EQ(outcome_after(update("/a"), {On::kPrefix, kLock, ""}), kCommitted);
  EXPECT_EQ(outcome_after(update("/ab"), {On::kPrefix, kData, "/a/"}), kCommitted);
  EXPECT_EQ(outcome_after(update("/ab"), {On::kPrefix, kData, "/_%"}), kCommitted);
  const core::Event owned = change(core::Action::kAdd, {.kind = kLock, .key = "/l", .owner = core::SessionId{5}});
  EXPECT_EQ(outcome_after(owned, {.on = On::kOwner, .owner = core::SessionId{5}}), kConflict);
  EXPECT_EQ(outcome_after(owned, {.on = On::kOwner, .owner = core::SessionId{6}}), kCommitted);
}

TEST_F(Appending, EventsUpToTheBaseBreakNothing) {
  core::Append append = one.batch({add("/mine")});
  append.base = {1, two.commit({add("/a"), add("/b")}).batch};
  append.dependencies = {{On::kRecord, core::Kind::kData, "/a"}};
  EXPECT_EQ(one.call(append).outcome, Outcome::kCommitted);
}

TEST_F(Appending, ABaseFromAnotherHistoryConflicts) {
  const core::Position real = one.commit({add("/a"), add("/b")});
  core::Append append = one.batch({add("/c")});
  for (const core::Position base : {core::Position{2, core::BatchId{1}}, {1, core::BatchId{1}}, {3, real.batch}}) {
    append.base = base;
    const core::AppendResult result = one.call(append);
    EXPECT_EQ(std::tuple(result.outcome, result.log.head), std::tuple(Outcome::kConflict, 2));
  }
}

TEST_F(Appending, AReapLosesToAHeartbeat) {
  two.call(core::Heartbeat{.heartbeat_count = 4});
  core::Append append = one.batch({erase("/a")});
  append.expected_heartbeats = {{core::AgentId{kEndOfTime}, 0}, {two.caller.agent, 3}};
  EXPECT_EQ(one.call(append).outcome, Outcome::kConflict);
  append.expected_heartbeats = {{core::AgentId{kEndOfTime}, 1}};
  EXPECT_EQ(one.call(append).outcome, Outcome::kConflict);
  append.expected_heartbeats = {{core::AgentId{kEndOfTime}, 0}, {two.caller.agent, 4}};
  EXPECT_EQ(one.call(append).outcome, Outcome::kCommitted);
}

TEST_F(Appending, AConflictGivesAReservationUntilItsCommit) {
  core::Append beaten = one.batch({add("/a")});
  beaten.dependencies = {{On::kExistence, core::Kind::kData, "/a"}};
  beaten.reservation = 1h;
  two.commit({add("/a", "theirs")});
  EXPECT_THAT(shown(one.call(beaten).log.events), ElementsAre("1 /a=theirs"));
  const core::AppendResult busy = two.call(two.batch({add("/b")}));
  EXPECT_EQ(std::tuple(busy.outcome, busy.log.head), std::tuple(Outcome::kBusy, 1));
  one.commit({update("/a")});
  EXPECT_EQ(two.commit({add("/b")}).revision, 3);
}

TEST_F(Appending, TheReservationLapsesWithTimeOrAJumpOfTheClock) {
  core::Append beaten = one.batch({add("/a")});
  beaten.base = {1, core::BatchId{1}};
  beaten.reservation = 20ms;
  ASSERT_EQ(one.call(beaten).outcome, Outcome::kConflict);
  EXPECT_TRUE(eventually([&] { return two.call(two.batch({add("/b")})).outcome == Outcome::kCommitted; }));

  beaten.reservation = 1h;
  ASSERT_EQ(one.call(beaten).outcome, Outcome::kConflict);
  // The clock goes back.
  database.sql("UPDATE " + database.reservations() + " SET reserved_from_ms = reserved_from_ms + 600000");
  EXPECT_EQ(two.commit({add("/c")}).revision, 2);
}

TEST_F(Appending, ASpooledBatchAppearsWholeAndInOrder) {
  core::Append append = one.batch(many_adds(3, 10'500));
  one.call(core::Spool{core::BatchId{1}, 0, {add("/abandoned")}});
  one.call(core::Spool{append.batch, 0, many_adds(2'500)});
  one.call(core::Spool{append.batch, 2'500, many_adds(8'000, 2'500)});
  append.spooled = 10'500;
  EXPECT_EQ(two.call(core::Read{}).head, 0);
  EXPECT_EQ(one.call(append).first, 1);

  const core::LogPage page = two.call(core::Read{});
  EXPECT_EQ(std::tuple(page.events.size(), page.more, page.head), std::tuple(core::kPageRows, true, 10'503));
  const std::vector<std::string> lines = shown(two.log_after(0));
  ASSERT_EQ(lines.size(), 10'503);
  for (std::size_t index = 0; index < lines.size(); ++index) {
    ASSERT_EQ(lines[index], fmt::format("{} /k/{:06}=v", index + 1, index));
  }
  EXPECT_EQ(database.value("SELECT count(*) FROM muster_spool WHERE batch = " +
                           std::to_string(static_cast<std::int64_t>(append.batch))),
            "0");
}

TEST_F(Appending, ASpoolOutlastsItsAgentsOtherCommits) {
  core::Append append = one.batch({add("/last")});
  one.call(core::Spool{append.batch, 0, many_adds(3)});
  one.commit({add("/between")});
  append.spooled = 3;
  const core::AppendResult result = one.call(append);
  EXPECT_EQ(std::pair(result.outcome, result.first), std::pair(core::Outcome::kCommitted, core::Revision{2}));
  EXPECT_EQ(two.log_after(0).size(), 5);
}

TEST_F(Appending, AnIncompleteSpoolIsFenced) {
  core::Append append = one.batch({});
  append.spooled = 3;
  one.call(core::Spool{append.batch, 0, many_adds(2)});
  EXPECT_EQ(one.call(append).outcome, Outcome::kFenced);
  one.call(core::Spool{core::BatchId{1}, 0, many_adds(3)});
  EXPECT_EQ(one.call(append).outcome, Outcome::kFenced);
  one.call(core::Spool{append.batch, 0, many_adds(3)});
  one.join();
  EXPECT_EQ(one.call(append).outcome, Outcome::kFenced);
  one.call(core::Spool{append.batch, 0, many_adds(3)});
  EXPECT_EQ(one.call(append).log.head, 3);
}

TEST_F(Appending, APageOfLargeValuesStopsAtItsBytes) {
  const std::string value(std::size_t{1} << 20U, '\\');
  for (std::size_t first = 0; first < 9; first += 3) one.commit(many_adds(3, first, value));
  const core::LogPage page = two.call(core::Read{});
  EXPECT_TRUE(page.more);
  EXPECT_THAT(page.events.size(), testing::AllOf(testing::Ge(1), testing::Le(4)));
  const std::vector<core::Event> events = two.log_after(0);
  ASSERT_EQ(events.size(), 9);
  EXPECT_TRUE(events.back().record.value() == value);

  one.compact();
  const core::RecordPage records = two.scan();
  EXPECT_TRUE(records.more);
  EXPECT_THAT(records.records.size(), testing::AllOf(testing::Ge(1), testing::Le(4)));
}

TEST_F(Appending, RacingAgentsLoseNoIncrement) {
  constexpr int kAgents = 4;
  constexpr int kEach = 40;
  std::vector<std::future<void>> agents;
  agents.reserve(kAgents);
  for (int agent = 0; agent < kAgents; ++agent) {
    agents.push_back(std::async(std::launch::async, [&, agent] {
      BlockingStore store(options, 10 + agent);
      store.join();
      for (int done = 0; done < kEach;) {
        core::Append append = store.batch({});
        append.changes = {update("/n", std::to_string(append.base.revision + 1))};
        append.dependencies = {{On::kRecord, core::Kind::kData, "/n"}};
        if (store.call(append).outcome == Outcome::kCommitted && ++done % 8 == 0) store.compact(kEndOfTime - 1);
      }
    }));
  }
  for (auto& agent : agents) agent.get();
  one.compact();
  EXPECT_THAT(shown(one.scan().records), ElementsAre("160 /n=160"));
}

}  // namespace
}  // namespace muster::test
