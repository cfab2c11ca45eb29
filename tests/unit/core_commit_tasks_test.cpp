#include "agent/core/model/formats/job_records.h"
#include "tests/unit/core_fixture.h"

namespace muster::core {
namespace {

using base::kAbortTask, base::kCommitTask;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

/// Its jobs have one loading task, which stages the keys /p/a and /p/b.
class CoreCommitTasks : public CoreTest {
 protected:
  wire::Claim claim(bool closes = true) {
    return {.handle = base::LockHandle{++handles_}, .type = "type", .wait_ms = 0, .commit = closes, .abort = closes};
  }
  static std::string shown(Client& client) { return client.ask(wire::ShowJob{"label"}); }
  static wire::SubmitJob submission() {
    return {.label = "label", .type = "type", .spec = "spec", .prefix = "/p", .job_timeout_ms = 5000};
  }

  /// Submits the job and runs it to the end of its loading task.
  Client& load(Node& node, std::int64_t bad = 0, bool planner_closes = true) {
    Client& worker = connect(node);
    worker.ask(submission());
    job_ = job_of(node.agent->replica().records().first_from(Kind::kJob, {}));
    worker.ask(claim(planner_closes));
    worker.ask(wire::Stage{.of = {job_, 0, 1}, .tasks = {{"text"}}});
    worker.ask(wire::FinishTask{{job_, 0, 1}, /*parts=*/1});
    worker.ask(claim());
    worker.ask(wire::Stage{.of = {job_, 1, 1}, .rows = {{"a", "1"}, {"b", "2"}}});
    worker.ask(wire::FinishTask{.of = {job_, 1, 1}, .parts = 1, .bad = bad});
    pass(100ms);
    return worker;
  }

