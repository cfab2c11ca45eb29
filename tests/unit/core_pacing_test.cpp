// Which calls an agent makes, and when: waking a lock's waiters, gathering a batch, and steps of compaction.
#include "agent/core/sync/gathering.h"
#include "tests/unit/core_fixture.h"

namespace muster::core {
namespace {

using testing::StartsWith;
using wire::Put;

class CorePacing : public CoreTest {
 protected:
  struct Waiter {
    Node& node;
    Client& client;
  };

  Waiter queue_up(const wire::Lock& request) {
    Node& node = start();
    Client& client = connect(node);
    client.ask(request);
    return {node, client};
  }

  /// Does what the database would after a commit: notifies the agents whose interests it broke. Gives how many.
  int notify(const std::vector<Waiter>& waiters, Revision before) {
    int woken = 0;
    for (const Waiter& waiter : waiters) {
      if (!store_.wakes(waiter.node.agent->settings().agent, before)) continue;
      waiter.node.agent->notified();
      ++woken;
    }
    run();
    return woken;
  }

  int unlock_and_notify(Client& client, const std::vector<Waiter>& waiters) {
    const Revision before = store_.head();
    client.ask(unlock(1));
    return notify(waiters, before);
  }

  /// Puts new keys at a steady rate for three seconds, and gives how many steps of compaction that took.
  int steps_at(int puts_per_second) {
    Node& node = start();
    Client& writer = connect(node);
    pass(1100ms);
    node.calls.clear();
    for (int key = 0; key < 3 * puts_per_second; pass(10ms)) {
      for (int count = 0; count < puts_per_second / 100; ++count) writer.send(Put{"/" + std::to_string(key++)});
    }
    return node.calls["compact"];
  }
};

TEST_F(CorePacing, AHandOverWakesOnlyTheNextWaitersAgentAndJoiningWakesNone) {
  store_.notifications = true;
  std::vector<Waiter> all;
  all.reserve(4);
  while (all.size() < 4) all.push_back(queue_up(lock(1)));

  for (std::size_t turn = 0; turn < 8; ++turn) {
    Client& holder = all[turn % 4].client;
    EXPECT_EQ(unlock_and_notify(holder, all), 1);
    EXPECT_THAT(all[(turn + 1) % 4].client.line(), StartsWith("lock: token"));
    const Revision before = store_.head();
    holder.ask(lock(1));
    EXPECT_EQ(notify(all, before), 0);
  }
}

TEST_F(CorePacing, AWaiterWhoseNeighbourGivesUpIsWokenByTheOneBefore) {
  store_.notifications = true;
  Client& holder = queue_up(lock(1)).client;
  Client& neighbour = queue_up(lock(1)).client;
  const Waiter last = queue_up(lock(1));
  EXPECT_EQ(unlock_and_notify(neighbour, {last}), 1);
  EXPECT_EQ(last.client.line(), "");
  EXPECT_EQ(unlock_and_notify(holder, {last}), 1);
  EXPECT_THAT(last.client.line(), StartsWith("lock: token"));
}

TEST_F(CorePacing, AWaiterBehindAClientOfItsOwnAgentStillHearsOfTheOneBefore) {
  store_.notifications = true;
  Client& holder = queue_up(lock(1)).client;
  const Waiter neighbour = queue_up(lock(1));
  Client& last = connect(neighbour.node);
  last.ask(lock(1));
  neighbour.client.ask(unlock(1));
  EXPECT_EQ(unlock_and_notify(holder, {neighbour}), 1);
  EXPECT_THAT(last.line(), StartsWith("lock: token"));
}

TEST_F(CorePacing, AnyHolderOfASemaphoreWakesItsWaiter) {
  store_.notifications = true;
  Client& first = queue_up(lock(1, "/l", 2)).client;
  queue_up(lock(1, "/l", 2));
  const Waiter waiter = queue_up(lock(1, "/l", 2));
  EXPECT_EQ(unlock_and_notify(first, {waiter}), 1);
  EXPECT_THAT(waiter.client.line(), StartsWith("lock: token"));
}

TEST_F(CorePacing, CompactionTakesManySmallStepsAtAModerateRate) { EXPECT_GT(steps_at(5'000), 40); }

TEST_F(CorePacing, CompactionTakesAStepASecondAtALowRate) { EXPECT_THAT(steps_at(100), testing::AnyOf(3, 4)); }

TEST_F(CorePacing, CompactionTakesFewLargeStepsAtAHighRate) { EXPECT_LT(steps_at(40'000), 20); }

constexpr Instant kNow{1h};

TEST(Gathering, ABatchWaitsForTheAnsweredClientsButOnlyForHalfACommit) {
  Gathering gathering;
  gathering.committed(kNow, {.took = 4ms, .answered = 8}, /*queued=*/2);
  EXPECT_EQ(gathering.due(9), kNow + 2ms);
  EXPECT_EQ(gathering.due(10), kAtOnce);
}

TEST(Gathering, NothingWaitsForALoneClientOrAfterAQuickCommitOrAStall) {
  Gathering gathering;
  gathering.committed(kNow, {.took = 4ms, .answered = 1}, 0);
  EXPECT_EQ(gathering.due(1), kAtOnce);
  for (const Duration took : {Duration(500us), Duration(1s)}) {
    gathering.committed(kNow, {.took = took, .answered = 8}, 2);
    EXPECT_EQ(gathering.due(2), kAtOnce);
  }
}

TEST(Gathering, ItIsSeldomTriedWhileClientsDoNotComeBackAndReturnsWhenTheyDo) {
  Gathering gathering;
  const auto waits_in_1000_batches = [&](std::size_t back_in_time) {
    int waits = 0;
    for (int batch = 0; batch < 1000; ++batch) {
      gathering.committed(kNow, {.took = 1ms, .contended = true, .answered = 8}, 8);
      if (gathering.due(8) != kAtOnce) ++waits;
      gathering.batch_begun(8 + back_in_time);
    }
    return waits;
  };
  EXPECT_LT(waits_in_1000_batches(4), 25);
  EXPECT_GT(waits_in_1000_batches(7), 900);
}

}  // namespace
}  // namespace muster::core
