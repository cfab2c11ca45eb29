#include "tests/unit/core_fixture.h"

namespace muster::core {
namespace {

using base::Verb;
using testing::HasSubstr;
using testing::Not;
using wire::Add;
using wire::Get;

wire::Put expiring(std::string key, std::chrono::milliseconds ttl) {
  return {.key = std::move(key), .value = "v", .ttl_ms = ttl.count()};
}

/// The agent `a_` is the leader.
class CoreExpiry : public CoreTest {
 protected:
  /// The agents have met before a test begins.
  CoreExpiry() { pass(3s); }

  /// Checks that the key is still there just before `left` has passed, and has gone within `late` after that.
  void expect_gone_after(Duration left, Duration late, Node& node) {
    pass(left - 10ms);
    EXPECT_THAT(connect(node).ask(Get{"/k"}), HasSubstr("/k="));
    pass(late + 10ms);
    EXPECT_THAT(connect(node).ask(Get{"/k"}), Not(HasSubstr("/k=")));
  }

  void jump(Duration length) { store_.now_ms += to_ms(length); }

  Node& a_ = start({.boot = 1});
  Node& b_ = start({.boot = 2});
  Client& ann_ = connect(a_);
  Client& bob_ = connect(b_);
};

using CoreAdd = CoreExpiry;

TEST_F(CoreExpiry, AKeyOutlivesItsWriterShowsItsTimeLeftAndSaysWhyItWent) {
  ann_.ask(watch("/"));
  bob_.ask(expiring("/k", 5s));
  pass(2s);
  EXPECT_EQ(bob_.ask(Get{"/k"}), "get: /k=v@1 ttl_ms=5000 expires_in_ms=3001 at 1");
  EXPECT_THAT(bob_.ask(wire::List{}), HasSubstr("expires_in_ms=3001"));
  bob_.close();
  expect_gone_after(3s, 10ms, a_);
  EXPECT_EQ(ann_.line(), "event: add /k=v@1 ttl_ms=5000 at 1; event: delete /k=v@2 at 2 cause=ttl");
}

TEST_F(CoreExpiry, APutStartsTheTimeAgainOrMakesTheKeyPermanent) {
  ann_.ask(expiring("/k", 2s));
  ann_.ask(expiring("/kept", 2s));
  pass(1s);
  bob_.ask(expiring("/k", 2s));
  bob_.ask(wire::Put{"/kept"});
  expect_gone_after(2s, 10ms, a_);
  EXPECT_TRUE(has(a_, "/kept"));
}

TEST_F(CoreExpiry, ASweepSparesAKeyThatWasRenewedWhileItWasOnItsWay) {
  ann_.ask(expiring("/k", 500ms));
  a_.reach = Reach::kSlow;
  pass(510ms);
  serve(a_);
  run();
  bob_.ask(expiring("/k", 5s));
  a_.reach = Reach::kFine;
  expect_gone_after(5s, 10ms, a_);
}

TEST_F(CoreExpiry, TheLeaderSweepsForAnAgentThatDiedWhateverTheDatabasesClockDoes) {
  bob_.ask(expiring("/k", 10s));
  b_.reach = Reach::kStopped;
  jump(1000h);
  pass(4s);
  jump(-2000h);
  expect_gone_after(6s, 1300ms, a_);
}

TEST_F(CoreExpiry, AnAgentThatRestartsOnTheSameMachineCountsTheTimeItWasDown) {
  bob_.ask(expiring("/k", 20s));
  a_.reach = b_.reach = Reach::kStopped;
  pass(15s);
  jump(1000h);
  expect_gone_after(5s, 300ms, start({.boot = 2}));
}

TEST_F(CoreExpiry, ACopyOfTheMachineWhoseClockIsAheadIsNotEarly) {
  a_.reach = b_.reach = Reach::kStopped;
  plant({.key = "/k", .detail = R"({"ttl_ms":5000,"from":[9,0,2],"expires_ms":0})"});
  expect_gone_after(5s, 300ms, start({.boot = 2}));
}

TEST_F(CoreExpiry, AfterEveryMachineHasCrashedOnlyTheTimeThatWasRecordedCounts) {
  ann_.ask(expiring("/k", 40s));
  pass(31s);
  a_.reach = b_.reach = Reach::kStopped;
  jump(1000h);
  expect_gone_after(9s, 5s, start({.boot = 3}));
}

TEST_F(CoreExpiry, AnAgentThatStopsOrSeesANewcomerPassesOnTheTime) {
  b_.reach = Reach::kStopped;
  ann_.ask(expiring("/k", 25s));
  pass(10s);
  Node& second = start({.boot = 3});
  pass(4s);
  a_.reach = Reach::kStopped;
  pass(6s);
  second.agent->shut_down();
  run();
  expect_gone_after(5s, 1300ms, start({.boot = 4}));
}

TEST_F(CoreExpiry, ManyKeysCostNothingUntilTheyAreDueAndThenGoInFewCommits) {
  for (int thousand = 0; thousand < 10; ++thousand) {
    wire::Txn txn;
    for (int key = 0; key < 1000; ++key) {
      txn.then_steps.push_back(
          {.op = Verb::kPut, .key = "/" + std::to_string(thousand * 1000 + key), .ttl_ms = 25'000});
    }
    bob_.ask(txn);
  }
  pass(3s);
  a_.calls = b_.calls = {};
  pass(21s);
  for (Node* node : {&a_, &b_}) {
    std::erase_if(node->calls, [](const auto& call) { return call.first == "heartbeat" || call.first == "compact"; });
    EXPECT_THAT(node->calls, testing::IsEmpty());
    node->appends();
  }
  pass(3s);
  EXPECT_EQ(b_.appends(), (Lines{"append 4096: committed", "append 4096: committed", "append 1808: committed"}));
  EXPECT_EQ(a_.appends(), Lines{});
}

TEST_F(CoreExpiry, ATtlThatMakesNoSenseIsRefused) {
  EXPECT_EQ(ann_.ask(expiring("/k", -1ms)), "put: invalid");
  EXPECT_EQ(ann_.ask(expiring("/k", std::chrono::milliseconds::max())), "put: limit");
  EXPECT_EQ(ann_.ask(wire::Put{.key = "/k", .ephemeral = true, .ttl_ms = 1}), "put: invalid");
  EXPECT_EQ(ann_.ask(wire::Txn{{}, {{.op = Verb::kDelete, .key = "/k", .ttl_ms = 1}}}), "txn: invalid");
  EXPECT_EQ(ann_.ask(Add{.key = "/k", .renew = true}), "add: invalid");
}

TEST_F(CoreAdd, AgentsSettleAConflictThemselves) {
  EXPECT_EQ(ann_.ask(Add{"/k", 5}), "add: number=5 at 1");
  EXPECT_EQ(bob_.ask(Add{"/k", -7}), "add: number=-2 at 2");
  EXPECT_EQ(b_.appends(), (Lines{"append 1: conflict", "append 1: committed"}));
  EXPECT_EQ(ann_.ask(Add{"/k", 1}), "add: number=-1 at 3");
}

TEST_F(CoreAdd, AddsThatArriveTogetherShareACommit) {
  for (int count = 0; count < 3; ++count) ann_.send(Add{"/k", 1});
  EXPECT_EQ(ann_.line(), "add: number=1 at 1; add: number=2 at 2; add: number=3 at 3");
  EXPECT_EQ(a_.appends(), Lines{"append 3: committed"});
}

TEST_F(CoreAdd, ARefusedAddTakesItsTransactionWithIt) {
  ann_.ask(wire::Put{"/k", " 9223372036854775806\n"});
  const base::Step one{.op = Verb::kAdd, .key = "/k", .amount = 1};
  EXPECT_EQ(ann_.ask(wire::Txn{{}, {one, one}}), "txn: limit");
  EXPECT_EQ(ann_.ask(wire::Txn{{}, {one}}), "txn: succeeded results=[at 2 number=9223372036854775807] at 2");
  for (const char* value : {"", "1.5", "0x10", "1 2", "9223372036854775808"}) {
    ann_.ask(wire::Put{"/k", value});
    EXPECT_EQ(ann_.ask(Add{"/k", 1}), "add: invalid") << value;
  }
  ann_.ask(wire::Put{"/e", "1", true});
  EXPECT_EQ(ann_.ask(Add{"/e", 1}), "add: ownership");
}

TEST_F(CoreAdd, AWindowStaysFixedWhoeverAddsAndEvenIfItsAgentDies) {
  EXPECT_EQ(bob_.ask(Add{"/k", 1, 5000}), "add: number=1 expires_in_ms=5000 at 1");
  b_.reach = Reach::kStopped;
  for (int second = 0; second < 4; ++second) {
    ann_.ask(Add{"/k", 1, second % 2 == 0 ? 5000 : 0});
    pass(1s);
  }
  expect_gone_after(1s, 300ms, a_);
  EXPECT_THAT(ann_.ask(Add{"/k", 1, 5000}), HasSubstr("number=1 "));
}

TEST_F(CoreAdd, AKeyGetsTheTtlIfItHasNoneOrIsRenewed) {
  ann_.ask(wire::Put{"/k", "1"});
  EXPECT_EQ(ann_.ask(Add{"/k", 1, 2000}), "add: number=2 expires_in_ms=2000 at 2");
  pass(1s);
  bob_.ask(Add{"/k", 1, 2000, true});
  expect_gone_after(2s, 10ms, a_);
}

}  // namespace
}  // namespace muster::core
