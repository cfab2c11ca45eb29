// How ZooKeeper's nodes and Muster's keys meet. The differential test covers what ZooKeeper's clients do by themselves.
#include "tests/unit/nodes_fixture.h"

namespace muster::core {
namespace {

using testing::ElementsAre, testing::HasSubstr, testing::IsEmpty;

class CoreNodes : public NodesTest {
 protected:
  static void watch_all(Keeper& keeper) {
    EXPECT_EQ(keeper.call(zk::Opcode::kAddWatch, zk::PathAndKind{"/", 1}), NodeError::kNone);
  }
};

TEST_F(CoreNodes, NativeKeysImplyTheirParents) {
  Node& node = start();
  Keeper& keeper = join(node);
  Client& native = connect(start());
  watch_all(keeper);

  native.ask(wire::Put{"/zk/a/b/c", "1"});
  native.ask(wire::Put{"/zk/a/b-", "1"});
  pass(100ms);
  EXPECT_THAT(keeper.events(), ElementsAre("created /a", "created /a/b", "created /a/b/c", "created /a/b-"));
  EXPECT_THAT(keeper.children("/a"), testing::UnorderedElementsAre("b", "b-"));
  const Stat implied = keeper.stat("/a/b").value();
  EXPECT_EQ(implied.num_children, 1);

  native.ask(wire::Put{"/zk/a/b", "now a key"});
  pass(100ms);
  EXPECT_THAT(keeper.events(), ElementsAre("changed /a/b"));
  EXPECT_EQ(keeper.stat("/a/b")->czxid, implied.czxid);
  EXPECT_EQ(keeper.stat("/a/b")->version, 1);
  EXPECT_THAT(keeper.children("/a"), testing::UnorderedElementsAre("b", "b-"));

  native.ask(wire::Delete{"/zk/a", /*recursive=*/true});
  pass(100ms);
  EXPECT_THAT(keeper.events(), ElementsAre("deleted /a/b-", "deleted /a/b/c", "deleted /a/b", "deleted /a"));
  EXPECT_THAT(node.agent->replica().records().with_prefix(Kind::kNode, "/zk/a"), IsEmpty());
}

TEST_F(CoreNodes, KeysFromBeforeThePortWasOpenedAreNodes) {
  Node& node = start();
  Client& native = connect(node);
  for (const char* key : {"/zk/a", "/zk/a/x", "/zk/b/y/z", "/zk-not", "/other"}) native.ask(wire::Put{key, "1"});
  Keeper& keeper = join(node);
  EXPECT_THAT(keeper.children("/"), ElementsAre("a", "b", "zookeeper"));
  EXPECT_EQ(keeper.stat("/")->num_children, 3);
  keeper.must(Keeper::create("/a/s", CreateMode::kSequential));
  EXPECT_THAT(keeper.children("/a"), ElementsAre("s0000000001", "x"));
}

TEST_F(CoreNodes, AnAgentThatHasNotSeenTheTreePlantedStillCountsItsChildren) {
  Node& behind = start();
  Client& native = connect(behind);
  behind.reach = Reach::kSlow;
  native.send(wire::Put{"/zk/late", "1"});
  run();
  Keeper& keeper = join(start());
  behind.reach = Reach::kFine;
  pass(100ms);
  EXPECT_EQ(keeper.stat("/")->num_children, 2);
}

TEST_F(CoreNodes, AnImpliedParentOutlastsAChildThatZooKeepersClientDeletes) {
  Node& node = start();
  Keeper& keeper = join(node);
  connect(node).ask(wire::Put{"/zk/a/b", "1"});
  keeper.must(Keeper::erase("/a/b"));
  keeper.must(Keeper::erase("/a"));
  EXPECT_FALSE(keeper.stat("/a"));
}

TEST_F(CoreNodes, ANativePutKeepsTheAclAndANativeDeleteTakesIt) {
  Node& node = start();
  Keeper& keeper = join(node);
  Client& native = connect(node);
  NodeWrite guarded = Keeper::create("/secret");
  guarded.acl = {{kMayRead, "ip", "192.168.0.0/16"}};
  keeper.must(guarded);
  native.ask(wire::Put{"/zk/secret", "1"});
  EXPECT_EQ(keeper.call(zk::Opcode::kGetData, zk::PathAndWatch{"/secret"}), NodeError::kNoAuth);
  native.ask(wire::Delete{"/zk/secret"});
  native.ask(wire::Put{"/zk/secret", "2"});
  EXPECT_EQ(keeper.call(zk::Opcode::kGetData, zk::PathAndWatch{"/secret"}), NodeError::kNone);
}

TEST_F(CoreNodes, ANativeClientsEphemeralKeyCannotBeSet) {
  Node& node = start();
  Keeper& keeper = join(node);
  connect(node).ask(wire::Put{"/zk/e", "1", /*ephemeral=*/true});
  EXPECT_EQ(keeper.apply(Keeper::set("/e", "2")), NodeError::kNoAuth);
}

TEST_F(CoreNodes, NoPathReachesOutsideTheRoot) {
  Node& node = start();
  Keeper& keeper = join(node);
  Client& native = connect(node);
  for (const char* key : {"/outside", "/zkoutside", "/zk"}) native.ask(wire::Put{key, "1"});
  watch_all(keeper);
  for (const char* path : {"outside", "/../outside", "../outside", "//outside", "/./outside", "\xff"}) {
    EXPECT_FALSE(keeper.stat(path, /*watch=*/true)) << path;
    EXPECT_NE(keeper.apply(Keeper::set(path, "2")), NodeError::kNone) << path;
    EXPECT_NE(keeper.apply(Keeper::erase(path)), NodeError::kNone) << path;
    EXPECT_NE(keeper.apply(Keeper::create(std::string(path) + "/x")), NodeError::kNone) << path;
  }
  for (const char* key : {"/outside", "/zkoutside"}) native.ask(wire::Put{key, "3"});
  EXPECT_THAT(keeper.events(), IsEmpty());
}

TEST_F(CoreNodes, TheRootCanBeTheWholeNamespace) {
  Node& node = start({.zookeeper_root = "/"});
  Keeper& keeper = join(node);
  keeper.must(Keeper::create("/a"));
  keeper.must(Keeper::set("/", "top"));
  EXPECT_THAT(keeper.children("/"), ElementsAre("a", "zookeeper"));
  EXPECT_TRUE(has(node, "/a"));
}

TEST_F(CoreNodes, ClientsGoOnAfterAllTheKeysAreDeleted) {
  Node& node = start();
  Keeper& keeper = join(node);
  connect(node).ask(wire::Delete{"/zk", /*recursive=*/true});
  EXPECT_THAT(keeper.children("/"), IsEmpty());
  keeper.must(Keeper::create("/a"));
  EXPECT_THAT(keeper.children("/"), ElementsAre("a", "zookeeper"));
}

TEST_F(CoreNodes, AContainerGoesOnceItHasHadAChildAndHasBeenEmptyForAWhile) {
  Node& node = start({.zookeeper_container_delay = 5s});
  Keeper& keeper = join(node);
  keeper.must(Keeper::create("/unused", CreateMode::kContainer));
  keeper.must(Keeper::create("/used", CreateMode::kContainer));
  for (int round = 0; round < 2; ++round) {
    keeper.must(Keeper::create("/used/child"));
    pass(7s);
    keeper.must(Keeper::erase("/used/child"));
    pass(4900ms);
    EXPECT_TRUE(keeper.stat("/used"));
  }
  pass(1200ms);
  EXPECT_THAT(keeper.children("/"), ElementsAre("unused", "zookeeper"));
}

TEST_F(CoreNodes, NestedContainersWithAShortDelayDoNotTakeAHeartbeatEach) {
  Keeper& keeper = join(start({.zookeeper_container_delay = 10ms}));
  for (const char* path : {"/a", "/a/b", "/a/b/c", "/a/b/c/d"})
    keeper.must(Keeper::create(path, CreateMode::kContainer));
  keeper.must(Keeper::create("/a/b/c/d/child"));
  keeper.must(Keeper::erase("/a/b/c/d/child"));
  pass(1500ms);
  EXPECT_THAT(keeper.children("/"), ElementsAre("zookeeper"));
}

TEST_F(CoreNodes, AFullNamespaceRefusesANodeAndTheLogSaysWhy) {
  Keeper& keeper = join(start({.max_keys = 4}));
  keeper.must(Keeper::create("/a"));
  EXPECT_EQ(keeper.apply(Keeper::create("/b")), NodeError::kQuotaExceeded);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("max-keys")));
  keeper.must(Keeper::erase("/a"));
}

TEST_F(CoreNodes, ALargeMultiWritesItsParentOnce) {
  Node& node = start();
  Keeper& keeper = join(node);
  const Revision before = node.agent->replica().revision();
  keeper.write(std::vector(5000, Keeper::create("/s", CreateMode::kSequential)), [](const auto&, auto&) {});
  run();
  EXPECT_EQ(node.agent->replica().revision(), before + 5001);
  EXPECT_EQ(keeper.stat("/s0000004999")->czxid, before + 1);
}

TEST_F(CoreNodes, ATtlNodeGoesOnceItIsOldAndHasNoChildren) {
  Node& node = start();
  Keeper& keeper = join(node);
  NodeWrite expiring = Keeper::create("/t", CreateMode::kTtl);
  expiring.ttl_ms = 2000;
  keeper.must(expiring);
  pass(1500ms);
  keeper.must(Keeper::set("/t", "renewed"));
  pass(1900ms);
  keeper.must(Keeper::create("/t/child"));
  pass(5s);
  EXPECT_TRUE(has(node, "/zk/t"));
  keeper.must(Keeper::erase("/t/child"));
  pass(100ms);
  EXPECT_FALSE(keeper.stat("/t"));
}

}  // namespace
}  // namespace muster::core
