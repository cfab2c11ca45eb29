#include "tests/unit/client_script.h"

namespace muster::client {
namespace {

class ClientLocks : public ClientScript {
 protected:
  ClientLocks() { open(); }

  Locks& locks() { return session_.locks(); }
  void acquire(Time wait_until = kNever) { locks().acquire(lock_, wait_until, in(5s), note("acquire")); }
  void release() { locks().release(lock_, in(5s), note("release")); }

  base::LockHandle hold() {
    acquire();
    const auto request = take<wire::Lock>();
    answer(request, {.token = 42});
    EXPECT_EQ(heard(), Lines{"acquire: ok"});
    return request.handle;
  }

  LockId lock_ = locks().open({.key = "/l"}, [this] { transcript_.emplace_back("lost"); });
};

TEST_F(ClientLocks, AreReentrantAndCounted) {
  hold();
  acquire();
  release();
  EXPECT_EQ(unread(), Lines{});
  EXPECT_EQ(locks().token(lock_), 42);
  release();
  EXPECT_EQ(locks().token(lock_), 0);
  answer(take<wire::Unlock>(), {});
  release();
  EXPECT_EQ(heard(), (Lines{"acquire: ok", "release: ok", "release: ok", "release: invalid"}));
}

TEST_F(ClientLocks, AreLostASixthOfTheTimeoutBeforeALeaseCountedFromThePing) {
  hold();
  pass(1s);
  const Time lease_end = in(12s);
  const auto ping = take<wire::Ping>();
  pass(2s);
  answer(ping, {.lease_ms = 12'000, .in_touch = true});
  EXPECT_EQ(locks().deadline(lock_), lease_end);
  pass(8s - 1ms);
  EXPECT_EQ(locks().token(lock_), 42);
  pass(1ms);
  EXPECT_EQ(locks().token(lock_), 0);
  EXPECT_EQ(heard(), (Lines{"suspended", "lost", "disconnected"}));
  EXPECT_EQ(locks().deadline(lock_), lease_end);
}

TEST_F(ClientLocks, ALostLockIsKeptFromOthersUntilItsRelease) {
  hold();
  notify(wire::Ended{kFirst, "evicted"});
  EXPECT_EQ(heard(), (Lines{"lost", "disconnected"}));
  EXPECT_EQ(unread(), Lines{});
  release();
  EXPECT_EQ(heard(), Lines{"release: session_ended"});
  EXPECT_FALSE(take<wire::Hello>().resume);
}

TEST_F(ClientLocks, ALostLockIsGivenUpAtItsDeadlineAndNeverRetaken) {
  hold();
  pass(12s - 1ms);
  EXPECT_EQ(unread(), Lines{"ping"});
  pass(1ms);
  const auto hello = take<wire::Hello>();
  EXPECT_THAT(hello.resume->locks, testing::IsEmpty());
  answer(hello, resumed());
  EXPECT_THAT(unread(), testing::Not(testing::Contains("lock")));
  heard();
  acquire();
  EXPECT_EQ(heard(), Lines{"acquire: session_ended"});
}

TEST_F(ClientLocks, SurviveAResumeThatListsThem) {
  const base::LockHandle handle = hold();
  drop_connection();
  const auto hello = reconnect();
  EXPECT_EQ(hello.resume->locks, std::vector{handle});
  EXPECT_TRUE(hello.resume->owns);
  answer(hello, resumed({handle, base::LockHandle{77}}));
  EXPECT_EQ(heard(), (Lines{"suspended", "reconnected"}));
  EXPECT_EQ(locks().token(lock_), 42);
  EXPECT_EQ(take<wire::Unlock>().handle, base::LockHandle{77});
}

TEST_F(ClientLocks, AreLostByAResumeThatDoesNot) {
  hold();
  drop_connection();
  answer(reconnect(), resumed());
  EXPECT_EQ(heard(), (Lines{"suspended", "lost", "disconnected", "connected"}));
}

TEST_F(ClientLocks, AreLostInARewind) {
  wire::HelloReply reply = resumed({hold()});
  reply.rewound = true;
  drop_connection();
  answer(reconnect(), reply);
  EXPECT_THAT(heard(), testing::Contains("lost"));
}

TEST_F(ClientLocks, AResumeReplacesTheLeaseEvenWithAShorterOne) {
  wire::HelloReply reply = resumed({hold()});
  reply.lease_ms = 7000;
  drop_connection();
  answer(reconnect(), reply);
  EXPECT_EQ(locks().deadline(lock_), in(7s));
}

TEST_F(ClientLocks, AWaiterKeepsItsPlaceAcrossConnections) {
  acquire();
  const base::LockHandle handle = take<wire::Lock>().handle;
  drop_connection();
  answer(reconnect(), resumed({handle}));
  const auto again = take<wire::Lock>();
  EXPECT_EQ(again.handle, handle);
  EXPECT_FALSE(again.wait_ms);
}

TEST_F(ClientLocks, AWaiterIsToldWhenTheLeaseRunsOut) {
  acquire();
  const auto request = take<wire::Lock>();
  pass(10s);
  answer(request, {.token = 42});
  EXPECT_EQ(heard(), (Lines{"suspended", "acquire: session_ended", "disconnected"}));
  EXPECT_EQ(locks().token(lock_), 0);
}

TEST_F(ClientLocks, AGrantReadAfterAFreezeIsNotHandedOver) {
  acquire();
  const auto request = take<wire::Lock>();
  now_ += 20s;
  answer(request, {.token = 42});
  EXPECT_EQ(heard(), (Lines{"acquire: session_ended", "disconnected"}));
}

TEST_F(ClientLocks, AGrantWaitsForALease) {
  notify(wire::Ended{kFirst, "expired"});
  answer(take<wire::Hello>(), {.session = kSecond});
  acquire();
  answer(take<wire::Lock>(), {.token = 42});
  EXPECT_EQ(heard(), Lines{"disconnected"});
  answer(take<wire::Ping>(), {.lease_ms = 12'000, .in_touch = true});
  EXPECT_EQ(heard(), (Lines{"connected", "acquire: ok"}));
}

TEST_F(ClientLocks, ACancelledWaitLeavesTheQueueAndIgnoresALateGrant) {
  acquire();
  const auto request = take<wire::Lock>();
  locks().cancel(lock_);
  answer(request, {.token = 42});
  EXPECT_EQ(heard(), Lines{"acquire: cancelled"});
  EXPECT_EQ(take<wire::Unlock>().handle, request.handle);
}

TEST_F(ClientLocks, AWaitThatTheAgentNeverAnswersLeavesTheQueue) {
  acquire(in(1s));
  const auto request = take<wire::Lock>();
  EXPECT_EQ(request.wait_ms, 1000);
  pass_in_touch(6s);
  EXPECT_EQ(heard(), Lines{"acquire: unavailable"});
  EXPECT_EQ(take<wire::Unlock>().handle, request.handle);
}

TEST_F(ClientLocks, AReleaseGoesOnAfterItsDeadline) {
  const base::LockHandle handle = hold();
  drop_connection();
  release();
  pass(6s);
  answer(reconnect(), resumed());
  const auto unlock = take<wire::Unlock>();
  EXPECT_EQ(unlock.handle, handle);
  answer(unlock, {});
  EXPECT_EQ(heard(), (Lines{"suspended", "release: unknown_outcome", "reconnected"}));
}

TEST_F(ClientLocks, GoWithTheSessionAndNotBeforeIt) {
  hold();
  session_.end(in(1s), [this] { transcript_.emplace_back("ended"); });
  EXPECT_EQ(unread(), Lines{"end"});
  answer(take<wire::End>(), {});
  EXPECT_EQ(heard(), Lines{"ended"});
}

TEST_F(ClientLocks, NonsenseDoesNotCloseTheSocketUnderAHolder) {
  hold();
  session_.receive("\xc1", now_);
  EXPECT_FALSE(session_.wants_hangup());
  release();
  EXPECT_TRUE(session_.wants_hangup());
}

}  // namespace
}  // namespace muster::client
