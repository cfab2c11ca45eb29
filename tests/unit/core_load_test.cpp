// Loading a replica from a checkpoint whose pages do not all come from one history.
#include "tests/unit/core_fixture.h"

namespace muster::core {
namespace {

/// The checkpoint has /a and /b, on a page each. `backup_` is from before /b was written.
class CoreLoad : public CoreTest {
 protected:
  CoreLoad() {
    store_.page_rows = [] { return 1; };
    write("/a");
    backup_ = store_;
    write("/b");
  }

  void write(std::string_view key) {
    const Caller writer{AgentId{99}, 1};
    store_.execute({writer, Join{RegistryId{1}}});
    const Event change{.record = Record({.key = key, .author = make_author("writer", "", 0, 0)}), .last = true};
    store_.execute({writer, Append{.batch = BatchId{++batches_}, .changes = {change}}});
    store_.execute({writer, Compact{}});
  }

  /// Starts an agent, and stops it once it has read this many pages.
  Node& start_and_scan(int pages) {
    Node& node = start({}, Reach::kSlow);
    while (node.calls["scan"] < pages) serve(node);
    return node;
  }

  void finish(Node& node) {
    node.reach = Reach::kFine;
    run();
  }

  sim::MemoryStore backup_;
  std::int64_t batches_ = 0;
};

TEST_F(CoreLoad, StartsAgainAfterAPageFromAStaleStandby) {
  Node& node = start_and_scan(1);
  std::swap(store_, backup_);
  serve(node);
  std::swap(store_, backup_);
  finish(node);
  EXPECT_TRUE(has(node, "/b"));
}

TEST_F(CoreLoad, StartsAgainAfterARestoreBetweenPages) {
  Node& node = start_and_scan(1);
  backup_ = store_;
  write("/lost");
  serve(node);
  serve(node);
  store_ = backup_;
  write("/kept");
  finish(node);
  EXPECT_FALSE(has(node, "/lost"));
  EXPECT_TRUE(has(node, "/kept"));
}

TEST_F(CoreLoad, GoesOnWhenTheCheckpointOnlyMovesForward) {
  Node& node = start_and_scan(1);
  write("/0");
  finish(node);
  EXPECT_TRUE(has(node, "/0"));
  EXPECT_EQ(node.calls["join"], 1);
}

}  // namespace
}  // namespace muster::core
