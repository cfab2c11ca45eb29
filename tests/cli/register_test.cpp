#include "tests/cli/fixture.h"

namespace muster::test {
namespace {

using Register = AgentTest;

TEST_F(Register, TheKeyIsThereExactlyWhileTheCommandRuns) {
  const Finished finished =
      sh("muster register /s v -- sh -c 'muster get /s --json | jq -c [.value,.ephemeral]; exit 4'");
  EXPECT_EQ(finished.out, "[\"v\",true]\n");
  EXPECT_EQ(finished.status, 4);
  EXPECT_TRUE(soon("! muster exists /s"));
}

TEST_F(Register, WaitsWhileAnotherSessionHasTheKey) {
  Process first = start("muster register /s first");
  ASSERT_TRUE(soon("muster exists /s"));
  Process second = start("muster register /s second -- muster get /s");
  ASSERT_TRUE(reports(second, "waiting for the key"));
  first.signal(SIGTERM);
  EXPECT_EQ(first.wait(), 0);
  EXPECT_EQ(second.wait(), 0);
  EXPECT_EQ(second.out(), "second");
}

TEST_F(Register, APersistentKeyInTheWayIsRefused) {
  expect_failure("muster put /s v; muster register /s v -- echo ran", 65, "persistent");
  expect_failure("muster register /s v --check true -- sleep 60", 65, "persistent");
}

TEST_F(Register, TheKeyGoesBeforeSigtermIsForwarded) {
  Process service =
      start(R"(muster register /s v -- sh -c 'trap "muster exists /s; exit 1\$?" TERM; echo up; sleep 60 & wait')");
  ASSERT_TRUE(prints(service, "up"));
  service.signal(SIGTERM);
  EXPECT_EQ(service.wait(), 11);
}

TEST_F(Register, SigtermGetsThroughWithTheAgentGone) {
  Process service = start("muster register /s v --timeout 1s -- sh -c 'echo up; exec sleep 60'");
  ASSERT_TRUE(prints(service, "up"));
  agent_.kill();
  service.signal(SIGTERM);
  EXPECT_EQ(service.wait(), 128 + SIGTERM);
}

TEST_F(Register, ALostSessionOrADeletePutsTheKeyBackAndSparesTheCommand) {
  const Process service = start("muster register /s v -- sh -c 'echo $$ > pid; exec sleep 60'");
  const pid_t command = number_in("pid");
  out("muster get /s --json | jq -r .session > old; muster evict $(cat old)");
  ASSERT_TRUE(soon("muster get /s --json | jq -r .session | grep -v $(cat old)"));
  out("muster del /s");
  EXPECT_TRUE(soon("muster exists /s"));
  EXPECT_TRUE(is_alive(command));
  EXPECT_EQ(out("muster history /s --json | jq -r .type | xargs"), "add delete add delete add\n");
}

TEST_F(Register, RiseAndFallCountChecksInARow) {
  // Each check waits to be told its status, so the test knows how many have been counted. It opens the pipe for
  // writing too, or it could take the last verdict's writer closing for the end of its own.
  out("mkfifo verdict");
  const Process service = start(
      "muster register /s v --rise 2 --fall 3 --check-interval 1ms --check-timeout 1m "
      "--check 'echo >> started; read status <> verdict; exit $status'");
  std::size_t checks = 0;
  const auto answer = [&](std::string_view statuses) {
    for (const char status : statuses) {
      out(std::string("echo ") + status + " > verdict");
      ++checks;
      ASSERT_TRUE(eventually([&] { return file("started").size() > checks; }));
    }
  };
  answer("010");
  EXPECT_EQ(sh("muster exists /s").status, 1);
  answer("0");
  EXPECT_TRUE(soon("muster exists /s"));
  answer("11011");
  EXPECT_EQ(sh("muster exists /s").status, 0);
  answer("1");
  EXPECT_TRUE(soon("! muster exists /s"));
  answer("00");
  EXPECT_TRUE(soon("muster exists /s"));
  EXPECT_EQ(out("muster history /s --json | jq -r .type | xargs"), "add delete add\n");
}

TEST_F(Register, ACheckThatHangsFailsAndIsKilledWithItsChildren) {
  const Process service = start(
      "muster register /s v --fall 1 --check-interval 1h --check-timeout 2s "
      "--check 'setsid sleep 60 & echo $! > pid; wait'");
  ASSERT_TRUE(reports(service, "the check took too long"));
  EXPECT_FALSE(is_alive(number_in("pid")));
  EXPECT_EQ(sh("muster exists /s").status, 1);
}

TEST_F(Register, ADrainHoldsBackSigtermButNotSigint) {
  Process service = start("muster register /s v --drain 1h -- sh -c 'echo $$ > pid; exec sleep 60'");
  const pid_t command = number_in("pid");
  service.signal(SIGTERM);
  ASSERT_TRUE(soon("! muster exists /s"));
  EXPECT_TRUE(is_alive(command));
  service.signal(SIGINT);
  EXPECT_EQ(service.wait(), 128 + SIGINT);
  expect_failure("muster register /s v --drain 1s", 64, "--drain needs a command");
}

}  // namespace
}  // namespace muster::test
