// The comparison with the peers.
#include <thread>

#include "tests/bench/workload.h"
#include "tests/bench/workloads/coordination.h"
#include "tests/bench/workloads/keys.h"

namespace muster::bench {
namespace {

Timing time_op(Trial& trial, const Keys& keys, Shape shape, Op op) {
  return op == Op::kPut ? time_puts(trial, keys, shape) : time_gets(trial, keys, shape, op);
}

double best_rate_of_256(Trial& trial, const Keys& keys, Op op) {
  double best = 0;
  for (const Shape shape : trial.system().traits().shapes_of_256) {
    best = std::max(best, time_op(trial, keys, shape, op).rate());
  }
  return best;
}

auto one_at_a_time(Op op) {
  return [=](Trial& trial) -> Figures {
    trial.serve();
    return {time_op(trial, preload(trial), {1, 1}, op).median.count()};
  };
}

/// The processor time is the server's, which for Muster is the agent's and the database's together.
Figures lone_put(Trial& trial) {
  trial.serve();
  const Timing timing = time_puts(trial, preload(trial), {1, 1});
  const Cost& cost = *trial.outcome().cost;
  return {timing.median.count(), (cost.server.cores + cost.database.cores) / timing.rate()};
}

auto from_64_clients(Op op, std::size_t agents = 1) {
  return [=](Trial& trial) -> Figures {
    trial.serve({.agents = trial.scaled(agents, std::min<std::size_t>(agents, 3))});
    return {time_op(trial, preload(trial), {64, 1}, op).rate()};
  };
}

auto adds_from_64_clients(std::size_t agents) {
  return [=](Trial& trial) -> Figures {
    trial.serve({.agents = agents});
    return {time_adds(trial, 64).rate()};
  };
}

auto with_256_in_flight(Op op) {
  return [=](Trial& trial) -> Figures {
    trial.serve();
    return {best_rate_of_256(trial, preload(trial), op)};
  };
}

Figures batching_gain(Trial& trial) {
  trial.serve();
  const Keys keys = preload(trial);
  const double alone = time_puts(trial, keys, {1, 1}).rate();
  return {time_puts(trial, keys, {1, 256}).rate() / alone};
}

auto put_to_watcher(std::size_t agents) {
  return [=](Trial& trial) -> Figures {
    trial.serve({.agents = agents});
    return {time_put_to_watcher(trial).count()};
  };
}

Figures fan_out(Trial& trial) {
  trial.serve();
  return {time_fan_out(trial, trial.scaled(200, 4))};
}

Figures put_to_50_sidecars(Trial& trial) {
  const std::size_t watchers = trial.scaled(50, 2);
  trial.serve({.agents = 1 + watchers});
  return {time_put_to_watcher(trial, watchers).count()};
}

Figures memory_and_restart(Trial& trial) {
  Server& server = trial.serve({.cold = true});
  const auto settled_mib = [&] {
    std::this_thread::sleep_for(trial.warm_up());
    return std::pair(memory_mib(server.pids()), memory_mib(server.database_pids()));
  };
  const auto [idle, database_idle] = settled_mib();
  const Keys keys = preload(trial, make_keys(trial.scaled(100'000)));
  const auto [full, database_full] = settled_mib();

  const Seconds restart = sample(trial, [&] {
    server.stop();
    const auto start = Clock::now();
    server.start();
    await_first_write(trial.system(), server);
    return Clock::now() - start;
  });
  const auto driver = trial.driver();
  check(stamp_of(driver->call(driver->connect(), Op::kGet, keys.back())) == keys.size() - 1, "a restart lost a key");
  const double none = std::numeric_limits<double>::quiet_NaN();
  const bool has_database = database_idle > 0;
  return {idle, full, has_database ? database_idle : none, has_database ? database_full : none, restart.count()};
}

Figures command_line(Trial& trial) {
  const Server& server = trial.serve();
  const std::string key = make_keys(1)[0];
  const std::string value = make_value();
  if (server.command(key, nullptr).empty()) return {};
  const Seconds put = sample(trial, [&] { return time_process(server.command(key, &value)).first; });
  const Seconds get = sample(trial, [&] {
    const auto [elapsed, output] = time_process(server.command(key, nullptr));
    check(output.starts_with(value), "the command printed the wrong value");
    return elapsed;
  });
  return {get.count(), put.count()};
}

}  // namespace

void rehearse(Trial& trial) {
  trial.serve();
  const Keys keys = preload(trial);
  for (const Op op : {Op::kGet, Op::kPut}) best_rate_of_256(trial, keys, op);
}

Suite main_suite() {
  using enum Unit;
  const std::vector<Kind> all{Kind::kMuster, Kind::kPeer};
  const std::vector<Kind> any_client{Kind::kMuster, Kind::kOtherClient, Kind::kPeer};
  std::vector<Workload> workloads{
      {"put-1",
       any_client,
       {{"durable put, one at a time, median", kSeconds}, {"the servers' CPU for each such put", kSeconds}},
       lone_put},
      {"put-64", any_client, {{"durable put, 64 clients", kRate}}, from_64_clients(Op::kPut)},
      {"put-256", any_client, {{"durable put, 256 in flight", kRate}}, with_256_in_flight(Op::kPut)},
      {"put-3-agents", all, {{"durable put, 64 clients over 3 agents", kRate}}, from_64_clients(Op::kPut, 3), "put-64"},
      {"put-16-agents",
       all,
       {{"durable put, 64 clients over 16 agents", kRate}},
       from_64_clients(Op::kPut, 16),
       "put-64"},
      {"add-64", {Kind::kMuster}, {{"add to one counter, 64 clients", kRate}}, adds_from_64_clients(1)},
      {"add-3-agents",
       {Kind::kMuster},
       {{"add to one counter, 64 clients over 3 agents", kRate}},
       adds_from_64_clients(3)},
      {"batching", {Kind::kMuster}, {{"256 puts in flight against one", kGain}}, batching_gain},
      {"get-1", any_client, {{"linearizable get, one at a time, median", kSeconds}}, one_at_a_time(Op::kGet)},
      {"get-64", any_client, {{"linearizable get, 64 clients", kRate}}, from_64_clients(Op::kGet)},
      {"get-256", any_client, {{"linearizable get, 256 in flight", kRate}}, with_256_in_flight(Op::kGet)},
      {"cached-1", any_client, {{"cached get, one at a time, median", kSeconds}}, one_at_a_time(Op::kCachedGet)},
      {"cached-256", any_client, {{"cached get, 256 in flight", kRate}}, with_256_in_flight(Op::kCachedGet)},
      {"watch-1", all, {{"put to watcher, median", kSeconds}}, put_to_watcher(1)},
      {"watch-2-agents", all, {{"put to watcher across 2 agents, median", kSeconds}}, put_to_watcher(2), "watch-1"},
      {"watch-200", all, {{"one writer, 200 watchers, events", kRate}}, fan_out},
      {"watch-50-agents",
       all,
       {{"put to the last of 50 watchers, an agent each, median", kSeconds}},
       put_to_50_sidecars},
  };
  std::ranges::move(lock_workloads("lock", Kind::kPeer), std::back_inserter(workloads));
  workloads.insert(workloads.end(),
                   {{"cli",
                     all,
                     {{"get by command, whole process", kSeconds}, {"put by command, whole process", kSeconds}},
                     command_line},
                    {"restart",
                     all,
                     {{"server memory, idle", kMib},
                      {"server memory, 100,000 keys", kMib},
                      {"database memory, idle", kMib},
                      {"database memory, 100,000 keys", kMib},
                      {"restart with 100,000 keys, to the first write", kSeconds}},
                     memory_and_restart}});
  return {"main", "Against the peers", true, std::move(workloads)};
}

}  // namespace muster::bench
