// A command under lock, elect, register or job work behaves as it would by itself.
#include "tests/cli/fixture.h"

namespace muster::test {
namespace {

class Wrapper : public AgentTest {
 protected:
  /// Stops the agent and then `wrapper`, whose command outlasts the half second that the agent waits for any client.
  void stop_with_the_agent(const std::string& wrapper) {
    const AgentProcess other(database_url_);
    Process service = start("muster --session-timeout 5m --timeout 5m " + wrapper +
                            R"( -- sh -c 'trap "kill \$!; sleep 1; exit 9" TERM; sleep 600 & echo up; wait')");
    ASSERT_TRUE(prints(service, "up"));
    agent_.process().signal(SIGTERM);
    service.signal(SIGTERM);
    EXPECT_EQ(service.wait(), 9);
    EXPECT_EQ(agent_.process().wait(), 0);
    EXPECT_EQ(out("muster sessions --json --socket " + other.socket()), "");
  }
};

TEST_F(Wrapper, WhatTheCommandLeavesRunningFinishesUnderTheLock) {
  out("muster lock /l -- bash -c 'exec > >(sleep 0.3; gzip > log; muster lock /l -n; echo $? > busy); seq 2000'");
  EXPECT_EQ(out("zcat log | wc -l; cat busy"), "2000\n1\n");
}

TEST_F(Wrapper, TheKeyGoesWithTheCommandAndASignalEndsTheLingering) {
  Process service = start("muster register /s v --linger 1h -- sh -c 'sleep 600 & echo $! > pid; exit 4'");
  ASSERT_TRUE(reports(service, "waiting for the processes that it left running"));
  EXPECT_TRUE(soon("! muster exists /s"));
  EXPECT_TRUE(is_alive(number_in("pid")));
  service.signal(SIGTERM);
  EXPECT_EQ(service.wait(), 4);
  EXPECT_FALSE(is_alive(number_in("pid")));
}

TEST_F(Wrapper, ATasksRowsAreReadOnlyOnceItsLastProcessHasWrittenThem) {
  directory_.write("run.sh", R"(exec > >(sleep 0.3; cat); echo '{"key": "/a", "value": "1"}')");
  const Process worker = start("muster job work t --plan 'echo task' --run 'bash run.sh'");
  out("muster job submit j --type t --wait");
  EXPECT_EQ(out("muster get /a"), "1");
}

TEST_F(Wrapper, AStoppedServerFailsItsChecksAndLosesItsKey) {
  const Process service = start(
      "muster register /s v --session-timeout 5m --check-interval 20ms "
      "--check 'grep -q \"^State:.[RSD]\" /proc/$(cat pid)/status' -- sh -c 'echo $$ > pid; exec sleep 600'");
  ASSERT_TRUE(soon("muster exists /s"));
  kill(number_in("pid"), SIGSTOP);
  EXPECT_TRUE(soon("! muster exists /s"));
  kill(number_in("pid"), SIGCONT);
  EXPECT_TRUE(soon("muster exists /s"));
}

TEST_F(Wrapper, UncommonSignalsAreForwardedToo) {
  for (const int number : {SIGPWR, SIGRTMIN + 3}) {
    Process holder = start("muster lock /l -- bash -c 'trap \"kill \\$!; exit 9\" " + std::to_string(number) +
                           "; sleep 600 & echo up; wait'");
    ASSERT_TRUE(prints(holder, "up"));
    holder.signal(number);
    EXPECT_EQ(holder.wait(), 9);
  }
}

TEST_F(Wrapper, SigtermDoesNotWaitForAFrozenAgent) {
  const Process service = start(
      R"(muster register /s v --session-timeout 1h --timeout 1h -- sh -c 'trap "echo told" TERM; echo up; sleep 600 & wait')");
  ASSERT_TRUE(prints(service, "up"));
  agent_.freeze();
  service.signal(SIGTERM);
  EXPECT_TRUE(prints(service, "told"));
  agent_.thaw();
}

TEST_F(Wrapper, AKeyGoesWithItsCommandWhenTheAgentStopsToo) { stop_with_the_agent("register /s v"); }
TEST_F(Wrapper, ALockGoesWithItsCommandWhenTheAgentStopsToo) { stop_with_the_agent("elect /e v"); }

}  // namespace
}  // namespace muster::test
