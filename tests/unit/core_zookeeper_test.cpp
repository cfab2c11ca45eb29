// The sessions and connections of ZooKeeper's clients.
#include "agent/core/nodes/nodes.h"
#include "tests/unit/nodes_fixture.h"

namespace muster::core {
namespace {

using testing::ElementsAre, testing::HasSubstr, testing::IsEmpty, testing::StartsWith;

class CoreZooKeeper : public NodesTest {
 protected:
  /// What a socket that sends these bytes is told before it is closed.
  std::string answer_to(Node& node, std::string bytes) {
    Keeper& stranger = add_keeper();
    stranger.dial(node);
    stranger.raw = "";
    stranger.output = std::move(bytes);
    run();
    EXPECT_FALSE(stranger.open());
    return *stranger.raw;
  }
};

TEST_F(CoreZooKeeper, ASessionOutlastsItsSocketAndResumesOnAnotherAgent) {
  Node& first = start();
  Node& second = start();
  Keeper& keeper = join(first);
  keeper.must(Keeper::create("/e", CreateMode::kEphemeral));
  keeper.hang_up();
  pass(11s);
  keeper.join(second);
  first.reach = Reach::kStopped;
  pass(30s);
  EXPECT_EQ(keeper.stat("/e").value().ephemeral_owner, keeper.session);

  keeper.hang_up();
  pass(13s);
  EXPECT_FALSE(has(second, "/zk/e"));
  keeper.join(second);
  EXPECT_EQ(keeper.expiries, 1);
  EXPECT_FALSE(keeper.open());
}

TEST_F(CoreZooKeeper, AWrongPasswordNeitherTakesNorEndsASession) {
  Node& node = start();
  Keeper& keeper = join(node);
  Keeper& thief = add_keeper();
  thief.session = keeper.session;
  thief.join(node);
  EXPECT_EQ(thief.expiries, 1);
  keeper.must(Keeper::create("/e", CreateMode::kEphemeral));
}

TEST_F(CoreZooKeeper, AClientOfACutOffAgentGivesUpBeforeItsNodesGo) {
  Node& cut_off = start();
  Node& other = start();
  Keeper& keeper = join(cut_off);
  keeper.must(Keeper::create("/e", CreateMode::kEphemeral));
  pass(3s);
  cut_off.reach = Reach::kSlow;
  Instant trusted_until = now();
  while (has(other, "/zk/e")) {
    trusted_until = std::max(trusted_until, keeper.gives_up_at());
    if (keeper.open()) keeper.ask(zk::Opcode::kExists, zk::PathAndWatch{"/e"}, [](const auto&, auto&) {});
    pass(100ms);
  }
  EXPECT_LE(trusted_until + 1s, now());
  EXPECT_FALSE(keeper.open());
}

TEST_F(CoreZooKeeper, ABriefOutageKeepsTheConnectionAndTheOrderOfItsAnswers) {
  Node& node = start();
  Keeper& keeper = join(node);
  node.reach = Reach::kCut;
  Lines answers;
  keeper.write({Keeper::create("/a", {}, "1")}, [&](const auto&, auto&) { answers.emplace_back("created"); });
  keeper.ask(zk::Opcode::kGetData, zk::PathAndWatch{"/a"},
             [&](const auto&, zk::Reader& in) { answers.push_back(in.take<std::string>()); });
  pass(3500ms);
  node.reach = Reach::kFine;
  pass(2s);
  EXPECT_THAT(answers, ElementsAre("created", "1"));
  EXPECT_EQ(keeper.connections, 1);
}

TEST_F(CoreZooKeeper, ALongOutageExpiresOnlyTheSessionsWhoseClientsDoNotComeBack) {
  Node& node = start();
  Keeper& live = join(node);
  Keeper& dead = join(node);
  live.must(Keeper::create("/live", CreateMode::kEphemeral));
  dead.must(Keeper::create("/dead", CreateMode::kEphemeral));
  node.reach = Reach::kCut;
  pass(58s);
  EXPECT_FALSE(live.open());
  node.reach = Reach::kFine;
  pass(11s);
  live.join(node);
  pass(4s);
  EXPECT_THAT(live.children("/"), ElementsAre("live", "zookeeper"));
}

TEST_F(CoreZooKeeper, AWriteThatIsLostTakesTheLaterOnesWithIt) {
  Node& node = start();
  Keeper& keeper = join(node);
  node.reach = Reach::kSlow;
  keeper.write({Keeper::create("/first")}, [](const auto&, auto&) {});
  run();
  keeper.write({Keeper::create("/second")}, [](const auto&, auto&) {});
  run();
  node.reach = Reach::kDiskFull;
  serve(node);
  node.reach = Reach::kFine;
  pass(1s);
  EXPECT_FALSE(keeper.open());
  EXPECT_FALSE(has(node, "/zk/second"));
}

TEST_F(CoreZooKeeper, AnEvictedClientIsCutOffAndHearsThatItHasExpired) {
  Node& node = start();
  Keeper& keeper = join(node);
  keeper.must(Keeper::create("/e", CreateMode::kEphemeral));
  connect(node).ask(wire::Evict{keeper.session});
  EXPECT_FALSE(keeper.open());
  keeper.join(node);
  EXPECT_EQ(keeper.expiries, 1);
  EXPECT_TRUE(has(node, "/zk/e")) << "the client may not have read that yet";
  pass(13s);
  EXPECT_FALSE(has(node, "/zk/e"));
}

TEST_F(CoreZooKeeper, RequestsPastTheLimitWaitInTheSocket) {
  Node& node = start({.max_requests = 4});
  Keeper& keeper = join(node);
  int answered = 0;
  for (int count = 0; count < 100; ++count) {
    keeper.write({Keeper::create("/s", CreateMode::kSequential)},
                 [&](const zk::ReplyHeader& header, auto&) { answered += header.error == NodeError::kNone ? 1 : 0; });
  }
  run();
  EXPECT_EQ(answered, 100);
}

TEST_F(CoreZooKeeper, ConnectionsAndWatchesCountTowardsTheAgentsLimits) {
  Node& node = start({.max_connections = 2, .max_watches = 1});
  connect(node);
  Keeper& keeper = join(node);
  Keeper& third = add_keeper();
  third.join(node);
  EXPECT_FALSE(third.open());
  for (int count = 0; count < 16; ++count) keeper.stat(fmt::format("/{}", count), /*watch=*/true);
  EXPECT_EQ(keeper.call(zk::Opcode::kExists, zk::PathAndWatch{"/more", true}), NodeError::kQuotaExceeded);
}

TEST_F(CoreZooKeeper, AClientThatReadsNoEventsIsCutOff) {
  Node& node = start({.memory_bytes = 32 * kMiB});
  Keeper& deaf = join(node);
  Keeper& writer = join(node);
  const std::string path = '/' + std::string(900, 'x');
  writer.must(Keeper::create(path));
  deaf.call(zk::Opcode::kAddWatch, zk::PathAndKind{path, 0});
  deaf.reading = false;
  for (int count = 0; count < 1200; ++count) writer.must(Keeper::set(path, ""));
  EXPECT_FALSE(deaf.open());
}

TEST_F(CoreZooKeeper, WhatIsNotAGreetingIsRefusedAtOnce) {
  using namespace std::string_literals;
  Node& node = start();
  EXPECT_EQ(answer_to(node, "GET / HTTP/1.1\r\n"), "");
  EXPECT_EQ(answer_to(node, "\x7f\xff\xff\xff"), "");
  EXPECT_EQ(answer_to(node, "\0\0\0\1x"s), "");
  pass(10s);
  EXPECT_THAT(answer_to(node, "\x16\x03\x01\x02"), StartsWith("\x15\x03"));
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("10.0.0.1 was not served: it does not speak"), HasSubstr("TLS")));

