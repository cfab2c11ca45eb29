// The database fails over to a standby that may lack the last commits.
#include "agent/core/model/formats/job_records.h"
#include "tests/unit/core_fixture.h"

namespace muster::core {
namespace {

using testing::HasSubstr;
using testing::StartsWith;
using wire::Put;

class CoreFailover : public CoreTest {
 protected:
  /// From now on, nothing reaches the standby.
  void stop_replicating() { standby_ = store_; }

  /// Every connection breaks, and all agents but `lost` find the promoted standby.
  void promote(Node* lost = nullptr) {
    a_.reach = b_.reach = Reach::kCut;
    pass(1100ms);
    standby_.now_ms = store_.now_ms;
    store_ = standby_;
    store_.fail_over();
    for (Node* node : {&a_, &b_}) node->reach = node == lost ? Reach::kCut : Reach::kFine;
    pass(1100ms);
    for (Client* client : {&ann_, &bob_}) {
      heard_[client] = client->heard();
      std::erase_if(heard_[client], [](const std::string& line) { return line.starts_with("touch"); });
    }
  }

  static Revision token_in(const std::string& line) {
    EXPECT_THAT(line, StartsWith("lock: token="));
    return line.starts_with("lock: token=") ? std::stoll(line.substr(line.find('=') + 1)) : 0;
  }

