#include "agent/app/pacer.h"

#include <gtest/gtest.h>

namespace muster::agent {
namespace {

using namespace std::chrono_literals;

class Pacing : public testing::Test {
 protected:
  /// Whether the call after a commit is held while only one of its eight clients is back.
  bool waits_for_the_rest() {
    pacer.committed(now += 10ms, 200us, 8);
    return pacer.holds(now, 1);
  }

  Pacer pacer;
  core::Instant now{1s};
};

TEST_F(Pacing, ALoneClientIsNeverHeld) {
  pacer.committed(now, 200us, 1);
  EXPECT_FALSE(pacer.holds(now, 1));
}

TEST_F(Pacing, ACallIsHeldUntilTheClientsAreBack) {
  for (int commit = 0; commit < 3; ++commit) {
    EXPECT_TRUE(waits_for_the_rest());
    EXPECT_TRUE(pacer.holds(now + 100us, 7));
    EXPECT_TRUE(pacer.stays_awake(now + 100us));
    EXPECT_FALSE(pacer.holds(now + 100us, 8));
    EXPECT_FALSE(pacer.stays_awake(now + 100us));
  }
}

TEST_F(Pacing, AHoldIsShortHoweverSlowTheCommit) {
  pacer.committed(now, 2s, 8);
  EXPECT_TRUE(pacer.holds(now + 999us, 1));
  EXPECT_FALSE(pacer.stays_awake(now + 1ms));
  EXPECT_FALSE(pacer.holds(now + 1ms, 1));
}

TEST_F(Pacing, ClientsThatDoNotComeBackAreSeldomWaitedFor) {
  int holds = 0;
  for (int commit = 0; commit < 2000; ++commit) {
    holds += waits_for_the_rest() ? 1 : 0;
    EXPECT_FALSE(pacer.holds(now + 1ms, 1));
  }
  EXPECT_GT(holds, 10);
  EXPECT_LT(holds, 20);
}

TEST_F(Pacing, TheLoopStaysAwakeOnlyBrieflyAndForAPromptClient) {
  pacer.replied(now);
  pacer.heard(now += 1ms);
  pacer.replied(now);
  EXPECT_FALSE(pacer.stays_awake(now));
  pacer.heard(now += 20us);
  pacer.replied(now);
  EXPECT_TRUE(pacer.stays_awake(now + 50us));
  EXPECT_FALSE(pacer.stays_awake(now + 100us));
}

TEST_F(Pacing, TheLoopStaysAwakeInACommitOnlyForFewPromptClientsOfAQuickDatabase) {
  pacer.committed(now, 200us, 1);
  EXPECT_FALSE(pacer.stays_awake_in_commit(0us));
  pacer.replied(now);
  pacer.heard(now);
  EXPECT_TRUE(pacer.stays_awake_in_commit(300us));
  EXPECT_FALSE(pacer.stays_awake_in_commit(1ms));
  pacer.committed(now, 200us, 64);
  EXPECT_FALSE(pacer.stays_awake_in_commit(0us));
  pacer.committed(now, 1ms, 1);
  EXPECT_FALSE(pacer.stays_awake_in_commit(0us));
}

}  // namespace
}  // namespace muster::agent