  base::JobId job_{};
  int handles_ = 0;
};

TEST_F(CoreCommitTasks, ACommittingJobNeitherTimesOutNorRunsOutOfAttemptsNorCanBeCancelled) {
  Node& node = start();
  Client& client = load(node);
  EXPECT_EQ(client.ask(wire::CancelJob{"label"}), "job_cancel: condition");
  EXPECT_EQ(client.ask(claim(false)), "claim: busy");
  for (int attempt = 1; attempt <= 8; ++attempt) {
    Client& worker = connect(node);
    ASSERT_THAT(worker.ask(claim()), HasSubstr("task=-1 attempt=" + std::to_string(attempt)));
    if (attempt <= 4) worker.ask(wire::FailTask{{job_, kCommitTask, attempt}, "cannot tell"});
    worker.close();
    pass(3s);
  }
  EXPECT_THAT(shown(client), AllOf(HasSubstr("LOADING"), HasSubstr("committing")));
  EXPECT_FALSE(has(node, "/p/a"));

  Client& heir = connect(start());
  EXPECT_THAT(heir.ask(claim()), AllOf(HasSubstr("attempt=9"), HasSubstr("spec"), HasSubstr("winners")));
  heir.ask(wire::FinishTask{{job_, kCommitTask, 9}});
  pass(2s);
  EXPECT_THAT(shown(client), HasSubstr("FINISHED"));
  EXPECT_TRUE(has(node, "/p/a"));
}

TEST_F(CoreCommitTasks, AJobHasOneThoughOnlyALoaderAskedForIt) {
  EXPECT_THAT(shown(load(start(), 0, /*planner_closes=*/false)), HasSubstr("committing"));
}

TEST_F(CoreCommitTasks, BadRowsCancelTheJobBeforeIt) {
  Client& worker = load(start(), /*bad=*/1);
  EXPECT_THAT(shown(worker), HasSubstr("quality"));
  EXPECT_THAT(worker.ask(claim()), HasSubstr("task=-2"));
}

TEST_F(CoreCommitTasks, TheQuotaCancelsTheJobBeforeIt) {
  Client& worker = load(start({.max_keys = 1}));
  EXPECT_THAT(shown(worker), HasSubstr("max-keys"));
  EXPECT_THAT(worker.ask(claim()), HasSubstr("task=-2"));
}

TEST_F(CoreCommitTasks, AnEphemeralKeyCancelsTheJobBeforeIt) {
  Node& node = start();
  connect(node).ask(wire::Put{"/p/a", "mine", /*ephemeral=*/true});
  Client& worker = load(node);
  EXPECT_THAT(shown(worker), HasSubstr("ephemeral"));
  EXPECT_THAT(worker.ask(claim()), HasSubstr("task=-2"));
}

TEST_F(CoreCommitTasks, RoomIsKeptForTheKeysUntilTheVerdict) {
  Client& worker = load(start({.max_keys = 3}));
  worker.ask(claim());
  Client& other = connect(start({.max_keys = 3}));
  EXPECT_THAT(other.ask(wire::Put{"/one"}), HasSubstr("put: at"));
  EXPECT_EQ(other.ask(wire::Put{"/two"}), "put: limit");
  worker.ask(wire::FailTask{{job_, kCommitTask, 1}, "no", /*fatal=*/true});
  pass(2s);
  EXPECT_THAT(other.ask(wire::Put{"/two"}), HasSubstr("put: at"));
}

TEST_F(CoreCommitTasks, NeitherAFullNamespaceNorANewEphemeralKeyRefusesTheKeysAfterIt) {
  Node& node = start({.max_keys = 2});
  Client& worker = load(node);
  worker.ask(claim());
  Client& other = connect(start());
  other.ask(wire::Put{"/one"});
  other.ask(wire::Put{"/p/a", "mine", /*ephemeral=*/true});
  worker.ask(wire::FinishTask{{job_, kCommitTask, 1}});
  pass(2s);
  EXPECT_THAT(shown(worker), HasSubstr("FINISHED"));
  other.close();
  pass(2s);
  EXPECT_TRUE(has(node, "/p/a") && has(node, "/p/b"));
}

TEST_F(CoreCommitTasks, AnotherAgentWritesTheKeysIfTheOneThatHeardOfSuccessDies) {
  Node& node = start();
  Client& worker = load(node);
  worker.ask(claim());
  node.reach = Reach::kLossy;
  worker.ask(wire::FinishTask{{job_, kCommitTask, 1}});
  node.reach = Reach::kStopped;
  Node& next = start();
  EXPECT_FALSE(has(next, "/p/a"));
  pass(15s);
  EXPECT_THAT(shown(connect(next)), AllOf(HasSubstr("FINISHED"), HasSubstr("attempts=3")));
  EXPECT_TRUE(has(next, "/p/a"));
}

TEST_F(CoreCommitTasks, TheLabelsNextJobWaitsForTheAbortTaskAndKeepsTheLabel) {
  Node& node = start();
  Client& worker = load(node, /*bad=*/1);
  worker.ask(submission());
  EXPECT_THAT(worker.ask(claim()), HasSubstr("task=-2 attempt=1"));
  EXPECT_EQ(worker.ask(claim()), "claim: busy");
  worker.close();

  Client& heir = connect(start());
  EXPECT_THAT(heir.ask(claim()), AllOf(HasSubstr("task=-2 attempt=2"), HasSubstr("spec")));
  wire::Claim waiting = claim();
  waiting.wait_ms.reset();
  EXPECT_EQ(heir.ask(waiting), "");
  EXPECT_THAT(heir.ask(wire::FinishTask{{job_, kAbortTask, 2}}), HasSubstr("attempt=1"));
  EXPECT_THAT(shown(heir), HasSubstr("PENDING"));
  EXPECT_THAT(shown(connect(start())), HasSubstr("PENDING"));
}

TEST_F(CoreCommitTasks, AnAbortTaskThatKeepsFailingIsGivenUpAndTheJobSaysSo) {
  Node& node = start();
  Client& worker = load(node, /*bad=*/1);
  for (int attempt = 1; attempt <= 3; ++attempt) {
    EXPECT_THAT(shown(worker), HasSubstr("aborting"));
    worker.ask(claim());
    worker.ask(wire::FailTask{{job_, kAbortTask, attempt}, "stuck"});
    pass(1s);
  }
  const std::string error = stored_job(node.agent->replica().records().first_from(Kind::kJob, {}))->info.error;
  EXPECT_THAT(error, testing::EndsWith("; then the abort task failed in attempt 3: stuck"));
  EXPECT_THAT(shown(worker), Not(HasSubstr("aborting")));
  EXPECT_FALSE(node.agent->replica().records().first_from(Kind::kTaskState, {}));
}

}  // namespace
}  // namespace muster::core
