#include "tests/unit/core_fixture.h"

namespace muster::core {
namespace {

using testing::Contains;
using wire::Put;

class CoreSessions : public CoreTest {
 protected:
  /// A client whose session takes one revision, and whose key the next.
  Client& registered(Node& node, std::string key = "/k") {
    Client& client = connect(node, 6s);
    client.ask(Put{std::move(key), "v", true});
    return client;
  }

  Node& a_ = start();
  Node& b_ = start();
};

TEST_F(CoreSessions, ASessionThatOwnsNothingCostsNoWrite) {
  Client& client = connect(a_);
  client.ask(wire::Get{"/k"});
  client.close();
  pass(1s);
  EXPECT_EQ(store_.head(), 0);
}

TEST_F(CoreSessions, AClientsCloseEndsItsSessionAtOnce) {
  registered(a_).close();
  run();
  EXPECT_FALSE(has(a_, "/k"));
  EXPECT_EQ(a_.appends(), (Lines{"append 2: committed", "append 2: committed"}));
}

TEST_F(CoreSessions, ACloseUndoesAWriteThatWasStillInFlight) {
  Client& client = connect(a_);
  a_.reach = Reach::kSlow;
  client.ask(Put{"/k", "v", true});
  client.close();
  a_.reach = Reach::kFine;
  run();
  EXPECT_EQ(store_.head(), 4);
  EXPECT_EQ(a_.agent->stats().sessions, 0);
}

TEST_F(CoreSessions, EndIsAnsweredWhenTheKeysAreGone) {
  Client& client = registered(a_);
  EXPECT_EQ(client.ask(wire::End{}), "end");
  EXPECT_FALSE(has(a_, "/k"));
  EXPECT_EQ(client.ask(Put{"/k", "v", true}), "put: session_ended");
}

TEST_F(CoreSessions, ASilentClientExpiresAfterItsTimeout) {
  Client& client = registered(a_);
  client.pinging = false;
  pass(5900ms);
  EXPECT_TRUE(has(a_, "/k"));
  pass(500ms);
  EXPECT_FALSE(has(a_, "/k"));
  EXPECT_EQ(client.line(), "ended");
}

TEST_F(CoreSessions, TheLeaseRunsFromWhenTheLastGoodHeartbeatWasSent) {
  Client& client = registered(a_);
  a_.reach = Reach::kSlow;
  pass(3s);
  EXPECT_EQ(client.lease_ms, 3000);
  serve(a_);
  client.ask(wire::Ping{});
  EXPECT_EQ(client.lease_ms, 4000);
}

TEST_F(CoreSessions, ADeadAgentsSessionsAreReapedEachAtItsOwnTimeout) {
  registered(b_, "/short");
  connect(b_, 20s).ask(Put{"/long", "v", true});
  pass(3s);
  b_.reach = Reach::kStopped;
  pass(5900ms);
  EXPECT_TRUE(has(a_, "/short"));
  pass(3s);
  EXPECT_FALSE(has(a_, "/short"));
  EXPECT_TRUE(has(a_, "/long"));
  pass(14s);
  EXPECT_FALSE(has(a_, "/long"));
  pass(80s);
  EXPECT_FALSE(store_.has_row(AgentId{2}));
}

TEST_F(CoreSessions, OneAgentLeadsAndAnotherTakesOverFromIt) {
  registered(a_);
  pass(5s);
  b_.calls.clear();
  pass(40s);
  EXPECT_EQ(b_.calls, (std::map<std::string, int>{{"heartbeat", 40}}));
  a_.reach = Reach::kStopped;
  pass(9s);
  EXPECT_FALSE(has(b_, "/k"));
  EXPECT_GT(b_.calls["compact"], 0);
}

TEST_F(CoreSessions, AHeartbeatThatLandsFirstDefeatsAReap) {
  Client& client = registered(b_);
  b_.reach = Reach::kSlow;
  a_.reach = Reach::kSlow;
  for (pass(10ms); a_.call == nullptr || !std::holds_alternative<Append>(a_.call->what); pass(10ms)) {
    if (a_.call != nullptr) serve(a_);
  }
  b_.reach = Reach::kFine;
  run();
  a_.reach = Reach::kFine;
  pass(10s);
  EXPECT_EQ(a_.appends(), Lines{"append 2: conflict"});
  EXPECT_EQ(client.line(), "touch; touch: in_touch");
  EXPECT_TRUE(has(a_, "/k"));
}

TEST_F(CoreSessions, AnAgentThatComesBackAfterTheReapGivesNoLease) {
  Client& client = registered(b_);
  b_.reach = Reach::kCut;
  pass(12s);
  b_.reach = Reach::kFine;
  pass(2s);
  EXPECT_EQ(client.line(), "touch; ended");
  EXPECT_EQ(client.lease_ms, 0);
}

TEST_F(CoreSessions, AHeartbeatGivesNoLeaseUntilTheLogBeforeItIsRead) {
  Client& client = registered(b_);
  b_.reach = Reach::kSlow;
  Client& writer = connect(a_);
  for (int count = 0; count < 5; ++count) writer.ask(Put{"/before-the-reap"});
  pass(12s);
  ASSERT_FALSE(has(a_, "/k"));

  // The heartbeat that was stuck is too old to give a lease. The next is not, and its page ends before the reap.
  store_.page_rows = [] { return 1; };
  while (has(b_, "/k")) {
    serve(b_);
    client.ask(wire::Ping{});
    ASSERT_EQ(client.lease_ms, 0);
  }
}

TEST_F(CoreSessions, ALongOutageDoesNotEmptyTheRegistry) {
  registered(b_);
  pass(3s);
  a_.reach = b_.reach = Reach::kCut;
  pass(30s);
  a_.reach = Reach::kFine;
  pass(3s);
  b_.reach = Reach::kFine;
  pass(20s);
  EXPECT_EQ(store_.head(), 2);
}

TEST_F(CoreSessions, AnEvictedSessionEndsWhenItsClientLetsGo) {
  Client& client = registered(b_);
  EXPECT_EQ(connect(a_).ask(wire::Evict{client.known.session}), "evict: at 3");
  pass(1s);
  EXPECT_EQ(client.line(), "ended");
  EXPECT_EQ(client.lease_ms, 0);
  EXPECT_TRUE(has(b_, "/k"));
  client.ask(wire::Hello{});
  EXPECT_FALSE(has(b_, "/k"));
}

TEST_F(CoreSessions, AnEvictedSessionEndsAtItsTimeoutThoughItsClientPings) {
  Client& client = registered(a_);
  connect(a_).ask(wire::Evict{client.known.session});
  pass(5900ms);
  EXPECT_TRUE(has(a_, "/k"));
  pass(500ms);
  EXPECT_FALSE(has(a_, "/k"));
}

TEST_F(CoreSessions, ASessionResumesOnASuccessorWithTheLocksThatItLists) {
  Client& before = registered(a_);
  before.ask(lock(1, "/kept"));
  before.ask(lock(2, "/dropped"));
  a_.reach = Reach::kStopped;
  Client& after = dial(start());
  EXPECT_EQ(after.ask(before.resumption({base::LockHandle{1}})), "hello: in_touch resumed locks=[1] at 6");
  pass(20s);
  EXPECT_EQ(after.ask(wire::Locks{}), "locks: locks=[/kept=@3 held]");
  EXPECT_TRUE(has(b_, "/k"));
  EXPECT_EQ(after.ask(unlock(1)), "unlock: at 7");
}

TEST_F(CoreSessions, ResumingFencesTheOldAgentsWrites) {
  Client& before = registered(a_);
  a_.reach = Reach::kSlow;
  before.ask(Put{"/late"});
  dial(b_).ask(before.resumption());
  a_.reach = Reach::kFine;
  EXPECT_EQ(before.line(), "put: session_ended; goodbye; closed");
  pass(20s);
  EXPECT_FALSE(has(b_, "/late"));
  EXPECT_TRUE(has(b_, "/k"));
}

TEST_F(CoreSessions, AResumptionThatWasGivenUpOnCannotTakeTheSessionBack) {
  wire::Hello hello = registered(a_).resumption();
  a_.reach = Reach::kStopped;
  b_.reach = Reach::kSlow;
  Client& abandoned = dial(b_);
  hello.resume->attempt = 1;
  abandoned.ask(hello);
  abandoned.close();

  Node& successor = start();
  Client& client = dial(successor);
  hello.resume->attempt = 2;
  EXPECT_EQ(client.ask(hello), "hello: in_touch resumed at 3");
  b_.reach = Reach::kFine;
  pass(2s);
  EXPECT_EQ(client.line(), "");
  EXPECT_TRUE(has(successor, "/k"));
}

TEST_F(CoreSessions, AClientWithNoSessionLeftCanStillReportARewind) {
  const wire::Hello hello{.resume = wire::Resume{.seen = {7, BatchId{1}}}};
  EXPECT_THAT(dial(a_).ask(hello), testing::HasSubstr("rewound"));
}

TEST_F(CoreSessions, AWrongSecretResumesNothingAndHarmsNothing) {
  wire::Hello hello = registered(a_).resumption();
  hello.resume->secret = "guess";
  EXPECT_EQ(dial(a_).ask(hello), "hello: in_touch at 2");
  pass(10s);
  EXPECT_TRUE(has(a_, "/k"));
}

TEST_F(CoreSessions, AnEndedSessionNeverComesBack) {
  Client& client = registered(a_);
  client.close(/*by_client=*/false);
  pass(5s);
  EXPECT_TRUE(has(a_, "/k"));
  pass(2s);
  // The session, its key and the marker of its silence have each come and gone.
  EXPECT_EQ(dial(b_).ask(client.resumption()), "hello: in_touch at 6");
}

TEST_F(CoreSessions, AnAgentThatSawLostWritesEndsSessionsAndResetsWatches) {
  Client& client = registered(a_);
  client.ask(watch("/"));
  const sim::MemoryStore backup = store_;
  client.ask(Put{"/lost"});
  store_ = backup;
  pass(1s);
  EXPECT_EQ(client.heard(), (Lines{"ended: rewound", "event: reset at 1000005", "event: snapshot /k=v@2 at 1000005",
                                   "event: synced at 1000005"}));
}

TEST_F(CoreSessions, ARewindIsNoticedThoughTheLogHasGrownPastIt) {
  const sim::MemoryStore backup = store_;
  Client& witness = connect(a_);
  witness.ask(Put{"/lost"});
  store_ = backup;
  for (const char* key : {"/1", "/2"}) connect(b_).ask(Put{key});
  EXPECT_EQ(witness.ask(wire::List{.children = true}), "ended: rewound; list: children=[1, 2] at 1000002");
}

TEST_F(CoreSessions, AResumingClientThatSawLostWritesLosesItsSessionAndRevisionsGoOnAboveThem) {
  Client& bystander = registered(b_, "/b");
  const sim::MemoryStore backup = store_;
  Client& witness = registered(a_);
  a_.reach = Reach::kStopped;
  store_ = backup;
  EXPECT_EQ(dial(start()).ask(witness.resumption()), "hello: in_touch rewound at 1000005");
  pass(1s);
  EXPECT_EQ(bystander.ask(Put{"/b", "v", true}), "put: at 1000006");
}

TEST_F(CoreSessions, ARevisionThatTheLogHasSkippedIsKnownToBeLostWithoutItsBatchId) {
  registered(a_);
  dial(a_).ask(wire::Hello{.resume = wire::Resume{.seen = {7}}});
  const Position head = a_.agent->replica().position();
  ASSERT_GT(head.revision, 7);

  for (Node* node : {&a_, &start()}) {
    EXPECT_THAT(dial(*node).ask(wire::Hello{.resume = wire::Resume{.seen = {5}}}), testing::HasSubstr("rewound"));
    EXPECT_THAT(dial(*node).ask(wire::Hello{.resume = wire::Resume{.seen = head, .first_seen = 5}}),
                testing::HasSubstr("rewound"));
    EXPECT_THAT(dial(*node).ask(wire::Hello{.resume = wire::Resume{.seen = {head.revision}, .first_seen = 2}}),
                testing::Not(testing::HasSubstr("rewound")));
  }
}

TEST_F(CoreSessions, WhatAClientClaimsToHaveSeenCostsThatClientAlone) {
  Client& holder = registered(b_);
  holder.ask(lock(1));
  holder.ask(watch("/"));
  for (const Position seen : {Position{2}, Position{2, BatchId{7}}, Position{9}, Position{Revision{1} << 60U},
                              Position{Revision{1} << 59U}, Position{INT64_MAX, BatchId{7}}}) {
    const std::string answer = dial(a_).ask(wire::Hello{.resume = wire::Resume{.seen = seen}});
    EXPECT_EQ(answer.find("rewound") == std::string::npos, seen == Position{2}) << answer;
  }
  pass(7s);
  EXPECT_EQ(holder.line(), "");
  EXPECT_LT(store_.head(), 200'000'000);
  EXPECT_THAT(dial(a_).ask(holder.resumption({base::LockHandle{1}})), testing::HasSubstr("resumed locks=[1]"));
}

TEST_F(CoreSessions, AStoppingAgentWaitsAMomentForClientsThatWereStoppedWithIt) {
  Client& stopped = registered(a_, "/stopped");
  Client& running = registered(a_, "/running");
  a_.agent->shut_down();
  pass(100ms);
  stopped.close();
  pass(500ms);
  EXPECT_EQ(running.line(), "goodbye; closed");
  EXPECT_TRUE(a_.agent->finished());
  EXPECT_FALSE(has(a_, "/stopped"));
  EXPECT_TRUE(has(a_, "/running"));
}

TEST_F(CoreSessions, AStoppingAgentServesAClosingClientUntilItGoes) {
  Client& slow = registered(a_);
  a_.agent->shut_down();
  pass(100ms);
  EXPECT_EQ(slow.ask(wire::Closing{}), "closing");
  pass(20s);
  EXPECT_GT(slow.lease_ms, 0);
  slow.close();
  pass(100ms);
  EXPECT_TRUE(a_.agent->finished());
  EXPECT_FALSE(has(a_, "/k"));
}

TEST_F(CoreSessions, AClosingClientThatNeverGoesCannotKeepAnAgentFromStopping) {
  for (Node* node : {&a_, &b_}) {
    registered(*node, node == &a_ ? "/a" : "/b").ask(wire::Closing{});
    node->agent->shut_down();
  }
  a_.agent->shut_down();
  pass(100ms);
  EXPECT_TRUE(a_.agent->finished());
  EXPECT_FALSE(b_.agent->finished());
  pass(25s);
  EXPECT_TRUE(b_.agent->finished());
}

TEST_F(CoreSessions, DeclaringARestoreEvictsEverySessionAndJumpsFarAhead) {
  Client& client = registered(b_);
  bool done = false;
  a_.agent->declare_restored([&] { done = true; });
  pass(1s);
  EXPECT_TRUE(done);
  EXPECT_GT(store_.head(), 1'000'000'000'000);
  EXPECT_THAT(client.heard(), Contains(testing::StartsWith("ended")));
}

TEST_F(CoreSessions, TheDatabaseNeverSeesASecretAndASessionFromSchema1StillResumes) {
  const Client& client = registered(a_);
  for (const Event& event : store_.durable_log())
    EXPECT_EQ(event.record.detail().find(client.known.secret), std::string::npos);

  plant({Kind::kSession, session_key(SessionId{77}), "",
         R"({"agent":1000,"attempt":0,"evicted":false,"secret":"plain","timeout_ms":6000})", SessionId{77}});
  const wire::Hello hello{.resume = wire::Resume{.session = SessionId{77}, .secret = "plain", .owns = true}};
  EXPECT_THAT(dial(a_).ask(hello), testing::HasSubstr("resumed"));
}

}  // namespace
}  // namespace muster::core
