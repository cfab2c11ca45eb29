#include <set>

#include "agent/core/model/formats/job_records.h"
#include "tests/unit/core_fixture.h"

namespace muster::core {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::Not;
using testing::SizeIs;

class CoreJobs : public CoreTest {
 protected:
  static wire::Claim claim(int handle) { return {base::LockHandle{handle}, "type", {}, /*wait_ms=*/0}; }
  wire::FinishTask finish(int task, int attempt = 1) const { return {{job_, task, attempt}}; }
  static std::size_t notes(const Node& node) {
    return node.agent->replica().records().with_prefix(Kind::kTaskState).size();
  }

  /// Submits a job, and plans that many tasks.
  void plan(Node& node, std::size_t tasks, const std::string& prefix = "/") {
    Client& planner = connect(node);
    planner.ask(wire::SubmitJob{.label = "label", .type = "type", .prefix = prefix});
    job_ = stored_job(node.agent->replica().records().first_from(Kind::kJob, {}))->info.job;
    planner.ask(claim(1));
    planner.ask(wire::Stage{.of = {job_, 0, 1}, .tasks = std::vector<wire::TaskText>(tasks, {"text"})});
    planner.ask(wire::FinishTask{{job_, 0, 1}, /*parts=*/1});
  }

  /// Resumes the worker's session with no claims on a new agent, which has planned the move before `meanwhile` runs.
  Client& resume_elsewhere(const Client& worker, const std::function<void()>& meanwhile) {
    Node& next = start();
    next.reach = Reach::kSlow;
    Client& resumed = dial(next);
    resumed.send(worker.resumption());
    serve(next);
    meanwhile();
    next.reach = Reach::kFine;
    run();
    return resumed;
  }

