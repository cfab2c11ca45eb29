// The checker must be able to fail: each test spoils a sound history in one way.
#include "tests/faults/checker.h"

#include <gmock/gmock.h>

#include "tests/support/temp_dir.h"

namespace muster::test {
namespace {

class HistoryChecker : public testing::Test {
 protected:
  using enum Fact::Kind;

  HistoryChecker() {
    for (const char* watcher : {"near", "far"}) {
      events_.push_back({kPutEvent, watcher, 0, 20, "/k", "one", 1});
      events_.push_back({kPutEvent, watcher, 0, 40, "/k", "two", 3});
      events_.push_back(
          {.kind = kPutEvent, .client = watcher, .end_us = 45, .key = "/e", .value = "a", .revision = 4, .session = 7});
      events_.push_back({.kind = kDeleteEvent,
                         .client = watcher,
                         .end_us = 90,
                         .key = "/e",
                         .value = "a",
                         .revision = 6,
                         .session = 7});
    }
  }

  Verdict verdict() const {
    std::vector<Fact> history{first_, second_, read_, hold_, next_hold_};
    history.insert(history.end(), events_.begin(), events_.end());
    return check_history(history);
  }

  void expect_sound() const { EXPECT_THAT(verdict().violations, testing::IsEmpty()); }
  void expect(const std::string& rule) const {
    EXPECT_THAT(verdict().violations, testing::Contains(testing::StartsWith(rule)));
  }

  void add_event(Fact event) {
    for (const char* watcher : {"near", "far"}) {
      event.client = watcher;
      events_.push_back(event);
    }
  }

  Fact first_{kDone, "a", 10, 20, "/k", "one", 1};
  Fact second_{kDone, "b", 30, 40, "/k", "two", 3, "one"};
  Fact read_{kRead, "c", 50, 60, "/k", "two", 3};
  Fact hold_{.kind = kHold, .client = "a", .start_us = 50, .end_us = 80, .key = "/l", .token = 5, .session = 7};
  Fact next_hold_{.kind = kHold, .client = "b", .start_us = 95, .end_us = 99, .key = "/l", .token = 8, .session = 9};
  std::vector<Fact> events_;
};

TEST_F(HistoryChecker, PassesASoundHistoryAndGivesItsLastState) {
  expect_sound();
  EXPECT_THAT(verdict().state, testing::ElementsAre(testing::Pair("/k", "two")));
}

TEST_F(HistoryChecker, AllowsAnOldValueOnlyToACachedOrConcurrentRead) {
  read_ = {kRead, "c", 35, 60, "/k", "one", 2};
  expect_sound();
  read_.start_us = 41;
  expect("the order contradicts real time");
  read_.kind = kCachedRead;
  expect_sound();
}

TEST_F(HistoryChecker, CatchesAReadOfTheFuture) {
  read_ = {kRead, "c", 21, 29, "/k", "two", 3};
  expect("the order contradicts real time");
}

TEST_F(HistoryChecker, CatchesWritesOutOfOrder) {
  first_ = {kDone, "a", 41, 45, "/k", "one", 1};
  expect("the order contradicts real time");
}

TEST_F(HistoryChecker, CatchesAWrongValueAndAReadThatGoesBackwards) {
  events_.push_back({kCachedRead, "c", 70, 71, "/k", "two", 1});
  expect("a read saw a wrong value");
  expect("a client's reads went backwards");
}

TEST_F(HistoryChecker, AllowsAnUnknownWriteEitherOutcomeButNotTwice) {
  events_.push_back({kUnknown, "c", 5, kOpenEnded, "/k", "three"});
  expect_sound();
  add_event({kPutEvent, "", 0, 100, "/k", "three", 10});
  expect_sound();
  add_event({kPutEvent, "", 0, 101, "/k", "three", 11});
  expect("a write was applied twice");
}

TEST_F(HistoryChecker, CatchesALostWrite) {
  events_.push_back({kDone, "c", 70, 71, "/k", "three", 10});
  expect("an acknowledged write was lost");
}

TEST_F(HistoryChecker, CatchesAWriteThatWasRefusedOrNeverMade) {
  second_.kind = kRefused;
  expect("a refused write was applied");
  add_event({kPutEvent, "", 0, 100, "/k", "three", 10});
  expect("a write came from nowhere");
}

TEST_F(HistoryChecker, CatchesAConditionThatWasMisjudged) {
  second_.expected = "zero";
  expect("a condition did not hold");
  read_.expected = "two";
  expect("a true condition failed");
}

TEST_F(HistoryChecker, CatchesAStaleToken) {
  first_.token = 8;
  second_.token = 5;
  expect("a stale token was accepted");
}

TEST_F(HistoryChecker, CatchesAWatchWithAGapARepeatOrAnotherStory) {
  events_[4].value = "other";
  expect("watchers disagree");
  events_[5] = events_[4];
  expect("a watch repeated an event");
  expect("a watch has a gap:");
  events_.pop_back();
  expect("a watch has a gap at its end");
  events_[3].value = "";
  expect("a delete lacks the last value");
}

TEST_F(HistoryChecker, CountsHoldersAgainstTheLimit) {
  next_hold_.start_us = 79;
  expect("too many holders");
  hold_.limit = next_hold_.limit = 2;
  expect_sound();
  events_.push_back({.kind = kHold, .client = "c", .start_us = 60, .end_us = 85, .key = "/l", .token = 6, .limit = 2});
  expect("too many holders");
}

TEST_F(HistoryChecker, CatchesATokenThatDoesNotRise) {
  next_hold_.token = hold_.token;
  expect("a token did not rise");
}

TEST_F(HistoryChecker, CatchesASessionThatEndsEarlyOrComesBack) {
  hold_.end_us = 91;
  expect("a live session was reaped");
  add_event({.kind = kPutEvent, .key = "/e", .value = "a", .revision = 10, .session = 7});
  expect("an ended session came back");
}

TEST_F(HistoryChecker, AFileGivesBackItsFactsLessOneCutShort) {
  const TempDir directory;
  const std::string path = directory.write("history", "\nw killed 1");
  Recorder(path).record(second_);
  const std::vector<Fact> history = read_history(path);
  ASSERT_EQ(history.size(), 1U);
  EXPECT_EQ(testing::PrintToString(history[0]), "w b 30 40 /k two 3 one 0 1 0");
}

}  // namespace
}  // namespace muster::test