  Keeper& half = add_keeper();
  half.dial(node);
  half.output = "\0\0\0\x2c\0\0"s;
  pass(10100ms);
  EXPECT_FALSE(half.open());
}

TEST_F(CoreZooKeeper, AnOversizedRequestClosesTheConnectionAndAMalformedOneIsAnError) {
  Node& node = start();
  Keeper& keeper = join(node);
  EXPECT_EQ(keeper.call(zk::Opcode::kCreate, std::int32_t{1'000'000'000}), NodeError::kMarshalling);
  EXPECT_EQ(keeper.call(zk::Opcode{999}, zk::Empty{}), NodeError::kUnimplemented);
  EXPECT_EQ(keeper.call(zk::Opcode::kReconfig, zk::Empty{}), NodeError::kReconfigDisabled);
  zk::Writer(keeper.output).write(static_cast<std::int32_t>(zk::kMaxFrameBytes + 1));
  run();
  EXPECT_FALSE(keeper.open());
  keeper.join(node);
  EXPECT_EQ(keeper.call(zk::Opcode::kSasl, std::string()), NodeError::kAuthFailed);
  EXPECT_FALSE(keeper.open());
}

TEST_F(CoreZooKeeper, MonitorsLearnWhetherTheAgentServes) {
  Node& node = start();
  join(node).must(Keeper::create("/e", CreateMode::kEphemeral));
  EXPECT_EQ(answer_to(node, "ruok\n"), "imok");
  EXPECT_EQ(answer_to(node, "isro"), "rw");
  EXPECT_THAT(answer_to(node, "srvr"), HasSubstr("Connections: 1\n"));
  EXPECT_THAT(answer_to(node, "stat"), HasSubstr("Clients:\n /10.0.0.1:"));
  EXPECT_THAT(answer_to(node, "mntr"), HasSubstr("zk_znode_count\t5\nzk_watch_count\t0\nzk_ephemerals_count\t1\n"));
  EXPECT_THAT(answer_to(node, "conf"), HasSubstr("clientPort=2181\n"));
  EXPECT_THAT(answer_to(node, "dump"), HasSubstr("is not executed"));
  node.reach = Reach::kCut;
  pass(2s);
  EXPECT_THAT(answer_to(node, "srvr"), HasSubstr("not currently serving"));
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(CoreZooKeeper, AfterAFailoverNobodyIsServedUntilThePauseIsOver) {
  Node& node = start();
  Keeper& misled = join(node);
  Keeper& unharmed = join(node);
  unharmed.must(Keeper::create("/e", CreateMode::kEphemeral));
  unharmed.hang_up();
  sim::MemoryStore standby = store_;
  misled.must(Keeper::create("/lost"));
  node.reach = Reach::kCut;
  pass(1100ms);
  standby.now_ms = store_.now_ms;
  store_ = standby;
  store_.fail_over();
  node.reach = Reach::kFine;
  pass(2s);
  EXPECT_FALSE(misled.open());

  misled.join(node);
  EXPECT_EQ(misled.expiries, 1);
  unharmed.join(node);
  pass(27s);
  EXPECT_EQ(unharmed.connections, 1);
  pass(4s);
  unharmed.join(node);
  EXPECT_THAT(unharmed.children("/"), ElementsAre("e", "zookeeper"));
}

TEST_F(CoreZooKeeper, AStoppingAgentShowsNoChangeWhoseEventItWillNotSend) {
  Node& stopping = start();
  Node& other = start();
  Keeper& watcher = join(stopping);
  Keeper& writer = join(stopping);
  writer.must(Keeper::create("/x"));
  watcher.watch("/x", [](const auto&, auto&) {});
  run();
  stopping.reach = Reach::kSlow;
  writer.write({Keeper::set("/x", "1")}, [](const auto&, auto&) {});
  run();
  watcher.write({Keeper::create("/y")}, [](const auto&, auto&) {});
  run();
  stopping.agent->shut_down();
  stopping.agent->shut_down();
  stopping.reach = Reach::kFine;
  pass(100ms);
  watcher.join(other);
  EXPECT_THAT(watcher.events(), ElementsAre("changed /x"));
}

TEST_F(CoreZooKeeper, AnAbandonedResumeLeavesTheSessionWhereItWent) {
  Node& stuck = start();
  Node& other = start();
  Keeper& keeper = join(other);
  stuck.reach = Reach::kSlow;
  keeper.join(stuck);
  keeper.join(other);
  stuck.reach = Reach::kFine;
  pass(2s);
  EXPECT_TRUE(keeper.open());
}

TEST_F(CoreZooKeeper, AClientOfAnotherZooKeeperOnlyHearsThatItHasExpired) {
  Node& node = start();
  Keeper& stranger = add_keeper();
  stranger.session = SessionId{0x100000001};
  stranger.seen = Revision{7} << 32U;
  stranger.join(node);
  EXPECT_EQ(stranger.expiries, 1);
  EXPECT_EQ(node.agent->replica().revision(), 0);
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(CoreZooKeeper, ListingsThatQueueBehindAWriteAreTakenAFewAtATime) {
  Node& node = start();
  Keeper& keeper = join(node);
  node.reach = Reach::kSlow;
  keeper.write({Keeper::create("/a")}, [](const auto&, auto&) {});
  int answered = 0;
  for (int count = 0; count < 500; ++count) {
    keeper.ask(zk::Opcode::kGetChildren, zk::PathAndWatch{"/"}, [&](const auto&, auto&) { ++answered; });
  }
  run();
  EXPECT_LT(node.agent->services().nodes.clients().begin()->second->client.requests, 50);
  node.reach = Reach::kFine;
  pass(100ms);
  EXPECT_EQ(answered, 500);
}

TEST_F(CoreZooKeeper, AnAclThatWouldTakeMuchMemoryIsRefused) {
  Keeper& keeper = join(start());
  NodeWrite guarded = Keeper::create("/a");
  for (int user = 0; user < 20; ++user) guarded.acl.push_back({kMayRead, "digest", fmt::format("{:500}:hash", user)});
  EXPECT_EQ(keeper.apply(guarded), NodeError::kInvalidAcl);
}

}  // namespace
}  // namespace muster::core
