// Just below and just above each limit of a job.
#include "tests/jobs/fixture.h"

namespace muster::test {
namespace {

constexpr std::size_t kMebibyte = 1 << 20;

class JobLimit : public JobTest {
 protected:
  /// Stages `count` rows for one key, and finishes. The limits count rows, so this spares the commit.
  Result stage_rows(std::size_t count, const std::string& value, const std::string& label) const {
    begin(1, {}, label);
    const Task task = claim(client_);
    Result staged = task.stage(std::vector<muster_row>(count, {"k", bytes(value)}));
    return staged ? task.finish() : std::move(staged);
  }
};

TEST_F(JobLimit, QuarterOfAMillionKeysFitAndOneMoreDoesNot) {
  EXPECT_OK(stage_rows(250'000, "", "j"));
  EXPECT_EQ(state(), "FINISHED");
  stage_rows(250'001, "", "over");
  EXPECT_EQ(state(MUSTER_JOB_FINISHED, "over"), "CANCELLED loading");
  EXPECT_THAT(show("over")->job->error, HasSubstr("250,000 keys"));
}

TEST_F(JobLimit, StagedBytesFitUpTo128MiB) {
  const std::size_t key_bytes = "/k"s.size();
  EXPECT_OK(stage_rows(128, std::string(kMebibyte - key_bytes, 'v'), "j"));
  EXPECT_EQ(state(), "FINISHED");
  stage_rows(128, std::string(kMebibyte - key_bytes + 1, 'v'), "over");
  EXPECT_EQ(state(MUSTER_JOB_FINISHED, "over"), "CANCELLED loading");
  EXPECT_THAT(show("over")->job->error, HasSubstr("128 MiB"));
}

TEST_F(JobLimit, PlanMayHaveAHundredThousandTasks) {
  ASSERT_OK(jobs_.submit("over", "t"));
  const Task planner = claim(client_);
  if (planner.plan(Lines(100'001))) planner.finish();
  EXPECT_EQ(state(MUSTER_JOB_FINISHED, "over"), "CANCELLED planning");
  EXPECT_THAT(show("over")->job->error, HasSubstr("100,000 tasks"));
  begin(100'000);
  EXPECT_EQ(show()->job->tasks, 100'000);
}

TEST_F(JobLimit, SpecTaskAndValueHaveTheirSizes) {
  EXPECT_THAT(jobs_.submit("j", "t", {.spec = bytes(std::string(kMebibyte + 1, 's'))}), Is(MUSTER_LIMIT));
  EXPECT_THAT(jobs_.submit(std::string(256, 'j'), "t"), Is(MUSTER_LIMIT));
  ASSERT_OK(jobs_.submit("j", "t", {.spec = bytes(std::string(kMebibyte, 's'))}));
  const Task task = claim(client_);
  EXPECT_THAT(task.plan({std::string(65'537, 't')}), Is(MUSTER_LIMIT));
  ASSERT_OK(task.plan({std::string(65'536, 't')}));
  ASSERT_OK(task.finish());
  EXPECT_EQ(task.claim().or_throw()->task->text.size, 65'536);
  EXPECT_THAT(stage(task, {{"k", std::string(kMebibyte + 1, 'v')}}), Is(MUSTER_LIMIT));
  complete(task, {{std::string(1023, 'k'), std::string(kMebibyte, 'v')}});
  EXPECT_EQ(state(), "FINISHED");
}

TEST_F(JobLimit, LoadRefusesTooManyKeysByNameUnlessChunkedAndExpiresNoSession) {
  Transcript states;
  const Client bystander = connect(agent_, {.on_state = states.states()});
  ASSERT_OK(bystander.register_key("/live", "v"));
  directory_.write("fits.jsonl", json_lines(250'000, ""));
  directory_.write("more.jsonl", R"({"key":"last","value":""})");
  expect_failure("muster load fits.jsonl more.jsonl", 65, "more.jsonl takes the job past its limit of 250,000 keys");
  expect_failure("echo junk | muster load fits.jsonl more.jsonl - --format jsonl --chunked", 1, "standard input:1: ");
  EXPECT_EQ(jobs_.list()->count, 0);

  ASSERT_OK(client_.put("/p/old", "v"));
  ASSERT_OK(client_.put("/p/last", "v"));
  EXPECT_EQ(run_checked(shell("muster load fits.jsonl more.jsonl --chunked --label j --prefix /p --replace"), 300s),
            "j: FINISHED, 250000 written, 0 deleted, 0 bad (250000 added, 0 changed, 0 unchanged)\n"
            "j.2: FINISHED, 1 written, 0 deleted, 0 bad (0 added, 1 changed, 0 unchanged)\n"
            "j.3: FINISHED, 0 written, 1 deleted, 0 bad (0 added, 0 changed, 0 unchanged)\n");
  EXPECT_THAT(states.lines(), Not(Contains("disconnected")));
  EXPECT_EQ(client_.status()->agent->keys, 250'002);
}

TEST_F(JobLimit, LoadTakes128MiBAndRefusesMore) {
  const std::string rows = R"(yes "{\"key\":\"k\",\"value\":\"$(printf %065534d 0)\"}" | head -n )";
  EXPECT_THAT(sh(rows + "2048 | muster load - --dry-run").out, HasSubstr("2048 good"));
  expect_failure(rows + "2049 | muster load -", 65, "limit of 128 MiB at line 2049");
}

}  // namespace
}  // namespace muster::test
