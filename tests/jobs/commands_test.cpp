// muster job.
#include "tests/jobs/fixture.h"

namespace muster::test {
namespace {

using JobCommand = JobTest;

TEST_F(JobCommand, WorkerPlansFromTheSpecAndStagesWhatItsCommandPrints) {
  const Process worker = start(R"(muster job work t -j 2 --plan 'tr , "\n"' \
      --run 'jq -Rc "{key: ., value: env.MUSTER_JOB}"')");
  EXPECT_EQ(out("muster job submit j --type t --spec a,b,c --prefix /p --wait"),
            "j: FINISHED, 3 written, 0 deleted, 0 bad (3 added, 0 changed, 0 unchanged)\n");
  EXPECT_EQ(values_of(client_), (Values{{"/p/a", "j"}, {"/p/b", "j"}, {"/p/c", "j"}}));
  EXPECT_EQ(out("muster job show j --json | jq -c '[.state, .tasks_done, .good, (.workers | length)]'"),
            "[\"FINISHED\",3,3,1]\n");
  EXPECT_THAT(out("muster job ls"), ContainsRegex("j +FINISHED +3/3"));
  EXPECT_THAT(out("muster job show j"), ContainsRegex("tasks +3 of 3 done"));
  expect_failure("muster job cancel j", 1, "has committed");
  expect_failure("muster job submit j --type t --spec other", 1, "different job");
}

TEST_F(JobCommand, TaskReachesTheCommandOnlyAsData) {
  const Process worker = start("muster job work t --plan cat --run 'cat > got'");
  out(R"(muster job submit j --type t --spec '$(touch ran); `touch ran`' --wait)");
  EXPECT_EQ(file("got"), "$(touch ran); `touch ran`\n");
  EXPECT_EQ(sh("test -e ran").status, 1);
}

TEST_F(JobCommand, FailedCommandIsTriedAgainWithoutWhatItPrinted) {
  directory_.write("run", R"(echo "{\"key\":\"try$MUSTER_ATTEMPT\",\"value\":1}"; [ "$MUSTER_ATTEMPT" = 2 ])");
  const Process worker = start("muster job work t --plan 'echo x' --run 'sh run'");
  out("muster job submit j --type t --wait");
  EXPECT_EQ(keys_of(client_, "/"), Lines{"/try2"});
  expect_failure("muster job submit once --type t --max-attempts 1 --wait", 1, "exited with status 1");
}

TEST_F(JobCommand, FailedTaskShowsItsTextAndTheEndOfItsStandardError) {
  directory_.write("run", R"(seq 100000 >&2; printf 'no such zone \033[31m\0\377\n\n' >/dev/stderr; exit 3)");
  const Process worker = start("muster job work t --plan 'echo eu-west' --run 'sh run'");
  out("muster job submit j --type t --max-attempts 100");
  EXPECT_TRUE(soon("muster job show j | grep -q \"^last failure *task 1 ('eu-west') failed.*no such zone\""));
  out("muster job cancel j");

  const Finished finished = sh("muster job submit j --type t --max-attempts 1 --wait");
  EXPECT_THAT(finished.err, HasSubstr("task 1 ('eu-west') failed in attempt 1: the command exited with status 3: ..."));
  EXPECT_THAT(finished.err, HasSubstr(R"(99999\n100000\nno such zone \x1b[31m\x00\xff; nothing was written)"));
  EXPECT_THAT(worker.err(), HasSubstr("1\n2\n3\n"));
}

TEST_F(JobCommand, FailedPlanDoesNotShowTheSpec) {
  const Process worker = start("muster job work t --plan false --run true");
  const Finished finished = sh("muster job submit j --type t --spec secret --max-attempts 1 --wait");
  EXPECT_THAT(finished.err, HasSubstr("planning failed"));
  EXPECT_THAT(finished.err + worker.err(), Not(HasSubstr("secret")));
}

TEST_F(JobCommand, CommitCommandGetsTheSpecAndTheWinnersAndRunsUntilItGivesAVerdict) {
  directory_.write("run", R"([ $MUSTER_TASK$MUSTER_ATTEMPT != 21 ] && echo '{"key":"k","value":1}')");
  directory_.write("commit", R"(muster get /k && exit 1
    case $MUSTER_ATTEMPT in 1) exit 75;; 2) kill -9 $$;; esac
    cat - "$MUSTER_WINNERS" > got; echo $MUSTER_JOB_ID > id)");
  const Process worker =
      start("muster job work t --plan 'seq 3' --run 'sh run' --commit 'sh commit' --abort '>aborted'");
  out("muster job submit j --type t --spec spec: --max-attempts 2 --wait");
  EXPECT_EQ(file("got"), "spec:1 1\n2 2\n3 1\n");
  EXPECT_EQ(file("id"), out("muster job show j --json | jq -r .job"));
  EXPECT_EQ(keys_of(client_, "/"), Lines{"/k"});
  EXPECT_EQ(sh("test -e aborted").status, 1);
}

TEST_F(JobCommand, FailedCommitCommandCancelsTheJobAndTheAbortCommandRuns) {
  const Process worker = start(R"(muster job work t --plan 'echo x' --run 'echo "{\"key\":\"k\",\"value\":1}"' \
      --commit 'echo duplicate key >&2; exit 1' --abort 'cat > aborted')");
  expect_failure("muster job submit j --type t --spec spec --wait", 1,
                 "the commit task failed in attempt 1: the command exited with status 1: duplicate key");
  EXPECT_TRUE(eventually([&] { return !show()->job->aborting; }));
  EXPECT_EQ(file("aborted"), "spec");
  EXPECT_EQ(keys_of(client_, "/"), Lines{});
}

TEST_F(JobCommand, JobThatNeedsACommitWaitsForAWorkerThatHasOne) {
  const Process loader = start("muster job work t --plan 'echo x' --run true");
  out("muster job submit j --type t --needs-commit");
  ASSERT_TRUE(eventually([&] { return show()->job->committing; }));
  EXPECT_THAT(out("muster top --once"), HasSubstr("LOADING (committing)"));

  expect_failure("muster job work t --plan false --run false --commit ''", 64, "--commit is empty");
  const Process committer = start("muster job work t --plan false --run false --commit '>committed'");
  EXPECT_EQ(state(), "FINISHED");
  EXPECT_EQ(sh("test -e committed").status, 0);
}

TEST_F(JobCommand, LineThatIsNoRowIsABadRow) {
  const Process worker = start("muster job work t --plan 'echo x' --run 'echo; echo hello'");
  expect_failure("muster job submit j --type t --wait", 1, "task 1:2: it is not valid JSON");
}

TEST_F(JobCommand, CancelStopsTheRunningCommandAndTheWorkerGoesOn) {
  const Process worker = start("muster job work t --plan cat --run 'echo $$ > pid; exec sleep 600'");
  out("muster job submit j --type t --spec x");
  const int command = number_in("pid");
  EXPECT_EQ(out("muster job cancel j"), "j: CANCELLED\n");
  EXPECT_TRUE(eventually([&] { return !is_alive(command); }));
  expect_failure("muster job wait j", 1, "CANCELLED (user)");
  out("muster job submit empty --type t --wait");
}

TEST_F(JobCommand, SignalledWorkerStopsItsCommandAndGivesTheTaskBack) {
  begin(1, {.max_attempts = 1});
  Process worker = start("muster job work t --plan cat --run 'echo $$ > pid; exec sleep 600'");
  const int command = number_in("pid");
  worker.signal(SIGTERM);
  EXPECT_EQ(worker.wait(), 128 + SIGTERM);
  EXPECT_FALSE(is_alive(command));
  complete(claim(client_), {});
  EXPECT_EQ(state(), "FINISHED");
}

TEST_F(JobCommand, WrongUsageIsNamed) {
  expect_failure("muster job submit j", 64, "needs --type");
  expect_failure("muster job work t --run true", 64, "--plan and --run");
  expect_failure("muster job submit j --type t --max-filter-ratio 5%", 64, "from 0 to 1");
  expect_failure("muster job show absent", 1, "there is no job 'absent'");
  expect_failure("muster job wait absent", 1, "there is no job 'absent'");
}

}  // namespace
}  // namespace muster::test
