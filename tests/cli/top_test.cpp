// `muster top`, on the screen of a real terminal emulator.
#include "tests/cli/fixture.h"

namespace muster::test {
namespace {

class Top : public AgentTest {
 protected:
  /// Runs a line of shell in a window of 100 columns and 30 lines.
  void open_window(const std::string& line) {
    tmux_.emplace(shell("LC_ALL=C.UTF-8 exec tmux -u -D -f /dev/null -S tmux.sock"));
    ASSERT_TRUE(soon("test -S tmux.sock"));
    directory_.write("window.sh", line + "; echo status $?; exec sleep 600");
    tmux("new-session -d -x 100 -y 30 env PATH=\"$PATH\" sh window.sh");
  }
  std::string tmux(const std::string& words) const { return out("tmux -u -S tmux.sock " + words); }

  testing::AssertionResult shows(const std::string& pattern) const {
    std::string screen;
    if (eventually([&] { return testing::Value(screen = tmux("capture-pane -p"), ContainsRegex(pattern)); })) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "the screen has:\n" << screen;
  }

  std::optional<Process> tmux_;
};

TEST_F(Top, FollowsTheNamespaceAndTheWindowUntilItIsQuit) {
  open_window("echo before; muster top --interval 200ms");
  ASSERT_TRUE(shows("AGENTS \\(1\\) [^\n]*\n[^\n]* alive "));

  const Process leader = start("muster elect /e $'名前\\e[2J' --name east");
  ASSERT_TRUE(prints(leader, "\n"));
  const Process stand_by = start("muster elect /e west");
  const Process holder = start("muster lock /l --name monday");
  ASSERT_TRUE(prints(holder, "\n"));
  const Process waiter = start("muster lock /l --name tuesday");
  out("muster job submit nightly --type import");
  EXPECT_TRUE(shows("LEADERS \\(1\\)[^\n]*\n/e +名前\\\\x1b\\[2J +[0-9]+m?s +1 +east "));
  EXPECT_TRUE(shows("LONGEST HOLDS \\(1\\)[^\n]*\n/l [^\n]* monday .*LONGEST WAITS \\(1\\)[^\n]*\n/l [^\n]* tuesday "));
  EXPECT_TRUE(shows("RUNNING JOBS \\(1\\)[^\n]*\nnightly +PENDING "));
  {
    const Process writer = start("sh -c 'while muster put /k v; do sleep 0.05; done'");
    EXPECT_TRUE(shows("writes [1-9][0-9.]*/s"));
  }

  tmux("resize-window -x 30 -y 14");
  EXPECT_TRUE(shows("LONGEST WAITS \\(0 of 1\\).*RUNNING JOBS"));
  tmux("resize-window -x 100 -y 30");
  agent_.kill();
  EXPECT_TRUE(shows("cannot reach the agent"));
  agent_.start();
  EXPECT_TRUE(shows("tuesday"));
  tmux("send-keys q");
  EXPECT_TRUE(shows("before\n+status 0"));
}

TEST_F(Top, PrintsOneViewWhereItCannotDraw) {
  const Process holder = start("muster lock /l --name monday");
  ASSERT_TRUE(prints(holder, "\n"));
  EXPECT_THAT(out("muster top --interval 1ms"),
              ContainsRegex("writes 0.0/s.*LONGEST HOLDS \\(1\\)[^\n]*\n/l [^\n]* monday "));
  EXPECT_THAT(out("muster top /other --interval 1ms"), HasSubstr("LONGEST HOLDS (0)\n"));
  open_window("TERM=unheard-of muster top --interval 1ms");
  EXPECT_TRUE(shows("monday.*status 0"));
}

}  // namespace
}  // namespace muster::test
