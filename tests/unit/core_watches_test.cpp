#include <fmt/format.h>

#include "tests/unit/core_fixture.h"

namespace muster::core {
namespace {

using wire::Put;

class CoreWatches : public CoreTest {
 protected:
  static wire::Watch watch_from(Revision from, bool resume = false) {
    return {.watch = base::WatchId{1}, .path = "/", .from = from, .resume = resume};
  }

  /// Updates `/k` this many times, and gives the events that a watcher should hear.
  Lines update(int count) {
    Lines events;
    for (int step = 0; step < count; ++step) {
      writer_.ask(Put{"/k", "v"});
      events.push_back(fmt::format("event: {0} /k=v@{1} at {1}", store_.head() == 1 ? "add" : "update", store_.head()));
    }
    return events;
  }

  static constexpr Duration kRetention = 100s;
  Node& a_ = start({.event_retention = kRetention});
  Node& small_ = start({.event_retention = kRetention, .recent_event_bytes = 500, .output_window_bytes = 300});
  Client& writer_ = connect(a_);
  Client& watcher_ = connect(small_, 1h);
};

TEST_F(CoreWatches, EveryChangeInTheSubtreeComesOnceAndInOrder) {
  EXPECT_EQ(watcher_.ask(watch("/w")), "watch");
  for (const Put& put : {Put{"/w/k", "1"}, Put{"/wx"}, Put{"/w/k", "2"}}) writer_.ask(put);
  writer_.ask(wire::Delete{"/w/k"});
  pass(90ms);
  EXPECT_EQ(watcher_.heard(),
            (Lines{"event: add /w/k=1@1 at 1", "event: update /w/k=2@3 at 3", "event: delete /w/k=2@4 at 4"}));
}

TEST_F(CoreWatches, ASnapshotIsFollowedByExactlyTheChangesAfterIt) {
  for (const char* key : {"/1", "/2", "/3", "/4"}) writer_.ask(Put{key});
  watcher_.reading = false;
  watcher_.ask(wire::Watch{.watch = base::WatchId{1}, .path = "/", .snapshot = true});
  writer_.ask(wire::Delete{"/4"});
  pass(90ms);
  watcher_.reading = true;
  EXPECT_EQ(watcher_.heard(), (Lines{"watch: at 4", "event: snapshot /1=@1 at 4", "event: snapshot /2=@2 at 4",
                                     "event: snapshot /3=@3 at 4", "event: snapshot /4=@4 at 4", "event: synced at 4",
                                     "event: delete /4=@5 at 5"}));
}

TEST_F(CoreWatches, ASnapshotLeftUnreadStartsAgainWithAReset) {
  for (const char* key : {"/1", "/2", "/3", "/4"}) writer_.ask(Put{key});
  watcher_.reading = watcher_.pinging = false;
  watcher_.ask(wire::Watch{.watch = base::WatchId{1}, .path = "/", .snapshot = true});
  pass(61s);
  watcher_.reading = true;
  EXPECT_THAT(watcher_.heard(), testing::IsSupersetOf({"event: reset at 4", "event: synced at 4"}));
}

TEST_F(CoreWatches, AWatcherThatStopsReadingCatchesUpFromTheStore) {
  store_.page_rows = [] { return 7; };
  watcher_.ask(watch("/"));
  watcher_.reading = false;
  const Lines events = update(100);
  pass(90ms);
  EXPECT_GT(small_.agent->stats().watch_lag, 90);
  watcher_.reading = true;
  EXPECT_EQ(watcher_.heard(), events);
}

TEST_F(CoreWatches, AnAgentDoesNotSleepWhileAWatcherNeedsEventsFromTheStore) {
  store_.notifications = true;
  watcher_.ask(watch("/"));
  watcher_.reading = false;
  update(20);
  pass(1s);
  watcher_.reading = true;
  while (watcher_.read()) continue;
  EXPECT_LE(small_.agent->next_wake(), now());
}

TEST_F(CoreWatches, AWatcherWhoseEventsWerePrunedGetsAReset) {
  watcher_.ask(watch("/"));
  watcher_.reading = watcher_.pinging = false;
  update(50);
  pass(2 * kRetention);
  watcher_.reading = true;
  EXPECT_THAT(watcher_.line(), testing::EndsWith("reset at 50; event: snapshot /k=v@50 at 50; event: synced at 50"));
}

TEST_F(CoreWatches, AWatchFromPrunedHistoryIsRefusedOrReset) {
  update(20);
  pass(2 * kRetention);
  update(1);
  EXPECT_EQ(watcher_.ask(watch_from(20)), "watch: history_gone");
  EXPECT_EQ(watcher_.ask(watch_from(21)), "watch: at 21; event: update /k=v@21 at 21");
  EXPECT_THAT(watcher_.ask(watch_from(2, true)), testing::StartsWith("watch: at 21; event: reset"));
  EXPECT_EQ(watcher_.ask(watch_from(23)), "watch: invalid");
}

TEST_F(CoreWatches, AHistoryEndsAtTheRevisionOfItsReply) {
  update(2);
  EXPECT_EQ(watcher_.ask(wire::Watch{.watch = base::WatchId{1}, .path = "/k", .history = true}),
            "watch: at 2; event: add /k=v@1 at 1; event: update /k=v@2 at 2; event: end");
}

TEST_F(CoreWatches, AHistorySaysHowFarBackItLookedIfOlderEventsAreGone) {
  const wire::Watch history{.watch = base::WatchId{1}, .path = "/other", .history = true};
  update(20);
  pass(2 * kRetention);
  EXPECT_EQ(watcher_.ask(history), "watch: at 20; event: end horizon=at 21");
  update(2);
  EXPECT_EQ(watcher_.ask(history), "watch: at 22; event: end horizon=at 21");
}

TEST_F(CoreWatches, AnAgentThatMissedPrunedEventsReloadsAndResetsItsWatchers) {
  watcher_.ask(watch("/"));
  small_.reach = Reach::kCut;
  update(3);
  pass(2 * kRetention);
  small_.reach = Reach::kFine;
  pass(2s);
  EXPECT_THAT(watcher_.heard(), testing::IsSupersetOf({"event: reset at 3", "event: snapshot /k=v@3 at 3"}));
}

TEST_F(CoreWatches, AJumpOfTheDatabasesClockPrunesNothingEarly) {
  update(5);
  pass(2s);
  store_.now_ms += to_ms(24h);
  pass(kRetention / 2);
  EXPECT_EQ(store_.oldest(), 0);
}

TEST_F(CoreWatches, WatchesHaveALimit) {
  Client& client = connect(start({.max_watches = 1}));
  client.ask(watch("/"));
  EXPECT_EQ(client.ask(wire::Watch{.watch = base::WatchId{2}, .path = "/"}), "watch: limit");
  client.ask(wire::Unwatch{base::WatchId{1}});
  EXPECT_EQ(client.ask(wire::Watch{.watch = base::WatchId{2}, .path = "/"}), "watch");
}

TEST_F(CoreWatches, ALongHistoryDoesNotHoldUpAnotherClientsEvents) {
  update(200);
  pass(100ms);  // Compaction is then out of the way of the calls that are counted below.
  watcher_.ask(watch("/live"));
  store_.page_rows = [] { return 2; };
  small_.reach = Reach::kSlow;
  Client& reader = dial(small_);
  reader.send(wire::Hello{});
  reader.send(wire::Watch{.watch = base::WatchId{1}, .path = "/rare", .history = true});
  writer_.ask(Put{"/other"});
  for (int call = 0; call < 5; ++call) serve(small_);

  writer_.ask(Put{"/live", "v"});
  pass(90ms);
  for (int call = 0; call < 2; ++call) serve(small_);
  EXPECT_EQ(watcher_.line(), "event: add /live=v@202 at 202");
  EXPECT_THAT(reader.line(), testing::Not(testing::HasSubstr("end")));
}

}  // namespace
}  // namespace muster::core
