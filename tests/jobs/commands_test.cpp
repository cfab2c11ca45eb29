// muster job.
#include "tests/jobs/fixture.h"

namespace muster::test {
namespace {

using JobCommand = JobTest;

TEST_F(JobCommand, WorkerPlansFromTheSpecAndStagesWhatItsCommandPrints) {
  const Process worker = start(R"(muster job work t -j 2 --plan 'tr , "\n"' \
      --run 'jq -Rc "{key: ., value: env.MUSTER_JOB}"')");
  EXPECT_EQ(out("muster job submit j --type t --spec a,b,c --prefix /p --wait"),
            "j: FINISHED, 3 written, 0 deleted, 0 bad\n");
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
