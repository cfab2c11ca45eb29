// Jobs while workers and agents die.
#include <atomic>
#include <deque>
#include <random>

#include "libclient/wire/job_messages.h"
#include "libclient/wire/session_messages.h"
#include "tests/jobs/fixture.h"
#include "tests/support/raw_client.h"

namespace muster::test {
namespace {

class JobFault : public JobTest {
 protected:
  /// Claims a task with no library in between, and stages the key "stale".
  static base::Attempt claim_raw(RawClient& raw) {
    EXPECT_TRUE(raw.call(wire::Hello{.name = "raw"}));
    const base::Attempt of = raw.call(wire::Claim{.handle = base::LockHandle{1}, .type = "t"})->of;
    EXPECT_TRUE(raw.call(wire::Stage{.of = of, .rows = {{"stale", "1"}}}));
    return of;
  }

  /// MUSTER_TEST_SEED replays the choices, though not the timing.
  static unsigned seed() {
    const char* given = std::getenv("MUSTER_TEST_SEED");
    return given != nullptr ? std::stoul(given) : std::random_device()();
  }

  const unsigned seed_ = seed();
  const testing::ScopedTrace trace_{__FILE__, __LINE__, "MUSTER_TEST_SEED=" + std::to_string(seed_)};
  std::mt19937 random_{seed_};
};

TEST_F(JobFault, DeadWorkersTaskIsOfferedAgainWithoutItsWrites) {
  begin(1);
  RawClient doomed(agent_.socket());
  claim_raw(doomed);
  doomed.close();
  const Task task(client_, "t");
  // Far less than the dead worker's session timeout.
  EXPECT_EQ(task.claim(15s).or_throw()->task->attempt, 2);
  complete(task, {{"fresh", "1"}});
  ASSERT_EQ(state(), "FINISHED");
  EXPECT_EQ(keys_of(client_, "/"), Lines{"/fresh"});
}

TEST_F(JobFault, OldAttemptsReportsAfterItsSuccessorFinishedChangeNothing) {
  begin(2);
  RawClient old(agent_.socket());
  const base::Attempt of = claim_raw(old);
  const Task other = claim(client_);
  ASSERT_TRUE(old.call(wire::Unclaim{base::LockHandle{1}}));
  complete(claim(client_), {{"fresh", "1"}});

  EXPECT_EQ(old.call(wire::FailTask{.of = of, .error = "late", .fatal = true}).error().code, base::Code::kCancelled);
  EXPECT_EQ(old.call(wire::FinishTask{.of = of, .parts = 1, .bad = 9}).error().code, base::Code::kCancelled);
  EXPECT_EQ(old.call(wire::Stage{.of = of, .rows = {{"late", "1"}}}).error().code, base::Code::kCancelled);
  complete(other, {});
  ASSERT_EQ(state(), "FINISHED");
  EXPECT_EQ(keys_of(client_, "/"), Lines{"/fresh"});
}

TEST_F(JobFault, RepeatedReportsCountOnce) {
  begin(2);
  RawClient raw(agent_.socket());
  const base::Attempt of = claim_raw(raw);
  EXPECT_TRUE(raw.call(wire::Stage{.of = of, .rows = {{"stale", "1"}}}));
  for (int time = 0; time < 2; ++time) EXPECT_TRUE(raw.call(wire::FinishTask{.of = of, .parts = 1, .good = 1}));
  EXPECT_EQ(show()->job->good, 1);
  EXPECT_EQ(show()->job->staged, 1);
}

TEST_F(JobFault, JobThatTimesOutWhileAllWorkersAreBusyStaysCancelled) {
  begin(1, {}, "busy");
  const Task worker = claim(client_);
  ASSERT_OK(jobs_.submit("j", "t", {.job_timeout_ms = 50}));
  ASSERT_EQ(state(), "CANCELLED timeout");
  complete(worker, {});
  EXPECT_THAT(worker.claim(0ms), Is(MUSTER_BUSY));
  EXPECT_EQ(state(), "CANCELLED timeout");
}

TEST_F(JobFault, SubmitCancelSubmitCancelBothCancelsWork) {
  const std::int64_t first = begin(1);
  EXPECT_EQ(jobs_.cancel("j").or_throw()->job->id, first);
  const std::int64_t second = begin(1);
  EXPECT_NE(second, first);
  EXPECT_EQ(jobs_.cancel("j").or_throw()->job->id, second);
  EXPECT_EQ(state(MUSTER_JOB_FINISHED, first), "CANCELLED user");
  EXPECT_EQ(state(MUSTER_JOB_FINISHED, second), "CANCELLED user");
}

TEST_F(JobFault, KillingEveryAgentBetweenCommittedAndVisibleStillFinishesWithTheDataOnce) {
  Transcript heard;
  Transcript events;
  AgentProcess silent(url_);
  begin(1);
  const Subscription subscription = jobs_.subscribe("j", callbacks(heard));
  const Watch watch = client_.watch("/", events.events());
  const Task task = claim(client_);
  silent.kill();
  complete(task, {{"a", "1"}});
  ASSERT_EQ(state(MUSTER_JOB_COMMITTED), "COMMITTED");
  agent_.kill();
  agent_.start();

  // The other agent never comes back, and is not waited for beyond 10 s.
  EXPECT_EQ(state(), "FINISHED");
  EXPECT_EQ(heard.wait(2), (Lines{"committed", "visible"}));
  ASSERT_OK(client_.put("/z", "end"));
  EXPECT_EQ(events.wait(2), (Lines{"add /a=1", "add /z=end"}));
}

TEST_F(JobFault, CancelTimeoutAndRestartRacingTheCommitGiveNothingOrEverything) {
  const AgentProcess far(url_);
  const Jobs rival(connect(far));
  for (int round = 0; round < 9; ++round) {
    const std::string path = "/r" + std::to_string(round);
    const std::int64_t timeout_ms = round % 3 == 1 ? std::uniform_int_distribution(5, 65)(random_) : 0;
    const std::int64_t job =
        jobs_.submit(path, "t", {.prefix = path.c_str(), .job_timeout_ms = timeout_ms}).or_throw()->job->id;
    const Task task(client_, "t", {.job = job});
    // A timeout may come at any of these steps.
    if (task.claim() && task.plan({"work"}) && task.finish() && task.claim() && stage(task, {{"a", "1"}, {"b", "2"}})) {
      task.finish({}, {.done = [](const muster_result& /*either*/) {}});
    }
    std::this_thread::sleep_for(std::chrono::microseconds(random_() % 8000));
    if (round == 2) agent_.restart();
    const Result cancel = round % 3 == 1 ? jobs_.show(job) : rival.cancel(job);

    const bool committed = commits(job);
    EXPECT_EQ(keys_of(client_, path).size(), committed ? 2 : 0);
    EXPECT_THAT(cancel, Is(committed && round % 3 != 1 ? MUSTER_CONDITION : MUSTER_OK));
  }
}

TEST_F(JobFault, HundredThousandKeysAppearAtOnceWhileWorkersAndAgentsAreKilled) {
  constexpr std::size_t kKeys = 100'000;
  constexpr int kTasks = 20;
  std::deque<AgentProcess> others;
  const std::array agents{&agent_, &others.emplace_back(url_), &others.emplace_back(url_)};
  // The last task waits for the word, so that the job is still loading at every kill but the last.
  directory_.write("run", R"(read -r task; [ "$task" != 20 ] || until [ -e go ]; do sleep 0.05; done
      seq -f "{\"key\":\"$task/%g\",\"value\":\"v\"}" 5000)");
  std::array<std::optional<Process>, 3> workers;
  const auto start_worker = [&](std::size_t host) {
    workers.at(host).emplace(
        shell("exec muster job work t --plan 'seq 20' --run 'sh run' --socket " + agents.at(host)->socket()));
  };

  std::atomic<int> empty_reads = 0;
  std::deque<std::jthread> readers;
  for (const AgentProcess* agent : agents) {
    readers.emplace_back([&, reader = connect(*agent)](const std::stop_token& stop) {
      for (std::size_t seen = 0; seen == 0 && !stop.stop_requested(); std::this_thread::sleep_for(10ms)) {
        const auto count = [&](const muster_entry& /*entry*/) { ++seen; };
        if (!reader.list("/big", count, {.flags = MUSTER_CACHED | MUSTER_KEYS_ONLY})) seen = 0;
        EXPECT_THAT(seen, testing::AnyOf(0, kKeys));
        empty_reads += seen == 0 ? 1 : 0;
      }
    });
  }

  ASSERT_OK(jobs_.submit("j", "t", {.prefix = "/big", .max_attempts = 100}));
  for (std::size_t host = 0; host < agents.size(); ++host) start_worker(host);
  const auto kill_agent = [&] {
    AgentProcess& victim = *agents.at(random_() % agents.size());
    victim.kill();
    victim.start();
  };
  for (int round = 0; round < 6; ++round) {
    ASSERT_TRUE(eventually([&] { return show()->job->tasks_done >= 2 * round; }, 2 * kPatience));
    std::this_thread::sleep_for(milliseconds(random_() % 50));
    round % 3 == 0 ? kill_agent() : start_worker(random_() % workers.size());
  }
  directory_.write("go", "");
  ASSERT_TRUE(eventually([&] { return show()->job->tasks_done == kTasks; }, 2 * kPatience));
  kill_agent();

  ASSERT_EQ(state(), "FINISHED");
  for (const AgentProcess* agent : agents) {
    std::size_t seen = 0;
    ASSERT_OK(connect(*agent).list("/big", [&](const muster_entry& /*entry*/) { ++seen; }, {.flags = MUSTER_CACHED}));
    EXPECT_EQ(seen, kKeys);
  }
  EXPECT_EQ(show()->job->good, kKeys);
  EXPECT_GT(empty_reads, 0);
}

}  // namespace
}  // namespace muster::test
