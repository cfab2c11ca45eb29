// What keeps a namespace from harming its database or its agents: bounds, wake-ups, and reaping as agents come and go.
#include "agent/core/model/formats/job_records.h"
#include "tests/unit/core_fixture.h"

namespace muster::core {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::StartsWith;
using wire::Put;

class CoreFleet : public CoreTest {
 protected:
  /// Puts values of half a MiB under `/big` until one is refused, or there are `most`. Gives how many there are.
  int fill(Client& client, int most) {
    int count = 0;
    while (count < most && client.ask(Put{"/big/" + std::to_string(count), half_mib_}).starts_with("put: at")) ++count;
    return count;
  }

  const std::string half_mib_ = std::string(kMiB / 2, 'x');
};

TEST_F(CoreFleet, AKeyKnowsItsCreationAndVersionOnEveryAgentAndAfterEveryReload) {
  Client& writer = connect(start());
  for (const char* key : {"/k", "/again", "/k", "/again"}) writer.ask(Put{key});
  pass(2s);
  writer.ask(wire::Delete{"/again"});
  for (const char* key : {"/again", "/k"}) writer.ask(Put{key});
  for (int agents = 0; agents < 2; ++agents, pass(2s)) {
    const Records& records = start().agent->replica().records();
    EXPECT_EQ(records.find(Kind::kData, "/k").lineage().created, 1);
    EXPECT_EQ(records.find(Kind::kData, "/k").lineage().version, 3);
    EXPECT_EQ(records.find(Kind::kData, "/again").lineage().created, 6);
    EXPECT_EQ(records.find(Kind::kData, "/again").lineage().version, 1);
  }
}

TEST_F(CoreFleet, TheAgentWithTheLeastMemoryBoundsEveryAgentsWritesButNotLocksOrDeletes) {
  start({.memory_bytes = 16 * kMiB});
  Client& client = connect(start());
  EXPECT_EQ(fill(client, 100), 11);
  EXPECT_THAT(client.last_error.message, HasSubstr("memory"));
  EXPECT_THAT(client.ask(lock(1)), StartsWith("lock: token"));
  EXPECT_THAT(client.ask(wire::Delete{"/big/0"}), StartsWith("delete: deleted=1"));
}

TEST_F(CoreFleet, StagedRowsAndLocksValuesCountTowardsTheLimit) {
  Node& node = start({.max_bytes = 2 * kMiB});
  Client& client = connect(node);
  client.ask(wire::SubmitJob{.label = "label", .type = "type"});
  const JobId job = job_of(node.agent->replica().records().first_from(Kind::kJob, {}));
  client.ask(wire::Claim{LockHandle{1}, "type"});
  client.ask(wire::Stage{.of = {job, 0, 1}, .tasks = {{"task"}}});
  client.ask(wire::FinishTask{{job, 0, 1}, 1});
  client.ask(wire::Claim{LockHandle{2}, "type"});
  int parts = 0;
  while (parts < 10 && client.ask(wire::Stage{{job, 1, 1}, parts, {{"k", half_mib_}}}).starts_with("stage: at"))
    ++parts;
  EXPECT_EQ(parts, 3);
  EXPECT_THAT(client.ask(wire::ShowJob{"label"}), testing::AllOf(HasSubstr("CANCELLED"), HasSubstr("max-bytes")));

  int locks = 0;
  while (locks < 10 && client.ask(wire::Lock{LockHandle{10 + locks}, "/l", half_mib_, 10}).starts_with("lock: token"))
    ++locks;
  EXPECT_EQ(locks, 5);
}

TEST_F(CoreFleet, AFullLogIsPrunedEarlyAndMeanwhileRefusesOnlyData) {
  Client& client = connect(start({.max_log_bytes = 4 * kMiB}));
  int puts = 0;
  while (puts < 100 && client.ask(Put{"/hot", half_mib_}).starts_with("put: at")) ++puts;
  EXPECT_EQ(puts, 8);
  EXPECT_THAT(client.last_error.message, HasSubstr("max-log-bytes"));
  EXPECT_THAT(client.ask(lock(1)), StartsWith("lock: token"));
  EXPECT_THAT(client.ask(Put{"/service", "up", true}), StartsWith("put: at"));
  EXPECT_THAT(client.ask(wire::Delete{"/hot"}), StartsWith("delete: deleted=1"));

  pass(3s);
  EXPECT_GT(store_.oldest(), 0);
  EXPECT_THAT(client.ask(Put{"/hot", half_mib_}), StartsWith("put: at"));
}

TEST_F(CoreFleet, ALargeDeleteLogsFewValuesYetAPromptWatcherGetsThemAllAndALateOneIsReset) {
  Node& other = start();
  Client& writer = connect(start());
  ASSERT_EQ(fill(writer, 40), 40);
  Client& prompt = connect(other);
  prompt.ask(watch("/big"));
  writer.ask(wire::Delete{.key = "/big", .recursive = true});
  std::size_t logged = 0;
  for (const Event& event : store_.durable_log().subspan(40)) logged += event.record.value().size();
  EXPECT_LE(logged, 4 * kMiB);

  pass(100ms);
  EXPECT_THAT(prompt.heard(), testing::AllOf(testing::SizeIs(40), Each(HasSubstr("=<524288 bytes>"))));
  pass(1s);
  Client& late = connect(other);
  EXPECT_THAT(late.ask(wire::Watch{.watch = WatchId{1}, .path = "/big", .from = 41}),
              testing::EndsWith("event: reset at 80; event: synced at 80"));
  EXPECT_THAT(late.ask(wire::Watch{.watch = WatchId{2}, .path = "/big/9", .history = true}),
              HasSubstr("value_omitted"));
}

TEST_F(CoreFleet, AWriteThatNobodyWatchesMakesNoAgentReadUntilItsHeartbeat) {
  Node& node = start();
  Client& watcher = connect(node);
  watcher.ask(watch("/cfg"));
  Client& writer = connect(start());
  pass(1100ms);
  writer.ask(Put{"/cfg-other"});
  pass(300ms);
  EXPECT_FALSE(has(node, "/cfg-other"));
  writer.ask(Put{"/cfg/a", "v"});
  pass(90ms);
  EXPECT_EQ(watcher.line(), "event: add /cfg/a=v@2 at 2");
}

TEST_F(CoreFleet, AnAgentWithThousandsOfWatchesDeclaresFewInterestsAndMissesNothing) {
  Node& node = start();
  Client& watcher = connect(node);
  for (int id = 1; id <= 2000; ++id) watcher.send(wire::Watch{WatchId{id}, "/shards/" + std::to_string(id)});
  watcher.heard();
  pass(1100ms);
  connect(start()).ask(Put{"/shards/1234", "v"});
  pass(90ms);
  EXPECT_EQ(watcher.line(), "event: add /shards/1234=v@1 at 1");
  EXPECT_LE(node.interests, 64);
}

TEST_F(CoreFleet, ADeadHostsSessionEndsOnTimeThoughEveryReaperIsReplaced) {
  Node* reaper = &start();
  Node& doomed = start();
  connect(doomed, 30s).ask(Put{"/k", "", true});
  pass(2s);
  doomed.reach = Reach::kStopped;
  const Instant died = now();
  while (has(*reaper, "/k") && now() < died + 60s) {
    pass(1s);
    if ((now() - died) % 9s != 0s) continue;
    reaper->reach = Reach::kStopped;
    reaper = &start();
  }
  EXPECT_GE(now() - died, 29s);
  EXPECT_LE(now() - died, 35s);
}

TEST_F(CoreFleet, SilenceFromBeforeASessionCameToItsAgentDoesNotCountAgainstIt) {
  Node& first_reaper = start();
  Node& silent = start();
  connect(silent, 30s).ask(Put{"/k", "", true});
  const Record session = silent.agent->replica().records().first_from(Kind::kSession, {});
  silent.reach = Reach::kStopped;
  pass(25s);
  first_reaper.reach = Reach::kStopped;
  // This is what a resume writes, and the client may then hold a fresh lease from its last agent.
  plant({.kind = Kind::kSession, .key = session.key(), .detail = session.detail(), .owner = session.owner()},
        Action::kUpdate);

  const Node& second_reaper = start();
  pass(29s);
  EXPECT_TRUE(has(second_reaper, "/k"));
  pass(6s);
  EXPECT_FALSE(has(second_reaper, "/k"));
}

TEST_F(CoreFleet, AnAgentLeadsThoughItGainsSessionsAllTheTime) {
  Node& busy = start();
  Node& other = start();
  const auto churn = [&] {
    for (int count = 0; count < 20; ++count) {
      connect(busy).ask(lock(1, "/shared", 100));
      connect(other).ask(wire::Get{"/"});
      pass(250ms);
    }
  };
  churn();
  other.calls.clear();
  churn();
  EXPECT_EQ(other.calls["compact"], 0);
}

TEST_F(CoreFleet, AClientThatReadsALargeReplySlowlyHoldsUpNoOtherForLong) {
  Node& node = start({.memory_bytes = 64 * kMiB});
  Client& slow = connect(node);
  Client& other = connect(node);
  other.ask(Put{"/large", half_mib_});
  slow.reading = false;
  slow.send(wire::Txn{.then_steps = std::vector<base::Step>(8, {base::Verb::kGet, "/large"})});
  run();
  other.send(wire::Get{"/large"});
  for (int count = 0; count < 12; ++count) {
    pass(250ms);
    slow.reading = true;
    slow.read(kKiB);
    slow.reading = false;
  }
  EXPECT_THAT(other.line(), StartsWith("get: /large"));
}

TEST_F(CoreFleet, AnAgentThatIsStillLoadingDoesNotLeadAndSoHoldsUpNoReaping) {
  Node& slow = start({}, Reach::kSlow);
  Node& doomed = start();
  Node& healthy = start();
  Client& client = connect(doomed, 2s);
  for (int key = 0; key < 200; ++key) client.ask(Put{'/' + std::to_string(key), "", true});
  pass(2s);
  store_.page_rows = [] { return 1; };
  doomed.reach = Reach::kStopped;
  for (int call = 0; call < 25; ++call) {
    pass(250ms);
    serve(slow);
  }
  EXPECT_FALSE(slow.agent->status().ready());
  EXPECT_FALSE(has(healthy, "/0"));
}

TEST_F(CoreFleet, AFailureThatNeedsAnOperatorIsRetriedEverMoreSlowly) {
  Node& node = start({}, Reach::kLockedOut);
  pass(120s);
  EXPECT_LE(node.calls["join"], 10);
  node.reach = Reach::kFine;
  pass(31s);
  EXPECT_TRUE(node.agent->status().ready());
}

TEST_F(CoreFleet, AFullDiskFailsWritesByNameAndKeepsTheConnectionAndTheLeases) {
  Node& node = start();
  Client& client = connect(node);
  node.reach = Reach::kDiskFull;
  EXPECT_EQ(client.ask(Put{"/k"}), "put: unavailable");
  EXPECT_THAT(client.last_error.message, HasSubstr("disk is full"));
  pass(20s);
  EXPECT_GT(client.lease_ms, 0);
  EXPECT_EQ(node.calls["join"], 1);
}

}  // namespace
}  // namespace muster::core
