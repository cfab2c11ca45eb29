#include "tests/unit/core_fixture.h"

namespace muster::core {
namespace {

using base::Verb;
using testing::HasSubstr;
using wire::Get;
using wire::Put;

class CoreKeys : public CoreTest {
 protected:
  Node& a_ = start();
  Node& b_ = start();
  Client& ann_ = connect(a_);
  Client& bob_ = connect(b_);
};

base::Condition absent(std::string key) { return {base::Test::kAbsent, std::move(key)}; }

TEST_F(CoreKeys, AWriteIsSeenAtOnceThroughAnotherAgent) {
  EXPECT_EQ(ann_.ask(Put{"a//b/", "1"}), "put: at 1");
  EXPECT_EQ(bob_.ask(Get{.key = "/a/b", .cached = true}), "get");
  EXPECT_EQ(bob_.ask(Get{"/a/b"}), "get: /a/b=1@1 at 1");
  EXPECT_EQ(bob_.ask(wire::Delete{"/a/b"}), "delete: deleted=1 at 2");
  EXPECT_EQ(ann_.ask(Get{"/a/b"}), "get: at 2");
}

TEST_F(CoreKeys, WritesThatArriveDuringARoundTripShareTheNext) {
  a_.reach = Reach::kSlow;
  EXPECT_EQ(ann_.ask(Put{"/1"}), "");
  for (const char* key : {"/2", "/3", "/4"}) ann_.send(Put{key});
  a_.reach = Reach::kFine;
  EXPECT_EQ(ann_.line(), "put: at 1; put: at 2; put: at 3; put: at 4");
  EXPECT_EQ(a_.appends(), (Lines{"append 1: committed", "append 3: committed"}));
}

TEST_F(CoreKeys, PipelinedRequestsTakeEffectInOrder) {
  ann_.send(Put{"/k", "1"});
  ann_.send(Get{.key = "/k", .cached = true});
  ann_.send(Put{"/k", "2"});
  ann_.send(Get{"/k"});
  ann_.send(wire::Delete{"/k"});
  EXPECT_EQ(ann_.line(), "put: at 1; get: /k=1@1 at 1; put: at 2; get: /k=2@2 at 2; delete: deleted=1 at 3");
}

TEST_F(CoreKeys, AConditionIsTestedAgainAfterAConflict) {
  EXPECT_EQ(ann_.ask(Put{.key = "/k", .value = "ann", .conditions = {absent("/k")}}), "put: at 1");
  EXPECT_EQ(bob_.ask(Put{.key = "/k", .value = "bob", .conditions = {absent("/k")}}), "put: condition");
  EXPECT_EQ(b_.appends(), Lines{"append 1: conflict"});
}

TEST_F(CoreKeys, AConditionThatFailsOnAStaleReplicaIsTestedAgain) {
  ann_.ask(Put{"/k", "1"});
  EXPECT_EQ(bob_.ask(Put{.key = "/k", .value = "2", .conditions = {{base::Test::kValue, "/k", "1"}}}), "put: at 2");
}

TEST_F(CoreKeys, PlainPutsOfOneKeyDoNotConflict) {
  ann_.ask(Put{"/k", "1"});
  bob_.ask(Get{"/k"});
  ann_.ask(Put{"/k", "2"});
  EXPECT_EQ(bob_.ask(Put{"/k", "3"}), "put: at 3");
  EXPECT_EQ(b_.appends(), Lines{"append 1: committed"});
}

TEST_F(CoreKeys, AnAgentThatIsBeatenTwiceHasTheNextTurn) {
  ann_.ask(Put{"/k", "1"});
  b_.reach = Reach::kSlow;
  bob_.send(Put{"/k", "2"});
  serve(b_);
  ann_.ask(wire::Delete{"/k"});
  serve(b_);
  EXPECT_EQ(ann_.ask(Put{"/k", "3"}), "");
  b_.reach = Reach::kFine;
  pass(80ms);
  EXPECT_EQ(b_.appends(), (Lines{"append 1: conflict", "append 1: conflict", "append 1: committed"}));
  EXPECT_EQ(bob_.line(), "put: at 3");
  EXPECT_EQ(ann_.line(), "put: at 4");
}

TEST_F(CoreKeys, AWriteWhoseReplyWasLostIsFoundInTheLog) {
  a_.reach = Reach::kLossy;
  EXPECT_EQ(ann_.ask(Put{"/k", "1"}), "touch");
  a_.reach = Reach::kFine;
  pass(1s);
  EXPECT_EQ(ann_.line(), "put: at 1; touch: in_touch");
  EXPECT_EQ(store_.head(), 1);
}

TEST_F(CoreKeys, AWriteThatWasLostOnItsWayIsSentAgainAndCannotLandLate) {
  a_.reach = Reach::kSlow;
  ann_.ask(Put{"/k", "1"});
  const Call late = *a_.call;
  a_.reach = Reach::kCut;
  run();
  a_.reach = Reach::kFine;
  pass(1s);
  EXPECT_THAT(ann_.heard(), testing::Contains("put: at 1"));
  EXPECT_EQ(std::get<AppendResult>(store_.apply(late)).outcome, Outcome::kFenced);
}

TEST_F(CoreKeys, AtItsDeadlineAWriteIsUnknownOnlyIfItWasSent) {
  a_.reach = Reach::kSlow;
  ann_.ask(Put{.key = "/sent", .timeout_ms = 100});
  ann_.ask(Put{.key = "/queued", .timeout_ms = 100});
  pass(200ms);
  EXPECT_EQ(ann_.line(), "put: unknown_outcome; put: unavailable");
  a_.reach = Reach::kFine;
  EXPECT_EQ(ann_.ask(wire::List{}), "list: entries=[/sent=@1] at 1");
}

TEST_F(CoreKeys, CachedReadsWorkWhileTheDatabaseIsDown) {
  ann_.ask(Put{"/k", "1"});
  a_.reach = Reach::kCut;
  ann_.ask(Put{"/k", "2"});
  EXPECT_EQ(ann_.ask(Get{.key = "/k", .cached = true}), "get: /k=1@1 at 1");
}

TEST_F(CoreKeys, ATransactionSeesItsOwnStepsAndIsRefusedWhole) {
  bob_.ask(Put{.key = "/bobs", .ephemeral = true});
  EXPECT_EQ(ann_.ask(wire::Txn{.then_steps = {{Verb::kPut, "/a", "1"}, {Verb::kPut, "/bobs"}}}), "txn: ownership");
  EXPECT_EQ(ann_.ask(wire::Txn{.conditions = {absent("/bobs")},
                               .else_steps = {{Verb::kGet, "/a"}, {Verb::kPut, "/a", "2"}, {Verb::kGet, "/a"}}}),
            "txn: results=[, at 3, /a=2@3] at 3");
}

TEST_F(CoreKeys, SubtreesAreMatchedByWholeSegments) {
  for (const char* key : {"/w/d/1", "/w/d/2", "/w/d-e", "/wx/y"}) ann_.ask(Put{key});
  EXPECT_EQ(bob_.ask(wire::List{.path = "/w", .children = true}), "list: children=[d, d-e] at 4");
  EXPECT_EQ(bob_.ask(wire::Delete{.key = "/w/d", .recursive = true}), "delete: deleted=2 at 6");
  EXPECT_EQ(bob_.ask(wire::Delete{.key = "/", .recursive = true}), "delete: invalid");
}

TEST_F(CoreKeys, AListingsPagesAreFromOneRevision) {
  for (const char* key : {"/1", "/2"}) ann_.ask(Put{key, std::string(300'000, 'x')});
  EXPECT_EQ(ann_.ask(wire::List{}), "list: entries=[/1=<300000 bytes>@1] cursor=1 at 2");
  ann_.ask(wire::Delete{"/2"});
  EXPECT_EQ(ann_.ask(wire::More{base::CursorId{1}}), "more: entries=[/2=<300000 bytes>@2] at 2");
  ann_.ask(Put{"/2"});
  ann_.ask(wire::List{});
  pass(61s);
  EXPECT_EQ(ann_.ask(wire::More{base::CursorId{2}}), "more: history_gone");
}

TEST_F(CoreKeys, ALargeChangeIsSpooledAndCommittedWhole) {
  for (int key = 0; key < 50; ++key) ann_.send(Put{"/big/" + std::to_string(key), std::string(100, 'x')});
  run();
  store_.page_rows = [] { return 7; };
  Node& small = start({.batch_bytes = 1000});
  EXPECT_EQ(connect(small).ask(wire::Delete{.key = "/big", .recursive = true}), "delete: deleted=50 at 100");
  EXPECT_GT(small.calls["spool"], 5);
  EXPECT_EQ(small.appends(), Lines{"append 50: committed"});
  EXPECT_EQ(bob_.ask(wire::List{}), "list: at 100");
}

TEST_F(CoreKeys, ANewAgentLoadsTheCheckpointAndTheLogAfterIt) {
  store_.page_rows = [] { return 2; };
  for (const char* key : {"/1", "/2", "/3", "/4", "/5"}) ann_.ask(Put{key});
  pass(5s);
  ann_.ask(Put{"/1"});
  ann_.ask(wire::Delete{"/2"});
  Node& late = start();
  EXPECT_EQ(late.calls["scan"], 3);
  EXPECT_EQ(connect(late).ask(wire::List{.children = true, .cached = true}), "list: children=[1, 3, 4, 5] at 7");
}

TEST_F(CoreKeys, AFullNamespaceRefusesGrowthAndAllowsDeletes) {
  Client& client = connect(start({.max_keys = 1}));
  client.ask(Put{"/1"});
  EXPECT_EQ(client.ask(Put{"/2"}), "put: limit");
  EXPECT_THAT(client.last_error.message, HasSubstr("max-keys"));
  EXPECT_EQ(client.ask(Put{"/1", "again"}), "put: at 2");
  EXPECT_EQ(client.ask(wire::Delete{"/1"}), "delete: deleted=1 at 3");
}

TEST_F(CoreKeys, ValuesAndTransactionsHaveLimits) {
  EXPECT_EQ(ann_.ask(Put{"/k", std::string(base::kMaxValueBytes, 'x')}), "put: at 1");
  EXPECT_EQ(ann_.ask(Put{"/k", std::string(base::kMaxValueBytes + 1, 'x')}), "put: limit");
  wire::Txn txn{.then_steps = std::vector<base::Step>(base::kMaxOperations + 1, {Verb::kPut, "/k"})};
  EXPECT_EQ(ann_.ask(txn), "txn: limit");
  txn.then_steps.pop_back();
  EXPECT_THAT(ann_.ask(txn), testing::EndsWith("at 1001"));
}

TEST_F(CoreKeys, ConnectionsAndRequestsInFlightHaveLimits) {
  Node& node = start({.max_connections = 1, .max_requests = 2});
  Client& client = connect(node);
  EXPECT_EQ(dial(node).line(), "goodbye; closed");
  for (const char* key : {"/1", "/2", "/3"}) client.send(Put{key});
  EXPECT_EQ(client.line(), "put: limit; put: at 1; put: at 2");
}

TEST_F(CoreKeys, NonsenseEndsTheConnectionAfterWhatCameBeforeIsAnswered) {
  EXPECT_EQ(dial(a_).ask(Get{"/k"}), "get: invalid");
  ann_.send(Put{"/k"});
  ann_.send_bytes("\xc1");
  EXPECT_EQ(ann_.line(), "put: at 1; goodbye; closed");
}

TEST_F(CoreKeys, WithRulesOnlyWhatTheyGiveIsAllowed) {
  a_.agent->set_rules({{.uid = 7, .path = "/app", .right = Right::kWrite}, {.gid = 9, .path = "/"}});
  Client& writer = connect(a_, 12s, {.uid = 7});
  Client& reader = connect(a_, 12s, {.uid = 8, .gids = {9}});
  EXPECT_EQ(writer.ask(Put{"/app/k", "1"}), "put: at 1");
  EXPECT_EQ(writer.ask(Put{"/apple"}), "put: denied");
  EXPECT_EQ(writer.ask(Put{.key = "/app/k", .conditions = {absent("/secret")}}), "put: denied");
  EXPECT_EQ(writer.ask(wire::List{}), "list: denied");
  EXPECT_EQ(writer.ask(wire::Sessions{}), "sessions: denied");
  EXPECT_EQ(reader.ask(Get{"/app/k"}), "get: /app/k=1@1 at 1");
  EXPECT_EQ(reader.ask(lock(1)), "lock: denied");
  EXPECT_EQ(ann_.ask(watch("/")), "watch: denied");

  reader.ask(watch("/"));
  a_.agent->set_rules({{.uid = 7, .path = "/"}});
  EXPECT_EQ(reader.line(), "event: end denied");
}

TEST_F(CoreKeys, ShuttingDownCommitsWhatIsPending) {
  ann_.send(Put{.key = "/k", .ephemeral = true});
  a_.agent->shut_down();
  EXPECT_FALSE(a_.agent->finished());
  EXPECT_EQ(ann_.line(), "put: at 2; goodbye; closed");
  EXPECT_TRUE(a_.agent->finished());
  EXPECT_EQ(bob_.ask(Get{"/k"}), "get: /k=@2 at 2");
}

TEST_F(CoreKeys, ShuttingDownGivesUpOnASlowDatabaseAndSaysWhatMayHaveLanded) {
  a_.reach = Reach::kSlow;
  ann_.ask(Put{"/sent"});
  ann_.ask(Put{"/queued"});
  a_.agent->shut_down();
  pass(3100ms);
  EXPECT_TRUE(a_.agent->finished());
  EXPECT_EQ(ann_.line(), "put: unknown_outcome; goodbye; closed");
  serve(a_);
  EXPECT_EQ(bob_.ask(wire::List{}), "list: entries=[/sent=@1] at 1");
}

TEST_F(CoreKeys, AWriteGoesToTheDatabaseAtOnceWhateverCameBefore) {
  for (const char* key : {"/1", "/2", "/3"}) ann_.send(Put{key});
  ann_.heard();
  // No time passes here, so a write that waited for company would get no answer.
  EXPECT_EQ(ann_.ask(Put{"/alone"}), "put: at 4");
}

TEST_F(CoreKeys, AProcessThatTakesEveryConnectionCannotShutOthersOut) {
  Node& node = start({.max_connections = 4});
  for (int count = 0; count < 3; ++count) connect(node, 12s, {.pid = 1});
  Client& newest = connect(node, 12s, {.pid = 1});
  EXPECT_EQ(dial(node, {.pid = 1}).line(), "goodbye; closed");
  EXPECT_EQ(connect(node, 12s, {.pid = 2}).ask(Put{"/k"}), "put: at 1");
  EXPECT_EQ(newest.line(), "goodbye; closed");
}

TEST_F(CoreKeys, OneClientsUnfinishedListingsLeaveRoomForOthers) {
  for (int part = 0; part < 70; ++part) {
    wire::Txn txn;
    for (int key = 0; key < 1000; ++key)
      txn.then_steps.push_back({base::Verb::kPut, '/' + std::to_string(1000 * part + key)});
    ann_.ask(txn);
  }
  ann_.ask(wire::List{.keys_only = true});
  for (int listing = 0; listing < 250 && ann_.last_error.code != Code::kLimit; ++listing) {
    ann_.ask(Put{"/moved"});
    ann_.ask(wire::List{.children = true});
    pass(10ms);
  }
  EXPECT_THAT(ann_.last_error.message, testing::HasSubstr("a client is limited"));
}

}  // namespace
}  // namespace muster::core