  base::JobId job_{};
};

TEST_F(CoreJobs, OtherWritesGoOnWhileALargeCommitIsUploaded) {
  Node& node = start({.batch_bytes = 1000});
  plan(node, 1, "/job");
  Client& worker = connect(node);
  worker.ask(claim(1));
  wire::Stage stage{{job_, 1, 1}};
  for (int row = 0; row < 100; ++row) stage.rows.push_back({std::to_string(row), std::string(500, 'v')});
  worker.ask(stage);
  node.reach = Reach::kSlow;
  worker.ask(wire::FinishTask{{job_, 1, 1}, /*parts=*/1});
  serve(node);
  run();

  Client& other = connect(node);
  other.ask(wire::Put{"/other"});
  for (int call = 0; call < 3; ++call) serve(node);
  EXPECT_THAT(other.line(), testing::StartsWith("put: at"));
  EXPECT_FALSE(has(node, "/job/99"));
  node.appends();
  node.reach = Reach::kFine;
  run();
  EXPECT_TRUE(has(node, "/job/99"));
  EXPECT_THAT(node.appends(), testing::Each(HasSubstr("committed")));
}

TEST_F(CoreJobs, TasksThatStartOrEndTogetherShareEventsAndANewAgentReadsThemBack) {
  constexpr int kTasks = 10'000;
  Node& node = start();
  plan(node, kTasks);
  const Revision planned = store_.head();
  Client& worker = connect(node);
  for (int handle = 1; handle <= kTasks; ++handle) worker.send(claim(handle));
  EXPECT_THAT(worker.heard(), testing::AllOf(SizeIs(kTasks), Each(HasSubstr("attempt=1"))));
  for (int task = 1; task <= kTasks; task += 2) worker.send(finish(task));
  EXPECT_THAT(worker.heard(), SizeIs(kTasks / 2));
  EXPECT_LT(store_.head() - planned, kTasks / 20);

  EXPECT_THAT(connect(start()).ask(wire::ShowJob{"label"}), HasSubstr("tasks_done=5000 tasks_running=5000"));
  worker.close();
  run();
  Client& heir = connect(start());
  EXPECT_THAT(heir.ask(claim(1)), HasSubstr("task=2 attempt=2"));
  EXPECT_THAT(heir.ask(finish(4)), HasSubstr("cancelled"));
}

TEST_F(CoreJobs, AgentsThatClaimAtOnceNeverGiveOutTheSameTask) {
  Node& first = start();
  plan(first, 30);
  Client* workers[] = {&connect(first), &connect(start())};
  for (Client* worker : workers) {
    for (int handle = 1; handle <= 20; ++handle) worker->send(claim(handle));
  }
  pass(1s);
  std::multiset<std::string> tasks;
  for (Client* worker : workers) {
    for (const std::string& line : worker->heard()) {
      if (const std::size_t at = line.find("task="); at != std::string::npos) {
        tasks.insert(line.substr(at, line.find(' ', at) - at));
      }
    }
  }
  EXPECT_THAT(tasks, SizeIs(30));
  EXPECT_EQ(std::ranges::adjacent_find(tasks), tasks.end());
}

TEST_F(CoreJobs, ReportsInOneBatchSeeEachOther) {
  Node& node = start();
  plan(node, 3);
  Client& worker = connect(node);
  for (const int handle : {1, 2, 3}) worker.ask(claim(handle));
  worker.send(finish(1));
  worker.send(finish(2));
  worker.send(finish(2));
  worker.send(wire::FailTask{{job_, 2, 1}});
  worker.send(wire::CancelJob{"label"});
  worker.send(finish(3));
  Lines answers = worker.heard();
  std::erase_if(answers, [](const std::string& line) { return line.starts_with("revoked"); });
  const auto refused = HasSubstr("cancelled");
  EXPECT_THAT(answers,
              testing::ElementsAre(Not(refused), Not(refused), Not(refused), refused, HasSubstr("CANCELLED"), refused));
  EXPECT_EQ(notes(node), 0);
}

TEST_F(CoreJobs, ResumingWithoutAClaimDoesNotUndoItsFinishOnTheOldAgent) {
  Node& old = start();
  plan(old, 2);
  Client& worker = connect(old);
  worker.ask(claim(1));
  Client& resumed = resume_elsewhere(worker, [&] { worker.ask(finish(1)); });
  EXPECT_THAT(resumed.ask(wire::ShowJob{"label"}), HasSubstr("tasks_done=1"));
}

TEST_F(CoreJobs, ResumingDropsAClaimThatTheOldAgentMadeMeanwhile) {
  Node& old = start();
  plan(old, 2);
  Client& worker = connect(old);
  worker.ask(claim(1));
  worker.ask(finish(1));
  Client& resumed = resume_elsewhere(worker, [&] { EXPECT_THAT(worker.ask(claim(2)), HasSubstr("task=2")); });
  EXPECT_THAT(resumed.ask(claim(3)), HasSubstr("task=2 attempt=2"));
}

TEST_F(CoreJobs, ALongPrefixDoesNotSwellAPart) {
  Node& node = start();
  const std::string prefix = '/' + std::string(1000, 'p');
  plan(node, 1, prefix);
  Client& worker = connect(node);
  worker.ask(claim(1));
  wire::Stage stage{{job_, 1, 1}};
  while (stage.rows.size() < base::kMaxPartRows) stage.rows.push_back({std::to_string(stage.rows.size())});
  worker.ask(stage);
  EXPECT_LT(node.agent->replica().records().first_from(Kind::kPart, task_prefix(job_, 1)).bytes(), base::kMiB);
  worker.ask(wire::FinishTask{stage.of, /*parts=*/1});
  pass(1s);
  EXPECT_TRUE(has(node, prefix + "/9999"));
}

TEST_F(CoreJobs, ATaskThatIsGivenBackAgainAndAgainLeavesFewNotes) {
  Node& node = start();
  plan(node, 1);
  Client& worker = connect(node);
  for (int round = 0; round < 100; ++round) {
    worker.ask(claim(1));
    worker.ask(wire::Unclaim{base::LockHandle{1}});
  }
  pass(3s);
  EXPECT_EQ(notes(node), 2);
  EXPECT_THAT(connect(start()).ask(claim(1)), HasSubstr("attempt=101"));
}

TEST_F(CoreJobs, AClaimWhoseCommitWasPrunedBeforeItsAgentSawItStillReachesItsWorker) {
  Client& submitter = connect(start({.event_retention = 100ms}));
  Node& node = start();
  Client& worker = connect(node, 60s);
  submitter.ask(wire::SubmitJob{"label", "type"});
  worker.ask(wire::Get{"/"});

  node.reach = Reach::kLossy;
  worker.ask(wire::Claim{base::LockHandle{1}, "type"});
  const Revision claimed = store_.head();
  submitter.ask(wire::Put{"/later"});
  pass(5s);
  ASSERT_GT(store_.oldest(), claimed);

  node.reach = Reach::kFine;
  pass(2s);
  EXPECT_THAT(worker.line(), HasSubstr("attempt=1"));
}

TEST_F(CoreJobs, AJobTimesOutThoughTheDatabasesClockWentBackBeforeItsAgentStarted) {
  Node& first = start();
  connect(first).ask(wire::SubmitJob{.label = "label", .type = "type", .job_timeout_ms = 2000});
  first.reach = Reach::kStopped;
  store_.now_ms -= to_ms(1h);

  Client& client = connect(start());
  pass(3s);
  EXPECT_THAT(client.ask(wire::ShowJob{"label"}), HasSubstr("CANCELLED"));
}

TEST_F(CoreJobs, OneTypesBacklogRefusesOnlyThatType) {
  Client& client = connect(start());
  for (int job = 0; job < 1000; ++job) client.send(wire::SubmitJob{.label = std::to_string(job), .type = "stuck"});
  EXPECT_THAT(client.heard(), Each(HasSubstr("PENDING")));
  EXPECT_EQ(client.ask(wire::SubmitJob{.label = "more", .type = "stuck"}), "job_submit: limit");
  EXPECT_THAT(client.last_error.message, HasSubstr("'stuck'"));
  EXPECT_THAT(client.ask(wire::SubmitJob{.label = "other", .type = "other"}), HasSubstr("PENDING"));
}

TEST_F(CoreJobs, AJobWithAStateFromALaterReleaseIsKeptReportedOnceAndLeftAlone) {
  Node& node = start();
  plan(node, 1);
  const Record readable = node.agent->replica().records().first_from(Kind::kJob, {});
  std::string value(readable.value());
  value.replace(value.find("LOADING"), 7, "DREAMED");
  for (int times = 0; times < 2; ++times) plant({Kind::kJob, readable.key(), value}, Action::kUpdate);
  const Revision planted = store_.head();
  pass(5s);
  EXPECT_THAT(warnings_, testing::ElementsAre(HasSubstr("cannot read")));

  for (Node* each : {&node, &start()}) {
    Client& client = connect(*each);
    EXPECT_EQ(client.ask(claim(1)), "claim: busy");
    EXPECT_EQ(client.ask(wire::SubmitJob{.label = "label", .type = "other"}), "job_submit: condition");
    EXPECT_EQ(client.ask(wire::ListJobs{}), "job_list");
  }
  EXPECT_EQ(store_.head(), planted);

  plant({Kind::kJob, readable.key(), readable.value()}, Action::kUpdate);
  pass(2s);
  EXPECT_THAT(connect(node).ask(claim(1)), HasSubstr("task=1 attempt=1"));
}

TEST_F(CoreJobs, NoRecordOfAnyKindStopsAnAgentWhateverItHolds) {
  Node& node = start();
  plan(node, 1);
  const std::string task = task_prefix(job_, 9);
  const AuthorPtr garbled = std::make_shared<const Author>(Author{.json = R"({"name":1})"});
  for (int kind = 9; kind >= 1; --kind) {
    for (const std::string& key : {std::string(), task, task + task}) {
      for (const char* text : {"", "{}", "\x81\xa1i\x09", R"({"limit":"many","rows":[]})"}) {
        plant({static_cast<Kind>(kind), key, text, text, SessionId{77}, garbled}, Action::kUpdate);
        pass(1s);
      }
    }
  }
  for (Node* each : {&node, &start()}) {
    Client& client = connect(*each);
    EXPECT_THAT(client.ask(wire::Put{"/k"}), testing::StartsWith("put: at"));
    EXPECT_EQ(client.ask(wire::Sessions{}).find("internal"), std::string::npos);
    EXPECT_THAT(client.ask(wire::ListJobs{}), testing::StartsWith("job_list"));
  }
  EXPECT_EQ(AuthorTable().intern(garbled->json)->name, "(unreadable)");
}

TEST_F(CoreJobs, AReplacingJobThatStagesNothingEmptiesItsPrefixOnlyIfItSaidSo) {
  Node& node = start();
  Client& client = connect(node);
  client.ask(wire::Put{"/p/k"});
  for (const bool all : {false, true}) {
    client.ask(wire::SubmitJob{.label = all ? "a" : "b", .type = "type", .prefix = "/p", .replace = true, .all = all});
    job_ = stored_job(node.agent->replica().records().first_from(Kind::kJob, {}))->info.job;
    client.ask(claim(1));
    client.ask(finish(0));
    pass(100ms);
    EXPECT_THAT(client.ask(wire::ShowJob{.job = job_}), HasSubstr(all ? "FINISHED" : "CANCELLED"));
    EXPECT_EQ(has(node, "/p/k"), !all);
  }
}

}  // namespace
}  // namespace muster::core
