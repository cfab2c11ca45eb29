// What docs/jobs.md promises, through libmuster.
#include <unistd.h>

#include "tests/jobs/fixture.h"

namespace muster::test {
namespace {

using Job = JobTest;

TEST_F(Job, WritesAppearOnlyWhenTheLastTaskFinishes) {
  Transcript heard;
  Transcript events;
  const Watch watch = client_.watch("/p", events.events());
  ASSERT_OK(jobs_.submit("j", "t", {.spec = bytes("the spec"), .prefix = "/p"}));
  const Subscription subscription = jobs_.subscribe("j", callbacks(heard));
  EXPECT_EQ(show()->job->state, MUSTER_JOB_PENDING);

  const Task task(client_, "t");
  EXPECT_EQ(view(task.claim().or_throw()->task->text), "the spec");
  ASSERT_OK(task.plan({"first", "second"}));
  ASSERT_OK(task.finish());
  EXPECT_EQ(view(task.claim().or_throw()->task->text), "first");
  complete(task, {{"a", "1"}});
  EXPECT_EQ(show()->job->state, MUSTER_JOB_LOADING);
  EXPECT_EQ(values_of(client_), Values{});

  EXPECT_EQ(task.claim().or_throw()->task->number, 2);
  complete(task, {{"b", "2"}});
  EXPECT_EQ(heard.wait(2), (Lines{"committed", "visible"}));
  EXPECT_EQ(events.wait(2), (Lines{"add /p/a=1", "add /p/b=2"}));
  EXPECT_EQ(show()->job->written, 2);
  EXPECT_EQ(jobs_.list().or_throw()->count, 1);
}

TEST_F(Job, LateSubscriberHearsEveryCallbackInOrder) {
  begin(0);
  begin(1, {}, "other");
  ASSERT_OK(jobs_.cancel("other"));
  ASSERT_EQ(state(), "FINISHED");
  Transcript finished;
  Transcript cancelled;
  const Subscription first = jobs_.subscribe("j", callbacks(finished));
  const Subscription second = jobs_.subscribe("other", callbacks(cancelled));
  EXPECT_EQ(finished.wait(2), (Lines{"committed", "visible"}));
  EXPECT_EQ(cancelled.wait(1), Lines{"aborted"});
  EXPECT_THROW(std::ignore = jobs_.subscribe("absent", {}), Error);
}

TEST_F(Job, SubscriberHearsWhatHappenedWhileItsAgentWasDown) {
  AgentProcess far(url_);
  Transcript heard;
  begin(1);
  const Subscription subscription = Jobs(connect(far)).subscribe("j", callbacks(heard));
  far.stop();
  complete(claim(client_), {{"a", "1"}});
  ASSERT_TRUE(commits());
  far.start();
  EXPECT_EQ(heard.wait(1).at(0), "committed");
}

TEST_F(Job, GoesOnAfterEveryAgentWasDownWithoutRedoingTasks) {
  begin(3);
  complete(claim(client_), {{"a", "1"}});
  const Task running = claim(client_);
  Transcript heard;
  const Task waiting(client_, "other");
  ASSERT_OK(waiting.claim(kForever, heard.outcome("claim")));
  agent_.stop();
  ASSERT_OK(stage(running, {{"b", "2"}}));
  ASSERT_OK(running.finish({}, heard.outcome("finish")));
  agent_.start();

  EXPECT_EQ(heard.wait(1), Lines{"finish ok"});
  complete(claim(client_), {{"c", "3"}});
  EXPECT_TRUE(commits());
  EXPECT_EQ(show()->job->attempts, 4);
  EXPECT_EQ(values_of(client_), (Values{{"/a", "1"}, {"/b", "2"}, {"/c", "3"}}));
  ASSERT_OK(jobs_.submit("next", "other"));
  EXPECT_TRUE(heard.wait_for("claim ok"));
}

TEST_F(Job, LabelGivesTheSameJobForTheSameRequestAndRefusesAnother) {
  const Result first = jobs_.submit("j", "t", {.spec = bytes("a")}).or_throw();
  const Result again = jobs_.submit("j", "t", {.spec = bytes("a")}).or_throw();
  EXPECT_TRUE(first->created);
  EXPECT_FALSE(again->created);
  EXPECT_EQ(again->job->id, first->job->id);
  EXPECT_THAT(jobs_.submit("j", "t", {.spec = bytes("b")}), Is(MUSTER_CONDITION));
  EXPECT_THAT(jobs_.submit("", "t"), Is(MUSTER_INVALID));
  EXPECT_THAT(jobs_.submit("root", "t", {.replace = true}), Is(MUSTER_INVALID));
}

TEST_F(Job, ClaimTriesWaitsAndCanBeCancelled) {
  Transcript heard;
  const Task task(client_, "t");
  EXPECT_THAT(task.claim(0ms), Is(MUSTER_BUSY));
  EXPECT_THAT(task.finish(), Is(MUSTER_INVALID));
  ASSERT_OK(task.claim(kForever, heard.outcome("first")));
  task.release();
  ASSERT_OK(task.claim(kForever, heard.outcome("second")));
  ASSERT_OK(jobs_.submit("j", "t"));
  EXPECT_EQ(heard.wait(2), (Lines{"first cancelled", "second ok"}));
  EXPECT_THAT(task.claim(0ms), Is(MUSTER_INVALID));
}

TEST_F(Job, ReleasedTaskUsesUpNoAttempt) {
  begin(1, {.max_attempts = 1});
  claim(client_).release();
  complete(claim(client_), {{"a", "1"}});
  EXPECT_EQ(state(), "FINISHED");
}

TEST_F(Job, IsCancelledWithTheLastErrorAfterThreeFailures) {
  begin(1);
  for (const char* error : {"one", "two", "three"}) {
    const Task task = claim(client_);
    ASSERT_OK(stage(task, {{"a", "1"}}));
    ASSERT_OK(task.fail(error));
  }
  EXPECT_EQ(state(), "CANCELLED loading");
  EXPECT_THAT(show()->job->error, HasSubstr("three"));
  EXPECT_EQ(values_of(client_), Values{});
}

TEST_F(Job, FatalFailureOfThePlannerCancelsAtOnce) {
  ASSERT_OK(jobs_.submit("j", "t"));
  ASSERT_OK(claim(client_).fail("no such zone", /*fatal=*/true));
  EXPECT_EQ(state(), "CANCELLED planning");
}

TEST_F(Job, CancelRevokesRunningTasksAndDiscardsWhatWasStaged) {
  Transcript heard;
  begin(2);
  complete(claim(client_), {{"a", "1"}});
  const Task task = claim(client_, {.on_revoked = heard.says("revoked")});
  ASSERT_OK(jobs_.cancel("j"));
  EXPECT_EQ(heard.wait(1), Lines{"revoked"});
  EXPECT_FALSE(task.running());
  EXPECT_THAT(task.finish(), Is(MUSTER_CANCELLED));
  EXPECT_EQ(state(), "CANCELLED user");
  EXPECT_EQ(values_of(client_), Values{});
}

TEST_F(Job, WorkerLearnsOfACancelThatCameWhileItsAgentWasDown) {
  AgentProcess far(url_);
  Transcript heard;
  begin(1);
  const Task task = claim(connect(far), {.on_revoked = heard.says("revoked")});
  far.stop();
  ASSERT_OK(jobs_.cancel("j"));
  far.start();
  EXPECT_EQ(heard.wait(1), Lines{"revoked"});
}

TEST_F(Job, WorkerThatLosesItsSessionIsToldAndCanClaimAgain) {
  Transcript heard;
  begin(1);
  const Client worker = connect(agent_);
  const Task task = claim(worker, {.on_revoked = heard.says("revoked")});
  ASSERT_OK(client_.evict(worker.session_id()));
  EXPECT_EQ(heard.wait(1), Lines{"revoked"});
  EXPECT_THAT(task.finish(), Is(MUSTER_SESSION_ENDED));
  EXPECT_EQ(task.claim(kPatience).or_throw()->task->attempt, 2);
}

TEST_F(Job, CancelIsRefusedAfterTheCommit) {
  begin(1);
  complete(claim(client_), {{"a", "1"}});
  ASSERT_TRUE(commits());
  EXPECT_THAT(jobs_.cancel("j"), Is(MUSTER_CONDITION));
  EXPECT_EQ(state(), "FINISHED");
}

TEST_F(Job, BadRowsCancelItOnlyAboveTheRatioAndTheFirstHundredAreKept) {
  std::vector<muster_bad_row> rows;
  for (int line = 1; line <= 151; ++line) rows.push_back({"f.csv", line, "no good"});
  for (const std::size_t bad : {150, 151}) {
    const std::string label = std::to_string(bad);
    begin(1, {.max_filter_ratio = 0.25}, label);
    const Task task = claim(client_);
    ASSERT_OK(stage(task, {{label, "v"}}));
    ASSERT_OK(task.finish({450, static_cast<std::int64_t>(bad), rows.data(), bad}));
    EXPECT_EQ(state(MUSTER_JOB_FINISHED, label), bad == 150 ? "FINISHED" : "CANCELLED quality");
    const Result shown = show(label);
    ASSERT_EQ(shown->job->bad_row_count, 100);
    EXPECT_EQ(shown->job->bad_rows[99].line, 100);
    EXPECT_STREQ(shown->job->bad_rows[99].file, "f.csv");
  }
  EXPECT_EQ(keys_of(client_, "/"), Lines{"/150"});
}

TEST_F(Job, LaterTaskThenLaterRowWinsWhoeverRanFirst) {
  ASSERT_OK(client_.put("/gone", "old"));
  begin(2);
  const Task first = claim(client_);
  const Task second = claim(client_);
  ASSERT_OK(second.stage({{"a", bytes("2a")}, {"a", bytes("2b")}, {.key = "gone", .erase = true}}));
  ASSERT_OK(second.finish());
  complete(first, {{"a", "1"}, {"gone", "1"}});
  ASSERT_EQ(state(), "FINISHED");
  EXPECT_EQ(values_of(client_), (Values{{"/a", "2b"}}));
}

TEST_F(Job, ReplaceDeletesOnlyThePrefixsOtherPersistentKeys) {
  ASSERT_OK(client_.put("/p/old", "v"));
  ASSERT_OK(client_.put("/p-next", "v"));
  ASSERT_OK(client_.register_key("/p/live", "v"));
  begin(1, {.prefix = "/p", .replace = true});
  complete(claim(client_), {{"new", "v"}});
  ASSERT_EQ(state(), "FINISHED");
  EXPECT_EQ(keys_of(client_, "/"), (Lines{"/p-next", "/p/live", "/p/new"}));
}

TEST_F(Job, WritingOverAnEphemeralKeyCancelsItWithNothingWritten) {
  ASSERT_OK(client_.register_key("/live", "mine"));
  begin(1);
  complete(claim(client_), {{"a", "1"}, {"live", "2"}});
  EXPECT_EQ(state(), "CANCELLED loading");
  EXPECT_EQ(values_of(client_), (Values{{"/live", "mine"}}));
}

TEST_F(Job, StagedWritesObeyTheSubmittersRulesAndNotTheWorkers) {
  const std::string rules = "[[rule]]\nuid = " + std::to_string(getuid()) + "\npath = '/mine'\naccess = 'write'\n";
  const AgentProcess strict(url_, {.flags = {"--config", directory_.write("agent.toml", rules)}});
  const Jobs confined(connect(strict));
  EXPECT_THAT(confined.submit("j", "t", {.prefix = "/theirs"}), Is(MUSTER_DENIED));
  ASSERT_OK(confined.submit("j", "t"));
  const Task task = claim(client_);
  ASSERT_OK(task.plan({"work"}));
  ASSERT_OK(task.finish());
  ASSERT_OK(task.claim());
  ASSERT_OK(stage(task, {{"theirs/a", "1"}}));
  EXPECT_THAT(task.finish(), Is(MUSTER_DENIED));
  EXPECT_OK(task.fail("denied", /*fatal=*/true));

  ASSERT_OK(jobs_.submit("wide", "t"));
  EXPECT_THAT(confined.show("wide"), Is(MUSTER_DENIED));
  EXPECT_THAT(confined.cancel("wide"), Is(MUSTER_DENIED));
  EXPECT_THAT(Task(connect(strict), "t").claim(0ms), Is(MUSTER_BUSY));
}

TEST_F(Job, IsFinishedOnlyOnceALaggingAgentHasItsKeys) {
  AgentProcess far(url_);
  const Client reader = connect(far);
  begin(1);
  const Task task = claim(client_);
  // On SQLite a frozen agent may hold the file's lock, and then nothing commits.
  const bool can_lag = Database::shared().engine() != Engine::kSqlite;
  if (can_lag) far.freeze();
  complete(task, {{"a", "1"}});
  if (can_lag) {
    EXPECT_EQ(state(MUSTER_JOB_COMMITTED), "COMMITTED");
    far.thaw();
  }
  ASSERT_EQ(state(), "FINISHED");
  EXPECT_EQ(reader.get("/a", {.flags = MUSTER_CACHED}).value(), "1");
}

TEST_F(Job, ExampleInCPlansLoadsAndFollowsItsJob) {
  EXPECT_EQ(out("example_squares 250"), "committed 250 keys\nFINISHED \n");
  EXPECT_EQ(client_.get("/squares/250").value(), "62500");
}

}  // namespace
}  // namespace muster::test
