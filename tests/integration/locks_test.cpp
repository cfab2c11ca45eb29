// L1 to L5.
#include <deque>
#include <latch>
#include <thread>

#include "tests/integration/registry.h"

namespace muster::test {
namespace {

class Locks : public Registry {
 protected:
  static Options fenced(std::int64_t token) {
    return {.conditions = {{.test = MUSTER_IF_LOCK, .key = "/l", .token = token}}};
  }

  Transcript told_;
  Lock lock_{client_, "/l"};
};

TEST_F(Locks, ServeWaitersInTheOrderTheyCameAcrossAgents) {
  const Client far = connect(far_agent());
  ASSERT_OK(lock_.acquire());
  std::deque<Lock> waiters;
  Lines expected;
  for (std::size_t index = 0; index < 4; ++index) {
    const Lock& waiter = waiters.emplace_back(index % 2 == 0 ? far : client_, "/l");
    ASSERT_OK(waiter.acquire(kForever, told_.outcome(std::to_string(index))));
    ASSERT_TRUE(queue_reaches(client_, "/l", index + 2));
  }
  ASSERT_OK(lock_.release());
  for (const Lock& waiter : waiters) {
    expected.push_back(std::to_string(expected.size()) + " ok");
    ASSERT_EQ(told_.wait(expected.size()), expected);
    ASSERT_OK(waiter.release());
  }
}

TEST_F(Locks, TryTimedAndCancelledAcquiresLeaveNothingBehind) {
  ASSERT_OK(lock_.acquire());
  const Lock other(client_, "/l");
  EXPECT_THAT(other.acquire(0ms), Is(MUSTER_BUSY));
  EXPECT_THAT(other.acquire(50ms), Is(MUSTER_BUSY));
  ASSERT_TRUE(queue_reaches(client_, "/l", 1));
  auto blocked = std::async(std::launch::async, [&] { return other.acquire(); });
  EXPECT_TRUE(queue_reaches(client_, "/l", 2));
  other.cancel();
  EXPECT_THAT(blocked.get(), Is(MUSTER_CANCELLED));
  ASSERT_OK(lock_.release());
  EXPECT_EQ(client_.locks("/")->count, 0U);
}

TEST_F(Locks, ASemaphoreAdmitsItsLimitAndRefusesAnotherLimit) {
  const Lock first(client_, "/s", {.limit = 2});
  const Lock second(client_, "/s", {.limit = 2});
  const Lock third(client_, "/s", {.limit = 2});
  ASSERT_OK(first.acquire(0ms));
  ASSERT_OK(second.acquire(0ms));
  EXPECT_THAT(third.acquire(0ms), Is(MUSTER_BUSY));
  EXPECT_THAT(Lock(client_, "/s", {.limit = 3}).acquire(), Is(MUSTER_INVALID));
  ASSERT_OK(first.release());
  EXPECT_OK(third.acquire(0ms));
}

TEST_F(Locks, LockedTwiceAndUnlockedOnceIsStillHeld) {
  const Lock other(client_, "/l");
  const std::int64_t token = lock_.acquire().or_throw()->token;
  EXPECT_EQ(lock_.acquire(0ms)->token, token);
  ASSERT_OK(lock_.release());
  EXPECT_THAT(other.acquire(0ms), Is(MUSTER_BUSY));
  ASSERT_OK(lock_.release());
  EXPECT_OK(other.acquire(0ms));
  EXPECT_THAT(lock_.release(), Is(MUSTER_INVALID));
}

TEST_F(Locks, TokensRiseAndFenceOutAFormerHolder) {
  const std::int64_t former = lock_.acquire().or_throw()->token;
  EXPECT_OK(client_.put("/a", "", fenced(former)));
  ASSERT_OK(lock_.release());
  const std::int64_t present = lock_.acquire().or_throw()->token;
  EXPECT_GT(present, former);
  EXPECT_THAT(client_.put("/a", "", fenced(former)), Is(MUSTER_CONDITION));
  EXPECT_OK(client_.put("/a", "", fenced(present)));
}

TEST_F(Locks, AHoldersCachedReadsSeeWhatTheLastHolderWrote) {
  constexpr int kEach = 15;
  const Client far = connect(far_agent());
  ASSERT_OK(client_.put("/n", "0"));
  const auto count_up = [](const Client& client) {
    const Lock lock(client, "/l");
    for (int round = 0; round < kEach; ++round) {
      const std::lock_guard guard(lock);
      const int count = std::stoi(std::string(client.get("/n", {.flags = MUSTER_CACHED}).value()));
      ASSERT_OK(client.put("/n", std::to_string(count + 1)));
    }
  };
  {
    const std::array threads{std::jthread(count_up, client_), std::jthread(count_up, client_),
                             std::jthread(count_up, far)};
  }
  EXPECT_EQ(far.get("/n").value(), std::to_string(3 * kEach));
}

TEST_F(Locks, AHolderWithAFrozenAgentAndAStuckCallbackIsToldBeforeTheNextGrant) {
  std::latch stuck(1);
  const Client far = connect(far_agent(), {.session_timeout = kShortSession});
  const Lock holder(far, "/l", {.on_lost = told_.says("lost")});
  ASSERT_OK(holder.acquire());
  ASSERT_OK(far.get("/a", {.done = [&](const muster_result& /*result*/) { stuck.wait(); }}));
  far_agent().freeze();
  EXPECT_OK(lock_.acquire(kPatience));
  EXPECT_GE(muster_now_ms(), holder.deadline_ms());
  EXPECT_EQ(holder.token(), 0);
  EXPECT_EQ(told_.lines(), Lines{"lost"});
  stuck.count_down();
  far_agent().thaw();
}

TEST_F(Locks, AnEvictedHolderKeepsItsLockFromOthersUntilItHasStopped) {
  const Client client = connect(agent_, {.session_timeout = 1h});
  const Lock holder(client, "/l", {.on_lost = told_.says("lost")});
  ASSERT_OK(holder.acquire());
  ASSERT_OK(client_.evict(client.session_id()));
  ASSERT_TRUE(told_.wait_for("lost"));
  EXPECT_THAT(lock_.acquire(100ms), Is(MUSTER_BUSY));
  holder.release();
  EXPECT_OK(lock_.acquire(kPatience));
}

TEST_F(Locks, AnEndedWaiterIsToldAndTheNextOneWins) {
  const Client doomed = connect(agent_);
  const Lock first(doomed, "/l");
  const Lock second(client_, "/l");
  ASSERT_OK(lock_.acquire());
  ASSERT_OK(first.acquire(kForever, told_.outcome("first")));
  ASSERT_TRUE(queue_reaches(client_, "/l", 2));
  ASSERT_OK(second.acquire(kForever, told_.outcome("second")));
  ASSERT_OK(client_.evict(doomed.session_id()));
  ASSERT_TRUE(told_.wait_for("first session_ended"));
  ASSERT_OK(lock_.release());
  EXPECT_EQ(told_.wait(2), (Lines{"first session_ended", "second ok"}));
}

TEST_F(Locks, AWaiterKeepsItsPlaceThroughItsAgentsCrash) {
  const Client far = connect(far_agent());
  const Lock first(far, "/l");
  const Lock second(client_, "/l");
  ASSERT_OK(lock_.acquire());
  ASSERT_OK(first.acquire(kForever, told_.outcome("first")));
  ASSERT_TRUE(queue_reaches(client_, "/l", 2));
  ASSERT_OK(second.acquire(kForever, told_.outcome("second")));
  far_agent().kill();
  ASSERT_OK(lock_.release());
  far_agent().start();
  EXPECT_EQ(told_.wait(1), Lines{"first ok"});
}

TEST_F(Locks, AnyoneCanReadAndFollowTheLeader) {
  const Client far = connect(far_agent());
  const Watch follower = far.follow("/e", told_.events());
  EXPECT_THAT(far.leader("/e"), Is(MUSTER_NOT_FOUND));
  const Lock first(client_, "/e", {.value = "first"});
  const Lock second(client_, "/e", {.value = "second"});
  ASSERT_OK(first.acquire());
  ASSERT_OK(second.acquire(kForever, {.done = [](const muster_result& /*result*/) {}}));
  ASSERT_TRUE(queue_reaches(far, "/e", 2));
  EXPECT_EQ(far.leader("/e").value(), "first");
  ASSERT_TRUE(told_.wait_for("leader first"));
  far_agent().restart();
  ASSERT_OK(first.release());
  EXPECT_EQ(told_.wait(3), (Lines{"leader", "leader first", "leader second"}));
}

TEST_F(Locks, OnceAPeriodNeedsTheLockAndGivesBackAPeriodWhoseWorkWasNotStarted) {
  const Lock lock(client_, "/cron");
  EXPECT_TRUE(lock.once_begin(1000ms, 5500, {.flags = MUSTER_DRY_RUN})->succeeded);
  EXPECT_THAT(lock.once_begin(1000ms, 5500), Is(MUSTER_CONDITION));
  ASSERT_OK(lock.acquire());
  EXPECT_TRUE(lock.once_begin(1000ms, 5500)->succeeded);
  EXPECT_EQ(client_.last_run("/cron").or_throw()->run->state, MUSTER_RUN_RUNNING);
  ASSERT_OK(lock.once_end(true, 3));
  EXPECT_THAT(lock.once_end(true, 0), Is(MUSTER_INVALID));
  EXPECT_EQ(lock.once_begin(1000ms, 5999).or_throw()->run->exit_status, 3);

  EXPECT_TRUE(lock.once_begin(1000ms, 6000)->succeeded);
  ASSERT_OK(lock.once_end(false, 127));
  EXPECT_FALSE(lock.once_begin(1000ms, 5000).or_throw()->succeeded);
  EXPECT_TRUE(lock.once_begin(1000ms, 6000)->succeeded);
}

}  // namespace
}  // namespace muster::test
