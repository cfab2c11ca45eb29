#include "tests/cli/fixture.h"

namespace muster::test {
namespace {

using Watch = AgentTest;

TEST_F(Watch, StartsAtARevisionInclusive) {
  out("muster put /w/old 0; muster put /w/a 1 --json | jq .revision > from; muster put /wx 0");
  out("muster put /w/a $'2\\t\\e'; muster del /w/a");
  EXPECT_EQ(out("muster watch /w --from $(cat from) --count 3 | cut -f 2-"),
            "add\t/w/a\t1\nupdate\t/w/a\t2\\t\\x1b\ndelete\t/w/a\t2\\t\\x1b\n");
  EXPECT_EQ(out("muster watch /w --from $(cat from) --count 1 --json | jq -c \"[.type, .key, .value, .revision == "
                "$(cat from)]\""),
            "[\"add\",\"/w/a\",\"1\",true]\n");
}

TEST_F(Watch, FlushesEachLineAndOutlivesTheAgent) {
  out("muster put /w/a 1");
  Process watch = start("muster watch /w --snapshot --count 2");
  ASSERT_TRUE(prints(watch, "snapshot\t/w/a\t1\n"));
  agent_.kill();
  agent_.start();
  out("muster put /w/b 2");
  EXPECT_EQ(watch.wait(), 0);
  EXPECT_EQ(out("cut -f 2-", watch.out()), "snapshot\t/w/a\t1\nadd\t/w/b\t2\n");
}

TEST_F(Watch, EndsWhenItsReaderGoesThoughNothingChanges) {
  const Finished finished = sh("muster put /w 1; muster watch /w --snapshot | head -n 1");
  EXPECT_THAT(finished.out, HasSubstr("/w"));
  EXPECT_EQ(finished.err, "");
}

TEST_F(Watch, StateComesAtTheStartEvenIfEmptyAndAfterChanges) {
  Process watch = start("muster watch /w --state -- jq -c 'map([.key, .value])'");
  ASSERT_TRUE(prints(watch, "[]\n"));
  out("muster put /w/b 2; muster put /w/a 1");
  ASSERT_TRUE(prints(watch, R"([["/w/a","1"],["/w/b","2"]])"));
  out("muster del -r /w");
  EXPECT_TRUE(prints(watch, "]]\n[]\n"));
  watch.signal(SIGTERM);
  EXPECT_EQ(watch.wait(), 128 + SIGTERM);
}

TEST_F(Watch, StateChangesDuringARunLeadToOneMoreEvenAfterAFailure) {
  Process watch = start(
      "muster watch /w --state --debounce 1s -- sh -c 'jq length; until [ -e go ]; do sleep 0.02; done; [ -e failed ] "
      "|| { touch failed; exit 3; }'");
  ASSERT_TRUE(prints(watch, "0\n"));
  out("for n in 1 2 3; do muster put /w/$n x; done; touch go");
  ASSERT_TRUE(prints(watch, "3\n"));
  EXPECT_EQ(watch.out(), "0\n3\n");
  EXPECT_THAT(watch.err(), HasSubstr("exited with status 3"));
}

TEST_F(Watch, StateIsNotPutOffByEndlessChanges) {
  Process watch = start("muster watch /w --state --debounce 100ms -- jq length");
  ASSERT_TRUE(prints(watch, "0\n"));
  const Process writer = start("sh -c 'while muster put /w/a x; do sleep 0.01; done'");
  EXPECT_TRUE(prints(watch, "1\n"));
}

TEST_F(Watch, StateLeavesTheCommandsDaemonAlone) {
  Process watch = start("muster watch /w --state -- sh -c '[ -e pid ] || { sleep 60 & echo $! > pid; }; jq length'");
  ASSERT_TRUE(prints(watch, "0\n"));
  out("muster put /w/a 1");
  ASSERT_TRUE(prints(watch, "1\n"));
  ASSERT_TRUE(is_alive(number_in("pid")));
  kill(number_in("pid"), SIGKILL);
}

TEST_F(Watch, StateEndsIfTheCommandDoesNotExist) {
  expect_failure("muster watch /w --state -- ./absent", 127, "cannot run './absent'");
}

TEST_F(Watch, StateRunsAFailedCommandAgainWithoutAChange) {
  const Process watch = start(
      "muster watch /w --state -- sh -c 'echo >> runs; case $(wc -l < runs) in 1) exit 3;; 2) kill -PIPE $$;; esac; jq "
      "length'");
  EXPECT_TRUE(prints(watch, "0\n"));
  EXPECT_THAT(watch.err(), ContainsRegex("status 3; it runs again within 1s\n.*signal 13; it runs again within 2s\n"));
}

TEST_F(Watch, StateReportsACommandThatHangsAndCanStopIt) {
  const Process unlimited = start("muster watch /w --state -- sleep 600");
  const Process limited =
      start("muster watch /w --state --run-timeout 1s -- sh -c '[ -e hung ] || { touch hung; sleep 600; }; jq length'");
  EXPECT_TRUE(prints(limited, "0\n"));
  EXPECT_THAT(limited.err(), HasSubstr("took too long"));
  EXPECT_TRUE(reports(unlimited, "has been running for 5s"));
}

}  // namespace
}  // namespace muster::test
