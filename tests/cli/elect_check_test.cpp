#include "tests/cli/fixture.h"

namespace muster::test {
namespace {

class ElectCheck : public AgentTest {
 protected:
  Process candidate(const std::string& name, const std::string& rest) const {
    return start("muster elect /l " + name + " --check-interval 50ms --check-timeout 1m " + rest);
  }
  [[nodiscard]] bool leads(const std::string& name) const { return soon("[ \"$(muster leader /l)\" = " + name + " ]"); }
  /// Waits for three more runs of a check that appends to the file `checks`.
  [[nodiscard]] bool checks_go_on() const {
    const std::size_t before = file("checks").size();
    return eventually([&] { return file("checks").size() >= before + 3; });
  }
};

TEST_F(ElectCheck, AHungLeaderIsDeadBeforeTheStandByStartsAndThenStandsBy) {
  // The check fails once the command is stopped. The command ignores SIGTERM, as a hung one would.
  directory_.write("a.sh", "trap '' TERM; echo $$ > pid; exec sleep 600");
  const Process a = candidate(
      "a",
      "--rejoin --session-timeout 12s --check 'echo >> checks; ! grep -qs stopped /proc/$(cat pid)/status' -- sh a.sh");
  const pid_t hung = number_in("pid");
  const Process b = candidate("b", "--check true -- sh -c 'kill -0 $(cat pid) || echo alone; exec sleep 600'");
  ASSERT_TRUE(queue_reaches(2));
  ASSERT_TRUE(checks_go_on());
  kill(hung, SIGSTOP);
  ASSERT_TRUE(prints(b, "alone"));
  EXPECT_TRUE(reports(a, "given up, since the check failed; the command was stopped; campaigning again"));
  EXPECT_TRUE(queue_reaches(2));
  EXPECT_TRUE(leads("b"));
}

TEST_F(ElectCheck, FailuresCountOnlyAfterAPassOrTheStartPeriod) {
  Process slow = candidate("a", "--start-period 1h --check 'echo >> checks; test -e well' -- sleep 600");
  ASSERT_TRUE(checks_go_on());
  out("touch well");
  ASSERT_TRUE(checks_go_on());
  EXPECT_TRUE(slow.running());
  out("rm well");
  EXPECT_EQ(slow.wait(), 75);
  expect_failure("muster elect /l a --check false --check-interval 10ms --start-period 100ms -- sleep 600", 75,
                 "the check exited with status 1; stopping the command");
}

TEST_F(ElectCheck, ACommandThatIsAskedToEndIsNotCutShortByItsCheck) {
  directory_.write("a.sh", "trap 'touch closing; sleep 1; exit 3' TERM; sleep 600 & wait");
  Process a = candidate("a", "--linger 0 --check 'echo >> checks; test ! -e closing' -- sh a.sh");
  ASSERT_TRUE(checks_go_on());
  a.signal(SIGTERM);
  EXPECT_EQ(a.wait(), 3);
}

TEST_F(ElectCheck, WithNoCommandItCampaignsOnlyWhileTheCheckPasses) {
  const Process a = candidate("a", "--rejoin --check 'test -e a'");
  ASSERT_TRUE(reports(a, "standing down until it passes"));
  EXPECT_EQ(out("muster history --locks --json"), "");
  out("touch a b");
  ASSERT_TRUE(leads("a"));
  const Process b = candidate("b", "--check 'test -e b'");
  ASSERT_TRUE(queue_reaches(2));
  out("rm b");
  ASSERT_TRUE(queue_reaches(1));
  out("touch b");
  ASSERT_TRUE(queue_reaches(2));
  out("rm a");
  EXPECT_TRUE(leads("b"));
  EXPECT_TRUE(queue_reaches(1));
}

}  // namespace
}  // namespace muster::test
