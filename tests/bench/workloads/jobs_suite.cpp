// Load jobs, and a job queue on the same database to compare with.
#include <fmt/format.h>

#include <csignal>
#include <future>
#include <thread>

#include "muster.hpp"
#include "tests/bench/workload.h"
#include "tests/bench/workloads/coordination.h"
#include "tests/bench/workloads/jobs.h"
#include "tests/bench/workloads/keys.h"
#include "tests/bench/workloads/table_load.h"
#include "tests/support/temp_dir.h"

namespace muster::bench {
namespace {

Config job_config(const std::string& socket, unsigned flags = 0) {
  return {.socket_path = socket, .timeout = kJobPatience, .flags = flags};
}

void check_loaded(const muster::Client& client, std::size_t expected) {
  std::size_t found = 0;
  const auto count = [&](const muster_entry& entry) {
    found += entry.value.size == kValueBytes && stamp_of(view(entry.value)) == found;
  };
  client.list("/bench", count, {.flags = MUSTER_CACHED}).or_throw();
  check(found == expected, "a finished job's keys are not all there");
}

Figures load_by_library(Trial& trial) {
  constexpr std::size_t kTasks = 4;
  const muster::Client client(job_config(trial.serve().addresses()[0]));
  const Keys keys = make_keys(trial.scaled(100'000));
  std::vector<std::string> values(keys.size(), make_value());
  std::vector<std::vector<muster_row>> rows(kTasks);
  for (std::size_t index = 0; index < keys.size(); ++index) {
    rows[index % kTasks].push_back({keys[index].c_str(), bytes(stamp(values[index], index))});
  }
  const auto work = [&] {
    const Task task(client, kJobType);
    const auto& mine = rows.at(task.claim(kJobPatience).or_throw()->task->number - 1);
    task.stage(mine).or_throw();
    task.finish({.good = std::ssize(mine)}).or_throw();
  };
  const Timing timing = trial.metered([&] {
    const auto start = Clock::now();
    submit_and_plan(client, "keys", kTasks);
    std::vector<std::future<void>> workers(kTasks);
    for (auto& worker : workers) worker = std::async(std::launch::async, work);
    for (auto& worker : workers) worker.get();
    await_finished(client, "keys");
    return Timing{keys.size(), Clock::now() - start};
  });
  check_loaded(client, keys.size());
  return {timing.elapsed.count()};
}

Figures load_by_command(Trial& trial) {
  const std::string socket = trial.serve().addresses()[0];
  const Keys keys = make_keys(trial.scaled(100'000));
  std::string value = make_value();
  std::string lines;
  for (std::size_t index = 0; index < keys.size(); ++index) {
    lines += fmt::format("{{\"key\":\"{}\",\"value\":\"{}\"}}\n", keys[index], stamp(value, index));
  }
  const test::TempDir directory;
  const test::Command load{
      .args = {test::built("muster"), "load", "--socket", socket, directory.write("keys.jsonl", lines)}};
  const Timing timing = trial.metered([&] {
    const auto start = Clock::now();
    test::run_checked(load, kJobPatience);
    return Timing{keys.size(), Clock::now() - start};
  });
  check_loaded(muster::Client(job_config(socket)), keys.size());
  return {timing.elapsed.count()};
}

/// How long after `cause` begins a worker that is already waiting has a task. The worker then finishes it.
Seconds time_to_start(const muster::Client& worker, std::int64_t attempt, const std::function<void()>& cause) {
  const Task task(worker, kJobType);
  const auto claimed = std::make_shared<std::promise<std::pair<Clock::time_point, std::int64_t>>>();
  const auto on_claim = [claimed](const muster_result& result) {
    claimed->set_value({Clock::now(), result.task != nullptr ? result.task->attempt : 0});
  };
  task.claim(kJobPatience, {.done = on_claim}).or_throw();
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  const auto start = Clock::now();
  cause();
  const auto [time, found] = claimed->get_future().get();
  check(found == attempt && time > start, "the waiting worker did not get the attempt that was due");
  task.finish().or_throw();
  return time - start;
}

Figures waiting_worker(Trial& trial) {
  const Config config = job_config(trial.serve().addresses()[0]);
  const muster::Client worker(config);
  const Jobs jobs{muster::Client(config)};
  int count = 0;
  const auto submit = [&] { jobs.submit(std::to_string(++count), kJobType).or_throw(); };
  return {sample(trial, [&] { return time_to_start(worker, 1, submit); }).count()};
}

Figures killed_worker(Trial& trial) {
  const std::string socket = trial.serve().addresses()[0];
  const muster::Client client(job_config(socket));
  int count = 0;
  const auto once = [&] {
    const std::string label = std::to_string(++count);
    submit_and_plan(client, label, 1);
    const auto victim = start_victim({"--hold-task", socket});
    const Seconds time = time_to_start(client, 2, [&] { victim->signal(SIGKILL); });
    await_finished(client, label);
    return time;
  };
  return {sample(trial, once).count()};
}

Timing run_empty_tasks(Trial& trial, std::size_t count, std::size_t handles) {
  const std::string socket = trial.server().addresses()[0];
  const std::string label = std::to_string(handles);
  const muster::Client submitter(job_config(socket));
  submit_and_plan(submitter, label, count);

  const auto driver = trial.driver();
  const muster::Client worker(job_config(socket, MUSTER_NO_THREAD));
  driver->on_readable(muster_fd(worker.native()), [&] { muster_process(worker.native()); });
  const auto then = [&](auto next) {
    return Options{.done = [&driver, next](const muster_result& result) {
      if (result.status != MUSTER_OK) driver->fail(result.message);
      if (!driver->stopped()) next();
    }};
  };
  std::deque<Task> tasks;
  while (tasks.size() < handles) tasks.emplace_back(worker, kJobType);
  Loop loop(*driver, handles, [&](const Loop::Lane& lane) {
    const auto finish = [&] {
      const Result sent = tasks[lane.index].finish({}, then([&] { lane.done({}); }));
      if (!sent) driver->fail(sent.message());
    };
    const Result sent = tasks[lane.index].claim(kJobPatience, then(finish));
    if (!sent) driver->fail(sent.message());
  });
  return trial.metered([&] {
    const auto start = Clock::now();
    loop.run_rounds(count);
    const Result ended = await_finished(submitter, label);
    check(std::cmp_equal(ended->job->tasks_done, count), "the job finished without all its tasks");
    return Timing{count, Clock::now() - start};
  });
}

Figures empty_tasks(Trial& trial) {
  Server& server = trial.serve();
  const std::size_t count = trial.scaled(50'000);
  if (const auto* queue = dynamic_cast<const JobQueue*>(&trial.system())) {
    return {Timing{count, queue->time_empty_tasks(server, count)}.rate()};
  }
  const double few = run_empty_tasks(trial, count, 256).rate();
  return {std::max(few, run_empty_tasks(trial, count, 2000).rate())};
}

}  // namespace

void hold_task(const std::string& address) {
  const Task task(muster::Client(job_config(address)), kJobType);
  task.claim(kJobPatience).or_throw();
  await_death();
}

Suite jobs_suite() {
  using enum Unit;
  const std::vector<Kind> muster{Kind::kMuster};
  std::vector<Workload> workloads{
      {"job-keys", muster, {{"100,000 keys to FINISHED, by library", kSeconds}}, load_by_library},
      {"job-load", muster, {{"100,000 keys to FINISHED, by muster load", kSeconds}}, load_by_command},
      {"job-start", muster, {{"submit to a waiting worker's start", kSeconds}}, waiting_worker},
      {"job-kill", muster, {{"kill -9 of a worker to the next start", kSeconds}}, killed_worker},
      {"job-tasks", {Kind::kMuster, Kind::kJobQueue}, {{"empty tasks", kRate}}, empty_tasks},
      table_load(),
  };
  return {"jobs", "Jobs", true, std::move(workloads)};
}

}  // namespace muster::bench
