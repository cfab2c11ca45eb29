// W1 to W4.
#include <malloc.h>

#include <latch>
#include <thread>

#include "tests/integration/registry.h"

namespace muster::test {
namespace {

class Watches : public Registry {
 protected:
  Transcript events_;
};

TEST_F(Watches, GetEveryChangeInOrderFromAnotherAgent) {
  Transcript exact;
  const Client far = connect(far_agent());
  const Watch tree = far.watch("/w", events_.events());
  const Watch key = far.watch("/w", exact.events(), {.flags = MUSTER_EXACT});
  Lines expected;
  for (int value = 0; value < 10; ++value) {
    ASSERT_OK(client_.put("/w/a", std::to_string(value), {.done = [](const muster_result& /*result*/) {}}));
    expected.push_back((value == 0 ? "add /w/a=" : "update /w/a=") + std::to_string(value));
  }
  ASSERT_OK(client_.put("/wx", "other"));
  ASSERT_OK(client_.erase("/w/a"));
  ASSERT_OK(client_.put("/w", "root"));
  expected.insert(expected.end(), {"delete /w/a=9", "add /w=root"});
  EXPECT_EQ(events_.wait(expected.size()), expected);
  EXPECT_EQ(exact.wait(1), Lines{"add /w=root"});
}

TEST_F(Watches, EventsCarryTheirRevisionAndAuthor) {
  const Watch watch = client_.watch("/", [&](const muster_event& event) {
    events_.add(std::to_string(event.revision) + " by " + event.entry->author.name);
  });
  const std::int64_t added = client_.put("/a", "").or_throw()->revision;
  const std::int64_t deleted = connect(agent_, {.name = "other"}).erase("/a").or_throw()->revision;
  EXPECT_EQ(events_.wait(2), (Lines{std::to_string(added) + " by tester", std::to_string(deleted) + " by other"}));
}

TEST_F(Watches, StartFromARevisionOrGiveTheHistoryAndEnd) {
  ASSERT_OK(client_.put("/a", "1"));
  const std::int64_t second = client_.put("/a", "2").or_throw()->revision;
  Transcript history;
  const Client far = connect(far_agent());
  const Watch past = far.watch("/a", history.events(), {.flags = MUSTER_HISTORY});
  const Watch onward = far.watch("/a", events_.events(), {.from_revision = second});
  ASSERT_OK(client_.put("/a", "3"));
  EXPECT_EQ(events_.wait(2), (Lines{"update /a=2", "update /a=3"}));
  EXPECT_EQ(history.wait(3), (Lines{"add /a=1", "update /a=2", "end"}));
}

TEST_F(Watches, ASnapshotTakenAmidWritesIsFollowedByExactlyTheRest) {
  const Client far = connect(far_agent());
  ASSERT_OK(client_.put("/n", "0"));
  std::atomic<int> last = 0;
  std::jthread writer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) ASSERT_OK(client_.put("/n", std::to_string(++last)));
  });
  const Watch watch = far.watch("/n", events_.events(), {.flags = MUSTER_SNAPSHOT});
  events_.wait(10);
  writer = {};

  ASSERT_TRUE(events_.wait_for("update /n=" + std::to_string(last)));
  const Lines lines = events_.lines();
  int value = std::stoi(lines[0].substr(lines[0].find('=') + 1));
  Lines expected{"snapshot /n=" + std::to_string(value), "synced"};
  while (value < last) expected.push_back("update /n=" + std::to_string(++value));
  EXPECT_EQ(lines, expected);
}

TEST_F(Watches, PrunedHistoryResetsAnOldWatchAndRefusesANewOne) {
  const AgentOptions forgetful{.flags = {"--event-retention", "1s"}};
  const std::string url = database_.fresh();
  const AgentProcess near(url, forgetful);
  AgentProcess far(url, forgetful);
  const Client writer = connect(near);
  const Client watcher = connect(far, {.session_timeout = 10s});
  const Watch watch = watcher.watch("/w", events_.events());
  far.stop();

  const std::int64_t first = writer.put("/w/a", "1").or_throw()->revision;
  ASSERT_OK(writer.put("/w/a", "2"));
  const auto is_gone = [&] {
    writer.put("/other", "").or_throw();
    const AgentProcess newcomer(url, forgetful);
    try {
      std::ignore = connect(newcomer).watch("/w", [](const muster_event& /*event*/) {}, {.from_revision = first});
    } catch (const Error& error) {
      return error.status() == MUSTER_HISTORY_GONE;
    }
    std::this_thread::sleep_for(200ms);
    return false;
  };
  ASSERT_TRUE(eventually(is_gone));
  far.start();
  EXPECT_EQ(events_.wait(3), (Lines{"reset", "snapshot /w/a=2", "synced"}));
}

TEST_F(Watches, AStuckWatcherCostsBoundedMemoryAndThenCatchesUp) {
  constexpr int kWrites = 100'000;
  constexpr std::size_t kBoundBytes = 12 << 20;  // A seventh of what the events would take.
  std::latch stuck(1);
  std::atomic<int> in_order = 0;
  const Client watcher = connect(agent_);
  const Watch watch = watcher.watch("/w", [&](const muster_event& event) {
    stuck.wait();
    if (event.entry != nullptr && event.entry->key == "/w/" + std::to_string(in_order)) ++in_order;
  });
  const std::size_t before = mallinfo2().uordblks;
  put_many(client_, "/w/", kWrites, std::string(100, 'v'));
  for (int round = 0; round < 20; ++round) EXPECT_OK(watcher.get("/w/0"));
  EXPECT_LT(mallinfo2().uordblks, before + kBoundBytes);
  stuck.count_down();
  EXPECT_TRUE(eventually([&] { return in_order == kWrites; })) << in_order;
}

TEST_F(Watches, ASnapshotLargerThanTheBacklogReachesASlowWatcherWhole) {
  constexpr int kKeys = 2000;
  put_many(client_, "/w/", kKeys, std::string(5000, 'v'));
  int keys = 0;
  const auto on_event = [&](const muster_event& event) {
    if (event.type != MUSTER_EVENT_SNAPSHOT) return events_.add(muster_event_name(event.type));
    if (++keys % 20 == 0) std::this_thread::sleep_for(1ms);
  };
  const Watch watch = client_.watch("/w", on_event, {.flags = MUSTER_SNAPSHOT});
  ASSERT_EQ(events_.wait(1), Lines{"synced"});
  EXPECT_EQ(keys, kKeys);
}

TEST_F(Watches, OneClosedFromItsCallbackGetsNoMore) {
  Transcript later;
  Watch once;
  once = client_.watch("/", [&](const muster_event& event) {
    once.reset();
    events_.add(event.entry->key);
  });
  const Watch witness = client_.watch("/", later.events());
  ASSERT_OK(client_.txn({{MUSTER_OP_PUT, "/a"}, {MUSTER_OP_PUT, "/b"}, {MUSTER_OP_PUT, "/c"}}));
  later.wait(3);
  EXPECT_EQ(events_.lines(), Lines{"/a"});
}

}  // namespace
}  // namespace muster::test
