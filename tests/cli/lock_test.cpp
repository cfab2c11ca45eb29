#include "tests/cli/fixture.h"

namespace muster::test {
namespace {

class Lock : public AgentTest {
 protected:
  Lock() {
    // As hard to stop as a command can be: it and its daemon, in a session of its own, note SIGTERM and carry on.
    directory_.write("stubborn.sh", R"sh(
      trap 'echo $1 >> terminated' TERM
      [ $1 = daemon ] || (setsid sh stubborn.sh daemon &)
      echo $PPID > $1.parent
      echo $$ > $1.pid
      for n in $(seq 60); do sleep 1 & wait; done)sh");
    // The next holder's command: it fails if either is still there.
    directory_.write("alone.sh", "! kill -0 $(cat command.pid) && ! kill -0 $(cat daemon.pid)");
  }

  void await_stubborn_command() {
    ASSERT_TRUE(is_alive(number_in("command.pid")));
    ASSERT_TRUE(is_alive(number_in("daemon.pid")));
  }
};

TEST_F(Lock, CommandGetsInputTokenAndSocketAndGivesItsStatus) {
  const Finished finished = sh(R"(socket=$MUSTER_SOCKET; unset MUSTER_SOCKET
    muster lock /l --socket $socket -- sh -c 'muster put /a --if-lock /l --token $MUSTER_TOKEN; exit 7')",
                               "input");
  EXPECT_EQ(finished.status, 7);
  EXPECT_EQ(out("muster get /a; muster locks --json"), "input");
  EXPECT_EQ(sh("muster lock /l -- sh -c 'kill -USR1 $$'").status, 128 + SIGUSR1);
  expect_failure("muster lock /l -- ./absent", 127, "No such file");
  expect_failure("muster lock /l -- ./alone.sh", 126, "Permission denied");
}

TEST_F(Lock, CommandInheritsExactlyWhatItWouldWithoutTheWrapper) {
  const std::string setting = "trap '' HUP CHLD; exec 7< /dev/null; ";
  for (const char* probe : {"grep -E 'Sig(Blk|Ign)' /proc/self/status | cat", "ls /proc/self/fd | cat"}) {
    EXPECT_EQ(out(setting + "muster lock /l -- " + probe), out(setting + probe));
  }
}

TEST_F(Lock, BusyIsAsInFlock) {
  Process holder = start("muster lock /l");
  ASSERT_TRUE(prints(holder, "\n"));
  expect_failure("muster lock /l -n -- echo ran", 1, "'/l' is taken");
  expect_failure("muster lock -w 0.1 -E 42 /l -- echo ran", 42, "is taken");
  expect_failure("muster lock /l --limit 2 -- echo ran", 65, "limit");
  holder.signal(SIGTERM);
  EXPECT_EQ(holder.wait(), 0);
  EXPECT_GT(std::stoll(out("muster lock /l -w 30 -- printenv MUSTER_TOKEN")), std::stoll(holder.out()));
}

TEST_F(Lock, LimitLetsThatManyIn) {
  EXPECT_EQ(out("muster lock /l --limit 2 -- muster lock /l --limit 2 -- sh -c 'muster lock /l --limit 2 -n; echo $?'"),
            "1\n");
}

TEST_F(Lock, ContendersNeverOverlap) {
  EXPECT_EQ(out(R"(echo 0 > count
    for n in $(seq 20); do muster lock /l -- sh -c 'n=$(cat count); sleep 0.01; echo $((n + 1)) > count' & done
    wait; cat count)"),
            "20\n");
}

TEST_F(Lock, ASignalEndsAWaitAndLeavesNothingBehind) {
  const Process holder = start("muster lock /l");
  ASSERT_TRUE(queue_reaches(1));
  Process waiter = start("muster lock /l -- echo ran");
  ASSERT_TRUE(queue_reaches(2));
  waiter.signal(SIGTERM);
  EXPECT_EQ(waiter.wait(), 128 + SIGTERM);
  EXPECT_EQ(waiter.out(), "");
  EXPECT_TRUE(queue_reaches(1));
}

TEST_F(Lock, SignalsAreForwarded) {
  Process holder = start(R"(muster lock /l -- bash -c 'for s in HUP INT USR1; do trap "echo $s" $s; done
    trap "exit 9" TERM; echo ready; while :; do sleep 1 & wait; done')");
  ASSERT_TRUE(prints(holder, "ready"));
  for (const auto& [number, name] : {std::pair{SIGHUP, "HUP"}, {SIGINT, "INT"}, {SIGUSR1, "USR1"}}) {
    holder.signal(number);
    EXPECT_TRUE(prints(holder, name));
  }
  holder.signal(SIGTERM);
  EXPECT_EQ(holder.wait(), 9);
}

TEST_F(Lock, WhatTheCommandLeavesRunningIsDeadBeforeTheRelease) {
  Process holder = start(
      "muster lock /l --session-timeout 12s --linger 100ms -- sh -c "
      "'setsid sh stubborn.sh daemon & until [ -s daemon.pid ]; do sleep 0.01; done; exit 5'");
  ASSERT_TRUE(is_alive(number_in("daemon.pid")));
  EXPECT_EQ(sh("muster lock /l -- sh -c '! kill -0 $(cat daemon.pid)'").status, 0);
  EXPECT_EQ(holder.wait(), 5);
  EXPECT_EQ(file("terminated"), "daemon\n");
  EXPECT_THAT(holder.err(), HasSubstr("stopped the processes that the command left running"));
}

TEST_F(Lock, EvictionStopsAllThatTheCommandStartedBeforeTheNextHolderRuns) {
  Process holder = start("muster lock /l --session-timeout 12s -- sh stubborn.sh command");
  await_stubborn_command();
  Process next = start("muster lock /l -- sh alone.sh");
  ASSERT_TRUE(queue_reaches(2));
  evict_holder();
  EXPECT_EQ(next.wait(), 0);
  EXPECT_EQ(holder.wait(), 75);
  EXPECT_THAT(holder.err(), HasSubstr("'/l' was lost"));
  EXPECT_EQ(out("sort terminated"), "command\ndaemon\n");
}

TEST_F(Lock, WithNoCommandALossIsAlso75) {
  Process holder = start("muster lock /l");
  ASSERT_TRUE(prints(holder, "\n"));
  evict_holder();
  EXPECT_EQ(holder.wait(), 75);
}

// The supervisor is held still, so the lock would pass on at once if it did not share the newest connection.
TEST_F(Lock, IfMusterIsKilledTheLockStaysUntilAllAreDeadEvenAfterAnAgentRestart) {
  Process holder = start("muster lock /l --session-timeout 5m -- sh stubborn.sh command");
  await_stubborn_command();
  agent_.restart();
  ASSERT_TRUE(soon("[ $(muster status --json | jq .clients) = 2 ]"));
  Process next = start("muster lock /l -- sh alone.sh");
  ASSERT_TRUE(queue_reaches(2));
  const pid_t supervisor = number_in("command.parent");
  kill(supervisor, SIGSTOP);
  holder.signal(SIGKILL);
  EXPECT_EQ(holder.wait(), 128 + SIGKILL);
  out("muster put /after-the-kill 1");
  EXPECT_EQ(out("muster locks --json | wc -l"), "2\n");
  kill(supervisor, SIGCONT);
  EXPECT_EQ(next.wait(), 0);
}

TEST_F(Lock, KillingTheWholeJobStillClearsUpItsDaemon) {
  const Process job(shell("set -m; muster lock /l -- sh stubborn.sh command & echo $! > job; wait"));
  await_stubborn_command();
  kill(-number_in("job"), SIGKILL);
  EXPECT_EQ(sh("muster lock /l -- sh alone.sh").status, 0);
}

TEST_F(Lock, IfTheSupervisorIsKilledMusterClearsUp) {
  Process holder = start("muster lock /l -- sh stubborn.sh command");
  await_stubborn_command();
  kill(number_in("command.parent"), SIGKILL);
  EXPECT_EQ(sh("muster lock /l -- sh alone.sh").status, 0);
  EXPECT_EQ(holder.wait(), 71);
}

TEST_F(Lock, IfTheSupervisorIsFrozenMusterStopsTheCommandItself) {
  Process holder = start("muster lock /l --session-timeout 6s -- sh stubborn.sh command");
  await_stubborn_command();
  kill(number_in("command.parent"), SIGSTOP);
  evict_holder();
  EXPECT_EQ(holder.wait(), 75);
  EXPECT_EQ(sh("sh alone.sh").status, 0);
}

TEST_F(Lock, IfMusterIsFrozenTheSupervisorKeepsTheDeadline) {
  Process holder = start("muster lock /l --session-timeout 6s -- sh stubborn.sh command");
  await_stubborn_command();
  holder.signal(SIGSTOP);
  EXPECT_EQ(sh("muster lock /l -- sh alone.sh").status, 0);
  holder.signal(SIGCONT);
  EXPECT_EQ(holder.wait(), 75);
}

TEST_F(Lock, AFrozenAgentCostsItsOwnHoldersTheirLocksAndNobodyElse) {
  const AgentProcess other(database_url_);
  Process holder = start("muster lock /l --session-timeout 6s -- sh stubborn.sh command");
  await_stubborn_command();
  Process steady = start("muster lock /steady --session-timeout 6s --socket " + other.socket() +
                         " -- sh -c 'sleep 6; until [ -e done ]; do sleep 0.05; done'");
  ASSERT_TRUE(queue_reaches(2));
  agent_.freeze();
  EXPECT_EQ(holder.wait(), 75);
  agent_.kill();  // On SQLite, a frozen agent might be holding the file's lock.
  EXPECT_EQ(sh("muster lock /l --socket " + other.socket() + " -- sh alone.sh").status, 0);
  out("touch done");
  EXPECT_EQ(steady.wait(), 0) << steady.err();
}

TEST_F(Lock, AsPid1ItForwardsSignalsAndEndsOnThemWhileItWaits) {
  const std::string container = "unshare --map-root-user --pid --fork --mount-proc ";
  Process holder = start(container + "muster lock /l -- sh -c 'trap \"exit 9\" TERM; echo up; sleep 60 & wait'");
  ASSERT_TRUE(prints(holder, "up")) << holder.err();
  Process waiter = start(container + "muster lock /l -- true");
  Process follower = start(container + "muster leader /l --follow");
  ASSERT_TRUE(queue_reaches(2));
  ASSERT_TRUE(prints(follower, "\n"));
  for (const auto& [process, status] : {std::pair{&follower, 143}, {&waiter, 143}, {&holder, 9}}) {
    out("kill $(pgrep -P " + std::to_string(process->pid()) + ")");
    EXPECT_EQ(process->wait(), status);
  }
}

TEST_F(Lock, ReadersShareItAndAWriterWhoWaitsKeepsNewOnesOut) {
  Process reader = start("muster lock /l --shared --name reader");
  ASSERT_TRUE(prints(reader, "\n"));
  EXPECT_EQ(out("muster lock /l -s -n -- echo together"), "together\n");
  expect_failure("muster leader /l", 1, "nobody leads");
  Process writer = start("muster lock /l -- echo alone");
  ASSERT_TRUE(reports(writer, "which reader holds shared"));
  EXPECT_THAT(out("muster locks"), ContainsRegex("held.*shared.*waiting"));
  expect_failure("muster lock /l -s -n -- true", 1, "is taken");
  reader.signal(SIGTERM);
  EXPECT_EQ(writer.wait(), 0);
  expect_failure("muster lock /l -s --limit 2", 64, "cannot go with");
}

TEST_F(Lock, OncePerRunsAgainInTheNextPeriodAndNeverTwiceInOne) {
  EXPECT_TRUE(
      soon("for host in a b c; do muster lock /c --once-per 300ms -- sh -c 'muster get /c/.once-per; echo' "
           ">> runs & done; wait; [ $(wc -l < runs) -ge 3 ]"));
  EXPECT_EQ(out("sort runs | uniq -d"), "");
}

TEST_F(Lock, OncePerSkipsQuietlyWhileAnEarlierRunHasTheLock) {
  EXPECT_EQ(out("muster lock /c -- muster lock /c --once-per 1h -- echo ran 2>&1"), "");
  EXPECT_EQ(out("muster lock /c --once-per 1h -- echo ran"), "ran\n");
}

TEST_F(Lock, OncePerRecordsHowEachRunEnded) {
  expect_failure("muster last-run /c", 1, "no run");
  out("muster lock /c --once-per 3000d -- sleep 0.1");
  EXPECT_THAT(out("muster last-run /c"), MatchesRegex("the run on .* ago\\) succeeded after .*"));
  EXPECT_EQ(out("muster last-run /c --json | jq '.duration_ms >= 100 and .host == \"'$(uname -n)'\"'"), "true\n");
  const Finished late = sh("muster last-run /c --within 1ms");
  EXPECT_EQ(late.status, 1);
  EXPECT_THAT(late.out, HasSubstr("overdue"));

  EXPECT_EQ(sh("muster lock /failed --once-per 3000d -- sh -c 'exit 127'").status, 127);
  EXPECT_EQ(out("muster lock /failed --once-per 3000d -- echo again"), "");
  EXPECT_THAT(sh("muster last-run /failed || echo $?").out, MatchesRegex(".*failed with status 127.*\n1\n"));

  Process killed = start("muster lock /killed --once-per 3000d -- sleep 60");
  ASSERT_TRUE(soon("muster last-run /killed | grep 'still running'"));
  killed.kill();
  EXPECT_TRUE(soon("muster last-run /killed | grep abandoned"));
}

TEST_F(Lock, OncePerRecordsARunWhoseLockWasLost) {
  Process evicted = start("muster lock /c --session-timeout 10m --once-per 3000d -- sleep 60");
  ASSERT_TRUE(soon("muster last-run /c | grep 'still running'"));
  out("muster evict --lock /c");
  EXPECT_EQ(evicted.wait(), 75);
  EXPECT_THAT(evicted.err(), Not(HasSubstr("may not have been recorded")));
  EXPECT_THAT(sh("muster last-run /c").out, HasSubstr("status 75"));
}

TEST_F(Lock, OncePerIsNotUsedUpByACommandThatCannotBeStarted) {
  out("printf '#!/no/such/shell\\n' > broken; chmod +x broken; touch plain");
  expect_failure("muster lock /c -- muster lock /c --once-per 3000d -- no-such-program", 127, "cannot run");
  expect_failure("muster lock /c --once-per 3000d -- ./plain", 126, "cannot run");
  expect_failure("muster lock /c --once-per 3000d -- ./broken", 127, "cannot run");
  EXPECT_THAT(sh("muster last-run /c").out, HasSubstr("could not start"));
  EXPECT_EQ(out("muster lock /c --once-per 3000d -- echo ran"), "ran\n");
}

TEST_F(Lock, OncePerHonoursARecordThatHasOnlyThePeriod) {
  out("muster put /c/.once-per $(date +%s)000");
  EXPECT_EQ(out("muster lock /c --once-per 3000d -- echo ran"), "");
  EXPECT_EQ(sh("muster last-run /c --json | jq -r .state").out, "unknown\n");
  expect_failure("muster put /c/.once-per soon; muster lock /c --once-per 1h -- true", 65, "does not hold a time");
}

TEST_F(Lock, OncePerWarnsOfARunFromTheFuture) {
  out("muster put /c/.once-per 99999999999999");
  expect_failure("muster lock /c --once-per 1h -- echo ran", 0, "check its clock");
}

TEST_F(Lock, FollowingALeaderShowsEachChangeAndRejoinWinsAHigherToken) {
  expect_failure("muster leader /e", 1, "nobody leads");
  const Process follower = start("muster leader /e --follow");
  ASSERT_TRUE(prints(follower, "\n"));
  Process candidate = start("muster elect /e east --rejoin -- sh -c 'echo $MUSTER_TOKEN; exec sleep 60'");
  ASSERT_TRUE(prints(follower, "\neast\n"));
  ASSERT_TRUE(prints(candidate, "\n"));
  EXPECT_EQ(out("muster leader /e"), "east\n");
  evict_holder();
  ASSERT_TRUE(eventually([&] { return lines_of(candidate.out()).size() == 2; }));
  EXPECT_GT(std::stoll(lines_of(candidate.out())[1]), std::stoll(candidate.out()));
  candidate.signal(SIGTERM);
  EXPECT_EQ(candidate.wait(), 128 + SIGTERM);
  EXPECT_TRUE(eventually([&] { return follower.out().ends_with("east\n\n"); }));
}

}  // namespace
}  // namespace muster::test
