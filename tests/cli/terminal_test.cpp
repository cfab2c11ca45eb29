#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "tests/cli/fixture.h"
#include "tests/support/socket.h"

namespace muster::test {
namespace {

/// A pseudo-terminal with a person at the keys.
class Terminal : public AgentTest {
 protected:
  Terminal() {
    require(keyboard_ && unlockpt(keyboard_.get()) == 0, "open a pseudo-terminal");
    directory_.write("echo.sh", R"(echo $$ > pid; while read -r line; do echo "got $line"; done)");
  }

  /// Runs `command` as the leader of the terminal's session.
  void log_in(const std::string& command) {
    const std::string device = ptsname(keyboard_.get());
    login_.emplace(shell("TERM=dumb HOME=$PWD exec setsid --wait --ctty " + command + " <> " + device + " >&0 2>&0"));
  }

  void open_bash() {
    log_in("env PS1=prompt: bash --norc -i");
    ASSERT_TRUE(shows("prompt:"));
  }

  void type(std::string_view keys) { require(write(keyboard_.get(), keys.data(), keys.size()) > 0, "type"); }

  /// Waits for `text`, and forgets the screen up to its end.
  testing::AssertionResult shows(const std::string& text) {
    const bool shown = eventually([&] {
      std::array<char, 4096> buffer;
      screen_.append(buffer.data(), std::max<ssize_t>(read(keyboard_.get(), buffer.data(), buffer.size()), 0));
      return screen_.find(text) != std::string::npos;
    });
    if (!shown) return testing::AssertionFailure() << "the screen has: " << screen_;
    screen_.erase(0, screen_.find(text) + text.size());
    return testing::AssertionSuccess();
  }

  Descriptor keyboard_{posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)};
  std::optional<Process> login_;
  std::string screen_;
};

TEST_F(Terminal, GetAddsANewline) {
  log_in("sh -c 'muster put /a value; muster get /a; echo next; read line'");
  EXPECT_TRUE(shows("value\r\nnext"));
}

TEST_F(Terminal, CtrlZSuspendsTheJobAndFgResumesItWithTheLock) {
  open_bash();
  type("muster lock /l -- sh echo.sh\n");
  const pid_t command = number_in("pid");
  type("one\n");
  ASSERT_TRUE(shows("got one"));
  type("\x1a");
  ASSERT_TRUE(shows("Stopped"));
  EXPECT_EQ(process_state(command), 'T');
  EXPECT_EQ(sh("muster lock /l -n").status, 1);
  type("fg\n");
  ASSERT_TRUE(eventually([&] { return process_state(command) != 'T'; }));
  type("two\n\x04");
  ASSERT_TRUE(shows("got two"));
  ASSERT_TRUE(shows("prompt:"));
  type("echo status $?\n");
  EXPECT_TRUE(shows("status 0"));
}

TEST_F(Terminal, CtrlZDoesNothingIfTheCommandIgnoresIt) {
  open_bash();
  type("muster lock /l -- sh -c 'trap \"\" TSTP; . ./echo.sh'\n");
  number_in("pid");
  type(
      "\x1a"
      "one\n");
  ASSERT_TRUE(shows("got one"));
  type("\x04");
  ASSERT_TRUE(shows("prompt:"));
  type("echo status $?\n");
  EXPECT_TRUE(shows("status 0"));
}

TEST_F(Terminal, CtrlZSuspendsTheJobIfTheCommandAnswersItWithSigstop) {
  open_bash();
  type("muster lock /l -- sh -c 'trap \"kill -STOP $$\" TSTP; echo $$ > pid; while :; do read line; done'\n");
  number_in("pid");
  type("\x1a");
  EXPECT_TRUE(shows("Stopped"));
}

TEST_F(Terminal, ABackgroundJobThatReadsIsStopped) {
  open_bash();
  type("set -b; muster lock /l -- sh echo.sh &\n");
  EXPECT_TRUE(shows("Stopped"));
}

TEST_F(Terminal, CtrlCReachesTheCommandOnce) {
  // SIGUSR1 takes the same way through the wrapper as a second SIGINT would, and comes after it.
  directory_.write("count.py", R"(
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGUSR1})
print("ready", flush=True)
count = 0
while signal.sigwait({signal.SIGINT, signal.SIGUSR1}) == signal.SIGINT:
    count += 1
    print("interrupted", flush=True)
raise SystemExit(count))");
  log_in("sh -c 'echo $$ > pid; exec muster lock /l -- python3 count.py'");
  ASSERT_TRUE(shows("ready"));
  const pid_t wrapper = number_in("pid");
  kill(wrapper, SIGSTOP);  // Or the two might merge into one.
  type("\x03");
  ASSERT_TRUE(shows("interrupted"));
  kill(wrapper, SIGUSR1);
  kill(wrapper, SIGCONT);
  EXPECT_EQ(login_->wait(), 1);
}

TEST_F(Terminal, CtrlCEndsAScriptsLoopAndReleasesTheLock) {
  open_bash();
  type("bash -c 'while :; do muster lock /l -- sh echo.sh; done'\n");
  number_in("pid");
  type("\x03");
  ASSERT_TRUE(shows("prompt:"));
  type("echo status $?\n");
  EXPECT_TRUE(shows("status 130"));
  EXPECT_TRUE(queue_reaches(0));
}

TEST_F(Terminal, WithNoShellCtrlZIsIgnoredAndAHangUpReachesTheCommand) {
  log_in("muster lock /l -- sh -c 'trap \"exit 8\" HUP; echo $$ > pid; read line; echo got $line; sleep 60 & wait'");
  number_in("pid");
  type(
      "\x1a"
      "one\n");
  ASSERT_TRUE(shows("got one"));
  keyboard_ = {};
  EXPECT_EQ(login_->wait(), 8);
}

TEST_F(Terminal, ZshCompletesCommandsAndTheirOptions) {
  out("muster completion zsh > _muster");
  directory_.write(".zshrc", "fpath=($PWD $fpath); autoload compinit; compinit -u -D; PS1=prompt:");
  log_in("zsh -d -i");
  ASSERT_TRUE(shows("prompt:"));
  type("muster regi\t--ri\t");
  EXPECT_TRUE(shows("register"));
  EXPECT_TRUE(shows("--rise"));
}

}  // namespace
}  // namespace muster::test
