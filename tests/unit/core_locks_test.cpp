#include "tests/unit/core_fixture.h"

namespace muster::core {
namespace {

/// A session's first lock takes two revisions: one for the session, and then the token.
class CoreLocks : public CoreTest {
 protected:
  static wire::Lock lock_within(int handle, std::chrono::milliseconds wait) {
    wire::Lock request = lock(handle);
    request.wait_ms = wait.count();
    return request;
  }

  static wire::Lock shared(int handle, std::optional<std::int64_t> wait_ms = {}) {
    return {.handle = base::LockHandle{handle}, .key = "/l", .wait_ms = wait_ms, .shared = true};
  }

  Node& a_ = start();
  Node& b_ = start();
  Client& ann_ = connect(a_);
  Client& bob_ = connect(b_);
  Client& cy_ = connect(a_);
};

TEST_F(CoreLocks, WaitersAreServedInOrderAcrossAgents) {
  EXPECT_EQ(ann_.ask(lock(1)), "lock: token=2 at 2");
  EXPECT_EQ(bob_.ask(lock(1)), "");
  EXPECT_EQ(cy_.ask(lock(1)), "");
  EXPECT_EQ(ann_.ask(unlock(1)), "unlock: at 7");
  pass(90ms);
  EXPECT_EQ(bob_.line(), "lock: token=4 at 7");
  EXPECT_EQ(cy_.line(), "");
  bob_.close();
  pass(90ms);
  EXPECT_EQ(cy_.line(), "lock: token=6 at 9");
}

TEST_F(CoreLocks, ReadersShareALockButDoNotPassAWriterWhoWaits) {
  EXPECT_EQ(ann_.ask(shared(1)), "lock: token=2 at 2");
  EXPECT_EQ(bob_.ask(shared(1, 0)), "lock: token=4 at 4");
  EXPECT_EQ(cy_.ask(wire::Leader{"/l"}), "leader: at 4");
  EXPECT_EQ(cy_.ask(lock(1)), "");
  EXPECT_EQ(bob_.ask(shared(2, 0)), "lock: busy");
  EXPECT_EQ(ann_.ask(shared(2)), "");
  EXPECT_EQ(ann_.ask(shared(3)), "");
  bob_.ask(unlock(1));
  ann_.ask(unlock(1));
  EXPECT_EQ(cy_.line(), "lock: token=6 at 10");
  EXPECT_EQ(ann_.line(), "");
  cy_.ask(unlock(1));
  EXPECT_EQ(ann_.line(), "lock: token=7 at 11; lock: token=8 at 11");
}

TEST_F(CoreLocks, AWriterWhoGivesUpLetsTheReadersBehindItIn) {
  ann_.ask(shared(1));
  cy_.ask(lock(1));
  ann_.ask(shared(2));
  cy_.ask(unlock(1));
  EXPECT_EQ(ann_.line(), "lock: token=5 at 6");
}

TEST_F(CoreLocks, ASharedPlaceIsNeverGrantedAsAnythingElse) {
  ann_.ask(shared(1));
  bob_.ask(shared(1));
  EXPECT_EQ(bob_.ask(lock(1)), "lock: invalid");
  EXPECT_EQ(bob_.ask(lock(2, "/l", 2)), "lock: invalid");
  EXPECT_EQ(cy_.ask(wire::Lock{.handle = base::LockHandle{1}, .key = "/m", .limit = 2, .shared = true}),
            "lock: invalid");
  EXPECT_EQ(cy_.ask(wire::Locks{}), "locks: locks=[/l=@2 held shared]");
}

TEST_F(CoreLocks, WithHintsAWaiterDoesNotPoll) {
  store_.notifications = true;
  ann_.ask(lock(1));
  bob_.ask(lock(1));
  b_.calls.clear();
  pass(500ms);
  ann_.ask(unlock(1));
  EXPECT_EQ(b_.calls["read"], 0);
  b_.agent->notified();
  EXPECT_EQ(bob_.line(), "lock: token=4 at 5");
}

TEST_F(CoreLocks, TriedTimedAndCancelledAcquiresLeaveNothingBehind) {
  ann_.ask(lock(1));
  EXPECT_EQ(bob_.ask(lock_within(1, 0ms)), "lock: busy");
  bob_.ask(lock_within(2, 100ms));
  pass(700ms);
  EXPECT_EQ(bob_.line(), "lock: busy");
  bob_.ask(lock(3));
  EXPECT_EQ(bob_.ask(unlock(3)), "lock: cancelled; unlock: at 7");
  EXPECT_EQ(ann_.ask(wire::Locks{}), "locks: locks=[/l=@2 held]");
}

TEST_F(CoreLocks, AnAcquireThatTimesOutInTheDatabaseLeavesNothingBehind) {
  a_.reach = Reach::kLossy;
  ann_.send(lock_within(1, 100ms));
  pass(6s);
  EXPECT_EQ(ann_.line(), "touch; lock: unavailable");
  a_.reach = Reach::kFine;
  pass(2s);
  EXPECT_EQ(bob_.ask(wire::Locks{}), "locks");
}

TEST_F(CoreLocks, AWaitingLockHoldsUpNothingBehindIt) {
  ann_.ask(lock(1));
  ann_.send(lock(2));
  EXPECT_EQ(ann_.ask(wire::Put{"/k"}), "put: at 4");
}

TEST_F(CoreLocks, ASemaphoreAdmitsItsLimitAndRefusesAnother) {
  EXPECT_EQ(ann_.ask(lock(1, "/s", 2)), "lock: token=2 at 2");
  EXPECT_EQ(bob_.ask(lock(1, "/s", 2)), "lock: token=4 at 4");
  EXPECT_EQ(ann_.ask(lock(2, "/s", 2)), "");
  EXPECT_EQ(cy_.ask(lock(1, "/s", 3)), "lock: invalid");
  EXPECT_EQ(ann_.ask(unlock(1)), "lock: token=5 at 9; unlock: at 9");
}

TEST_F(CoreLocks, AWriteCanBeFencedByTheToken) {
  const wire::Put fenced{.key = "/k", .conditions = {{.test = base::Test::kLock, .key = "/l", .token = 2}}};
  ann_.ask(lock(1));
  EXPECT_EQ(bob_.ask(fenced), "put: at 3");
  ann_.ask(unlock(1));
  EXPECT_EQ(bob_.ask(fenced), "put: condition");
}

TEST_F(CoreLocks, AWaiterThatIsEvictedIsToldAndTheNextOneWins) {
  ann_.ask(lock(1));
  bob_.ask(lock(1));
  cy_.ask(lock(1));
  ann_.ask(wire::Evict{bob_.known.session});
  pass(90ms);
  EXPECT_EQ(bob_.line(), "ended; lock: session_ended");
  bob_.ask(wire::Hello{});
  EXPECT_EQ(ann_.ask(unlock(1)), "unlock: at 10");
  EXPECT_EQ(cy_.line(), "lock: token=6 at 10");
}

TEST_F(CoreLocks, AWaiterKeepsItsPlaceAcrossAResume) {
  ann_.ask(lock(1));
  bob_.ask(lock(1));
  cy_.ask(lock(1));
  b_.reach = Reach::kStopped;
  Client& again = dial(a_);
  again.ask(bob_.resumption({base::LockHandle{1}}));
  EXPECT_EQ(again.ask(lock(1)), "");
  ann_.ask(unlock(1));
  EXPECT_EQ(again.line(), "lock: token=4 at 8");
}

TEST_F(CoreLocks, AFollowerHearsOfEachLeader) {
  EXPECT_EQ(cy_.ask(wire::Leader{"/e", base::WatchId{1}}), "leader");
  ann_.ask(wire::Lock{base::LockHandle{1}, "/e", "ann"});
  bob_.ask(wire::Lock{base::LockHandle{1}, "/e", "bob"});
  ann_.ask(unlock(1));
  bob_.ask(unlock(1));
  pass(90ms);
  EXPECT_EQ(cy_.heard(), (Lines{"leader: /e=ann@2 held at 2", "leader: /e=bob@4 held at 5", "leader: at 6"}));
}

TEST_F(CoreLocks, NobodyIsGrantedALockBehindAContenderThatCannotBeRead) {
  const std::string key = lock_record_key("/later", SessionId{77}, base::LockHandle{1});
  plant({Kind::kLock, key, "", R"({"limit":"all"})", SessionId{77}});
  Client& client = connect(start());
  EXPECT_EQ(client.ask(lock(1, "/later", 5)), "");
  plant({Kind::kLock, key, "", "", SessionId{77}}, Action::kDelete);
  pass(100ms);
  EXPECT_THAT(client.line(), testing::StartsWith("lock: token="));
}

}  // namespace
}  // namespace muster::core
