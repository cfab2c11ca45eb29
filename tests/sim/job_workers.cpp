#include "tests/sim/job_workers.h"

namespace muster::sim {

void JobWorkers::start(ClientProcess& client, base::JobId job) {
  for (int count = in_step_ ? 3 : 1; count > 0; --count) {
    const wire::Claim request{.type = std::string(kJobType),
                              .job = job,
                              .commit = closes_jobs_ && !misbehaves(3),
                              .abort = closes_jobs_ && !misbehaves(3)};
    Worker& worker = workers_.emplace_back(Worker{client, request});
    worker.handle = client.session().tasks().open(request, [this, &worker] { move_on(worker); });
    claim(worker);
  }
}

Duration JobWorkers::pause_up_to(Duration longest) {
  constexpr Duration kStep = 200ms;
  const Duration pause = world_.random.up_to(longest);
  return in_step_ ? pause / kStep * kStep + kStep - world_.scheduler.now().time_since_epoch() % kStep : pause;
}

void JobWorkers::wind_down(ClientProcess& client) {
  winding_down_ = true;
  start(client);
}

void JobWorkers::claim(Worker& worker) {
  client::Session& session = worker.client.session();
  const client::Time wait_until = misbehaves(3) ? session.now() + world_.random.up_to(2s) : client::kNever;
  const client::Time deadline = session.now() + world_.random.up_to(2s);
  session.tasks().claim(worker.handle, wait_until, deadline, [this, &worker](const auto& reply) {
    if (reply) {
      worker.attempt = &checks_.claimed(worker.request, *reply);
      if (reply->of.task == base::kCommitTask && misbehaves(2)) race_the_commit(reply->of);
      return proceed(worker, reply->of.task < 0 ? &JobWorkers::conclude : &JobWorkers::stage);
    }
    if (reply.error().code != base::Code::kCancelled) worker.client.later(50ms, [this, &worker] { claim(worker); });
  });
}

void JobWorkers::proceed(Worker& worker, void (JobWorkers::*step)(Worker&)) {
  const Duration pause = pause_up_to(misbehaves(6) ? 2 * worker.client.timeout : 200ms);
  worker.client.later(pause, [this, &worker, step, attempt = worker.attempt] {
    if (attempt != nullptr && worker.attempt == attempt) (this->*step)(worker);
  });
}

wire::Stage JobWorkers::make_batch(const JobChecks::Attempt& attempt) {
  Random& random = world_.random;
  const std::string mark = fmt::format("{}@{}", attempt.of.task, attempt.claim.revision());
  wire::Stage batch;
  for (std::size_t left = random.below(in_step_ ? 10 : 4); left > 0; --left) {
    const std::string text = fmt::format("{}.{}", mark, random.below(1000));
    if (attempt.of.task == 0) {
      batch.tasks.push_back({text});
    } else {
      const std::string key = random.one_in(20) ? "ephemeral" : random.pick({"a", "b", "a/a"});
      batch.rows.push_back({key, random.one_in(4) ? std::string(kPlainValue) : text, random.one_in(5)});
    }
  }
  // The library starts another part only when one is full. The later row wins, so no large value is published.
  if (attempt.of.task > 0 && world_.scenario.socket_bytes > 100'000 && random.one_in(30)) {
    batch.rows.push_back({"a", std::string(base::kMaxValueBytes, 'x')});
    batch.rows.push_back({"a", mark + std::string(base::kMaxKeyBytes, '.')});
    world_.scheduler.count("tasks of several parts");
  }
  return batch;
}

void JobWorkers::stage(Worker& worker) {
  wire::Stage& staged = worker.attempt->staged;
  wire::Stage batch = make_batch(*worker.attempt);
  std::ranges::copy(batch.rows, std::back_inserter(staged.rows));
  std::ranges::copy(batch.tasks, std::back_inserter(staged.tasks));
  worker.client.session().tasks().stage(worker.handle, std::move(batch), [this, &worker](const auto& /*outcome*/) {
    proceed(worker, world_.random.one_in(4) ? &JobWorkers::stage : &JobWorkers::conclude);
  });
}

void JobWorkers::conclude(Worker& worker) {
  client::Tasks& tasks = worker.client.session().tasks();
  JobChecks::Attempt& attempt = *worker.attempt;
  if (misbehaves(10)) {
    tasks.release(worker.handle);
    return move_on(worker);
  }
  const bool closing = attempt.of.task < 0;
  if (misbehaves(closing ? 3 : 8)) {
    attempt.failed = true;
    attempt.failed_fatally = world_.random.one_in(closing ? 2 : 8);
    return tasks.fail(worker.handle, {.error = "it went wrong", .fatal = attempt.failed_fatally},
                      [this, &worker](const auto& /*outcome*/) { move_on(worker); });
  }
  attempt.report = wire::FinishTask{.good = std::ssize(attempt.staged.rows)};
  // Exactly the ratio 0.29, where 100 times the nearest double falls short of 29.
  if (attempt.of.task > 0 && world_.random.one_in(6)) attempt.report = wire::FinishTask{.good = 71, .bad = 29};
  tasks.finish(worker.handle, *attempt.report, [this, &worker, &attempt](const auto& reply) {
    if (reply) checks_.finished(attempt);
    move_on(worker);
  });
  if (attempt.of.task > 0 && misbehaves(2)) race_the_commit(attempt.of);
  // Its parts are then left for the next attempt to clear away.
  if (misbehaves(10)) {
    worker.client.later(world_.random.up_to(world_.scenario.latency), [&worker, &tasks, &attempt] {
      if (worker.attempt == &attempt) tasks.release(worker.handle);
    });
  }
}

/// Has some client write one of the job's keys at about the time when the job may commit. During the commit task it
/// makes the key ephemeral, which until then would have cancelled the job.
void JobWorkers::race_the_commit(const base::Attempt& of) {
  const std::optional<core::JobSummary> job = job_at(world_.ledger.head(), of.job);
  if (!job) return;
  ClientProcess& rival = *world_.random.pick(world_.active_clients());
  const wire::Put put{job->prefix + world_.random.pick({"/a", "/b"}), std::string(kPlainValue),
                      of.task == base::kCommitTask};
  rival.later(world_.random.up_to(4 * world_.scenario.latency),
              [&rival, put] { rival.session().submit(put, rival.session().now() + 1s, client::kIgnore); });
}

void JobWorkers::move_on(Worker& worker) {
  const JobChecks::Attempt* attempt = std::exchange(worker.attempt, nullptr);
  if (attempt == nullptr) return;
  ClientProcess& client = worker.client;
  client.later(pause_up_to(100ms), [this, &worker] { claim(worker); });
  if (misbehaves(3)) client.later(world_.random.up_to(1s), [this, &client, attempt] { report_late(client, *attempt); });
}

/// The library would not send these, but a client in another language might.
void JobWorkers::report_late(ClientProcess& client, const JobChecks::Attempt& attempt) {
  // After lost commits, an attempt can have the number of one that was lost.
  if (world_.scenario.has(Fault::kRewind) || world_.scenario.has(Fault::kFailover) || checks_.stands(attempt)) return;
  client::Session& session = client.session();
  const client::Time deadline = session.now() + 1s;
  wire::Stage late{.of = attempt.of};
  attempt.of.task == 0 ? late.tasks.push_back({"late"}) : late.rows.push_back({"late", "late"});
  session.submit(late, deadline, client::kIgnore);
  if (world_.random.one_in(2)) {
    session.submit(wire::FinishTask{.of = attempt.of, .parts = 1, .bad = 1000}, deadline, client::kIgnore);
  } else {
    session.submit(wire::FailTask{.of = attempt.of, .fatal = true}, deadline, client::kIgnore);
  }
  world_.scheduler.count("late reports");
}

}  // namespace muster::sim
