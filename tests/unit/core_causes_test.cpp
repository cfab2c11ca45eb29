#include "tests/unit/core_fixture.h"

namespace muster::core {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class CoreCauses : public CoreTest {
 protected:
  CoreCauses() {
    owner_.ask(wire::Put{"/k", "v", true});
    watcher_.ask(watch("/"));
  }

  Node& a_ = start();
  Node& b_ = start();
  Client& owner_ = connect(b_, 6s);
  Client& watcher_ = connect(a_, 1h, {.uid = 7, .pid = 8});
};

TEST_F(CoreCauses, AClientsOwnDeleteHasNone) {
  owner_.ask(wire::Delete{"/k"});
  pass(1s);
  EXPECT_THAT(watcher_.line(), AllOf(HasSubstr("delete"), Not(HasSubstr("cause"))));
}

TEST_F(CoreCauses, AClientThatClosesHasExited) {
  owner_.close();
  pass(1s);
  EXPECT_THAT(watcher_.line(), HasSubstr("cause=exited"));
}

TEST_F(CoreCauses, ASilentClientHasExpired) {
  owner_.pinging = false;
  pass(8s);
  EXPECT_THAT(watcher_.line(), HasSubstr("cause=expired"));
}

TEST_F(CoreCauses, TheClientOfADeadAgentHasExpired) {
  b_.reach = Reach::kStopped;
  pass(10s);
  EXPECT_THAT(watcher_.line(), HasSubstr("cause=expired"));
}

TEST_F(CoreCauses, AnEvictionStaysTheCauseWhenTheClientThenExits) {
  watcher_.ask(wire::Evict{owner_.known.session});
  pass(2s);
  owner_.close();
  pass(1s);
  EXPECT_THAT(watcher_.line(), AllOf(HasSubstr("cause=evicted"), HasSubstr("uid=7"), HasSubstr("pid=8")));
}

TEST_F(CoreCauses, AnEvictionStaysTheCauseWhenTheSessionIsThenReaped) {
  b_.reach = Reach::kStopped;
  watcher_.ask(wire::Evict{owner_.known.session});
  pass(10s);
  EXPECT_THAT(watcher_.line(), AllOf(HasSubstr("cause=evicted"), HasSubstr("uid=7")));
}

TEST_F(CoreCauses, ADeleteThatIsLoggedWithoutItsValueKeepsItsCause) {
  for (int key = 0; key < 6; ++key) owner_.ask(wire::Put{"/big/" + std::to_string(key), std::string(kMiB, 'x'), true});
  owner_.close();
  pass(1s);
  Client& late = connect(start());
  EXPECT_THAT(late.ask(wire::Watch{.watch = WatchId{2}, .path = "/big/5", .history = true}),
              HasSubstr("value_omitted cause=exited"));
}

TEST_F(CoreCauses, ALockThatIsLeftOutOfAResumptionIsDropped) {
  owner_.ask(lock(1));
  pass(2s);
  owner_.close(/*by_client=*/false);
  dial(b_).ask(owner_.resumption());
  EXPECT_THAT(watcher_.ask(wire::Watch{.watch = WatchId{2}, .path = "/l", .history = true, .locks = true}),
              testing::ContainsRegex("cause=dropped tenure=token=3 joined_ms=[0-9]+ held"));
  EXPECT_EQ(watcher_.ask(wire::Watch{.watch = WatchId{3}, .path = "/l", .locks = true}), "watch: invalid");
}

class CoreSilence : public CoreCauses {
 protected:
  std::size_t markers() const { return a_.agent->replica().records().with_prefix(Kind::kMarker, kSilentPrefix).size(); }
};

TEST_F(CoreSilence, AClientThatPingsCostsNoWriteEvenIfItsAgentStandsStill) {
  const Revision before = store_.head();
  pass(20s);
  b_.reach = Reach::kCut;
  pass(2s);
  b_.reach = Reach::kFine;
  pass(5s);
  EXPECT_EQ(store_.head(), before);
}

TEST_F(CoreSilence, ASilentClientEndsWhenItWasSaidToAndLeavesNoMarker) {
  owner_.pinging = false;
  pass(4s);
  EXPECT_THAT(watcher_.ask(wire::Sessions{}), HasSubstr("silent_ms=4000 ends_in_ms=2000"));
  pass(1900ms);
  EXPECT_TRUE(has(a_, "/k"));
  pass(3s);
  EXPECT_FALSE(has(a_, "/k"));
  EXPECT_EQ(markers(), 0);
}

TEST_F(CoreSilence, TheLeaderCountsADeadAgentAndClearsUpAfterIt) {
  owner_.pinging = false;
  pass(4s);
  EXPECT_EQ(markers(), 1);
  EXPECT_EQ(a_.agent->stats().silent_agents, 0);
  b_.reach = Reach::kStopped;
  pass(10s);
  EXPECT_EQ(markers(), 0);
  EXPECT_EQ(a_.agent->stats().silent_agents, 1);
  EXPECT_EQ(a_.agent->stats().sessions_ended.at("expired"), 1);
}

TEST_F(CoreSilence, AnAgentThatStoppedInGoodOrderIsNotSilent) {
  owner_.close();
  b_.agent->shut_down();
  pass(10s);
  EXPECT_EQ(a_.agent->stats().silent_agents, 0);
}

TEST_F(CoreSilence, AnElectionIsNoStuckLock) {
  wire::Lock candidacy = lock(1, "/election");
  candidacy.value = "me";
  owner_.ask(candidacy);
  watcher_.ask(candidacy);
  pass(5s);
  owner_.ask(lock(2));
  pass(2s);
  watcher_.ask(lock(2));
  pass(1s);
  EXPECT_EQ(a_.agent->stats().longest_hold_ms, 3000);
  EXPECT_EQ(a_.agent->stats().longest_wait_ms, 1000);
}

}  // namespace
}  // namespace muster::core