  Node& a_ = start();
  Node& b_ = start();
  Client& ann_ = connect(a_, 30s);
  Client& bob_ = connect(b_, 30s);
  sim::MemoryStore standby_;
  std::map<const Client*, Lines> heard_;
};

TEST_F(CoreFailover, ALostGrantIsNotMadeAgainUntilItsLeaseHasRunOutAndTokensRise) {
  stop_replicating();
  for (int write = 0; write < 5; ++write) ann_.ask(Put{"/k"});
  const Revision lost = token_in(ann_.ask(lock(1)));
  promote(&a_);

  EXPECT_EQ(bob_.ask(lock(1)), "");
  EXPECT_GT(b_.agent->status().grants_resume_in_ms, 28'000);
  EXPECT_EQ(bob_.ask(wire::Lock{.handle = LockHandle{2}, .key = "/free", .wait_ms = 0}), "lock: busy");
  EXPECT_THAT(bob_.last_error.message, HasSubstr("failed over"));
  EXPECT_THAT(bob_.ask(Put{"/writes/go/on"}), StartsWith("put: at"));
  while (ann_.lease_ms > 0) {
    ASSERT_EQ(bob_.line(), "");
    pass(250ms);
  }
  pass(4s);
  EXPECT_GT(token_in(bob_.line()), lost);
  EXPECT_EQ(b_.agent->status().grants_resume_in_ms, 0);
}

TEST_F(CoreFailover, AHolderWhoseGrantSurvivedKeepsItsLockAndOneWhoseGrantWasLostIsTold) {
  const Revision kept = token_in(ann_.ask(lock(1, "/kept")));
  ann_.ask(lock(2, "/released"));
  stop_replicating();
  ann_.ask(unlock(2));
  ann_.ask(Put{"/lost"});
  bob_.ask(lock(1, "/released"));
  promote();

  EXPECT_EQ(heard_[&ann_], Lines{});
  EXPECT_EQ(heard_[&bob_], Lines{"ended: rewound"});
  EXPECT_GT(ann_.lease_ms, 0);
  EXPECT_EQ(ann_.ask(wire::Locks{}), "locks: locks=[/kept=@" + std::to_string(kept) + " held]");
}

TEST_F(CoreFailover, WaitersKeepTheirOrderAndGetTokensAboveTheLostOnes) {
  Client& cat = connect(b_, 30s);
  ann_.ask(lock(1));
  bob_.ask(lock(1));
  cat.ask(lock(1));
  stop_replicating();
  a_.reach = Reach::kSlow;
  promote();
  const Revision jumped = b_.agent->replica().latest_failover().marked_at;

  ann_.ask(unlock(1));
  EXPECT_EQ(bob_.line(), "");
  pass(30s);
  const Revision first = token_in(bob_.line());
  EXPECT_GT(first, jumped);
  cat.heard();
  bob_.ask(unlock(1));
  EXPECT_GT(token_in(cat.line()), first);
}

TEST_F(CoreFailover, AGrantThatSurvivedButWasNeverAnnouncedIsMadeAnewAfterThePause) {
  ann_.ask(lock(1));
  bob_.ask(lock(1));
  b_.reach = Reach::kCut;
  ann_.ask(unlock(1));
  stop_replicating();
  promote();
  EXPECT_EQ(heard_[&bob_], Lines{});
  pass(30s);
  EXPECT_GT(token_in(bob_.line()), b_.agent->replica().latest_failover().marked_at);
}

TEST_F(CoreFailover, ALostGrantIsNoticedByAnAgentThatWasReloading) {
  ann_.ask(Put{"/ann", "", true});
  stop_replicating();
  ann_.ask(lock(1));
  a_.reach = Reach::kSlow;
  plant({.key = "/pruned/1"});
  plant({.key = "/pruned/2"});
  store_.execute({Caller{AgentId{1000}, 1}, Compact{.cutoff_ms = INT64_MAX}});
  pass(1s);
  serve(a_);
  ASSERT_THAT(warnings_, testing::Contains(HasSubstr("reloading")));
  promote(&a_);

  a_.reach = Reach::kFine;
  pass(1100ms);
  EXPECT_THAT(ann_.heard(), testing::Contains("ended: rewound"));
}

TEST_F(CoreFailover, AResumptionThatItInterruptsIsCheckedAgain) {
  ann_.ask(Put{"/kept", "", true});
  stop_replicating();
  ann_.ask(Put{"/lost", "", true});
  pass(1s);
  b_.reach = Reach::kSlow;
  Client& again = dial(b_);
  again.send(ann_.resumption());
  serve(b_);
  run();
  ASSERT_TRUE(std::holds_alternative<Append>(b_.call->what));
  promote(&a_);
  EXPECT_THAT(again.line(), testing::AllOf(HasSubstr("rewound"), testing::Not(HasSubstr("resumed"))));
}

TEST_F(CoreFailover, ADismissedClientGetsNoPositionThatWouldHideItsLoss) {
  ann_.ask(Put{"/k", "old", true});
  stop_replicating();
  ann_.ask(Put{"/k", "lost", true});
  a_.reach = Reach::kSlow;
  ann_.ask(Put{"/in-flight"});
  ann_.ask(Put{"/queued"});
  a_.agent->shut_down();
  a_.agent->shut_down();
  promote();
  EXPECT_THAT(heard_[&ann_], testing::Not(testing::Contains(StartsWith("put: at"))));
  EXPECT_THAT(dial(b_).ask(ann_.resumption()), HasSubstr("rewound"));
}

TEST_F(CoreFailover, ACandidateIsNotShownAsLeaderUntilThePauseIsOver) {
  stop_replicating();
  promote();
  ann_.ask(wire::Lock{LockHandle{1}, "/e", "ann"});
  EXPECT_THAT(bob_.ask(wire::Leader{"/e", WatchId{1}}), testing::Not(HasSubstr("ann")));
  pass(31s);
  EXPECT_THAT(bob_.line(), StartsWith("leader: /e=ann"));
}

TEST_F(CoreFailover, TokensRiseThoughAFailoverLosesTheOneBeforeIt) {
  stop_replicating();
  promote();
  stop_replicating();
  const sim::MemoryStore left_behind = standby_;
  promote(&b_);
  pass(31s);
  const Revision lost = token_in(ann_.ask(lock(1)));

  standby_ = left_behind;
  promote(&a_);
  EXPECT_GT(b_.agent->replica().revision(), lost);
}

TEST_F(CoreFailover, ATaskWhoseStagedRowsWereLostStartsAgain) {
  ann_.ask(wire::SubmitJob{.label = "label", .type = "type"});
  const JobId job = job_of(a_.agent->replica().records().first_from(Kind::kJob, {}));
  ann_.ask(wire::Claim{LockHandle{1}, "type"});
  stop_replicating();
  ann_.ask(wire::Stage{.of = {job, 0, 1}, .tasks = {{"task"}}});
  promote();

  EXPECT_THAT(heard_[&ann_], testing::ElementsAre(StartsWith("revoked")));
  EXPECT_THAT(bob_.ask(wire::Claim{LockHandle{1}, "type"}), HasSubstr("attempt=2"));
}

TEST_F(CoreFailover, ThePauseOutlastsTheLongestTimeoutThatTheNamespaceHasHad) {
  Client& patient = connect(a_, 120s);
  patient.ask(lock(1));
  patient.close();
  run();
  stop_replicating();
  promote();
  EXPECT_GT(b_.agent->status().grants_resume_in_ms, 118'000);
}

TEST_F(CoreFailover, OnlyAWatchThatSawLostEventsIsReset) {
  ann_.ask(watch("/k"));
  bob_.ask(watch("/k"));
  stop_replicating();
  b_.reach = Reach::kCut;
  ann_.ask(Put{"/k"});
  ann_.ask(Put{"/k"});
  promote();
  EXPECT_THAT(heard_[&ann_], testing::ElementsAre(StartsWith("event: reset"), StartsWith("event: synced")));
  EXPECT_EQ(heard_[&bob_], Lines{});
  EXPECT_EQ(bob_.ask(wire::Watch{.watch = WatchId{2}, .path = "/k", .from = 3}), "watch: history_gone");
}

TEST_F(CoreFailover, ARestartOrASynchronousFailoverAddsNoWait) {
  a_.reach = Reach::kCut;
  pass(2s);
  a_.reach = Reach::kFine;
  pass(1100ms);
  ann_.heard();
  EXPECT_EQ(token_in(ann_.ask(lock(1))), 2);
}

}  // namespace
}  // namespace muster::core
