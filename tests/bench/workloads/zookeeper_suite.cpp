// The same ZooKeeper client against ZooKeeper, and against Muster's ZooKeeper port.
#include <fmt/format.h>

#include <thread>

#include "tests/bench/workload.h"
#include "tests/bench/workloads/coordination.h"
#include "tests/bench/workloads/keys.h"

namespace muster::bench {
namespace {

using TimeNodes = Timing (*)(Trial&, const Keys&, Shape);

Timing time_node_writes(Trial& trial, const Keys& keys, Shape shape) { return time_puts(trial, keys, shape); }

Timing time_node_reads(Trial& trial, const Keys& keys, Shape shape) {
  return time_gets(trial, keys, shape, Op::kCachedGet);
}

Timing time_node_creates(Trial& trial, const Keys& /*existing*/, Shape shape) {
  // ZooKeeper's one warm server still has the nodes of earlier measurements.
  static int measurements = 0;
  const std::string parent = fmt::format("/bench/new-{:03}", ++measurements);
  const auto driver = trial.driver();
  const std::vector<Client*> clients = connect_all(*driver, shape);
  driver->call(*clients[0], Op::kCreate, parent);

  const std::string value = make_value();
  Keys paths(shape.connections * shape.depth);
  Loop loop(*driver, paths.size(), [&](const Loop::Lane& lane) {
    paths[lane.index] = fmt::format("{}/{:017}", parent, lane.round * paths.size() + lane.index);
    clients[lane.index % clients.size()]->send(Op::kCreate, paths[lane.index], value, lane.done);
  });
  const Timing timing = trial.measure(loop);
  for (const std::string& path : paths) {
    check(driver->call(*clients[0], Op::kGet, path) == value, "an acknowledged node is not there");
  }
  return timing;
}

/// The best rate of the shapes, or for one request at a time, the median.
auto best_over(std::vector<Shape> shapes, TimeNodes time) {
  return [shapes = std::move(shapes), time](Trial& trial) -> Figures {
    trial.serve();
    const Keys keys = preload(trial);
    double best = 0;
    for (const Shape shape : shapes) {
      const Timing timing = time(trial, keys, shape);
      if (shape.connections * shape.depth == 1) return {timing.median.count()};
      best = std::max(best, timing.rate());
    }
    return {best};
  };
}

auto lock_recipe(std::size_t agents) {
  return [=](Trial& trial) -> Figures {
    trial.serve({.agents = agents});
    return {time_hand_overs(trial, 8)};
  };
}

Figures memory_with_nodes(Trial& trial) {
  Server& server = trial.serve({.cold = true});
  const auto driver = trial.driver();
  for_each_key(*driver, driver->connect(), Op::kCreate, make_keys(trial.scaled(100'000)));
  std::this_thread::sleep_for(trial.warm_up());
  return {memory_mib(server.pids())};
}

}  // namespace

Suite zookeeper_suite() {
  using enum Unit;
  const std::vector<Kind> both{Kind::kPort, Kind::kPeer};
  std::vector<Workload> workloads;
  const auto add = [&](const std::string& name, const std::string& title, TimeNodes time) {
    workloads.push_back(
        {name + "-1", both, {{title + ", one at a time, median", kSeconds}}, best_over({{1, 1}}, time)});
    workloads.push_back({name + "-64", both, {{title + ", 64 clients", kRate}}, best_over({{64, 1}}, time)});
    workloads.push_back(
        {name + "-256", both, {{title + ", 256 in flight", kRate}}, best_over({{1, 256}, {16, 16}, {64, 4}}, time)});
  };
  add("zk-set", "setData", time_node_writes);
  add("zk-get", "getData", time_node_reads);
  workloads.push_back({"zk-lock", both, {{"lock recipe, hand-overs, 8 contenders", kRate}}, lock_recipe(1)});
  workloads.push_back({"zk-lock-3", both, {{"the same over 3 agents", kRate}}, lock_recipe(3), "zk-lock"});
  // These come late, so that the nodes which they leave in ZooKeeper slow nothing else.
  add("zk-create", "create", time_node_creates);
  workloads.push_back({"zk-memory", both, {{"server memory, 100,000 nodes", kMib}}, memory_with_nodes});
  return {"zk", "Through the ZooKeeper port", false, std::move(workloads), "zookeeper"};
}

}  // namespace muster::bench
