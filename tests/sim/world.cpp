#include "tests/sim/world.h"

namespace muster::sim {

World::World(Scheduler& its_scheduler)
    : scheduler(its_scheduler),
      database(scheduler, scenario, ledger, [this](const Moment& before, const Moment& after) {
        scheduler.count("transactions");
        for (Check* check : checks_) check->committed(before, after);
      }) {}

AgentProcess* World::agent_on(std::size_t host) {
  const auto found = std::ranges::find_if(
      agents, [&](const AgentProcess& agent) { return agent.host() == host && agent.listening(); });
  return found == agents.end() ? nullptr : &*found;
}

void World::start_agent(std::size_t host) {
  if (agent_on(host) != nullptr) return;
  core::Settings settings = scenario.settings;
  settings.agent = static_cast<core::AgentId>(agents.size() + 1);
  settings.boot = random.one_in(3) ? 0 : static_cast<std::int64_t>(host) + 1;
  agents.emplace_back(scheduler, database, ledger, host, settings);
}

void World::start_client(std::size_t host) {
  if (winding_down_) return;
  const auto dial = [this](ClientProcess& client) -> std::shared_ptr<Socket> {
    AgentProcess* agent = agent_on(client.host);
    if (agent == nullptr) return nullptr;
    auto socket = std::make_shared<Socket>(scheduler, client, *agent, scenario.socket_bytes);
    agent->connect(socket);
    return socket;
  };
  ClientProcess& client = clients.emplace_back(scheduler, fmt::format("client{}", clients.size() + 1), host,
                                               random.pick(scenario.session_timeouts), dial);
  client.later({}, [this, &client] {
    for (Workload* workload : workloads_) workload->begin(client);
    keep_acting(client);
  });
}

void World::keep_acting(ClientProcess& client) {
  if (winding_down_) return;
  do {
    random.pick(workloads_)->act(client);
  } while (random.one_in(3));
  // Clients often act at the same instant, since that is when they conflict.
  constexpr Duration kBeat = 200ms;
  Duration pause = random.up_to(scenario.think_time);
  if (random.one_in(2)) pause += kBeat - (scheduler.now() + pause).time_since_epoch() % kBeat;
  client.later(pause, [this, &client] { keep_acting(client); });
}

std::vector<ClientProcess*> World::active_clients() {
  std::vector<ClientProcess*> active;
  for (ClientProcess& client : clients) {
    if (client.active()) active.push_back(&client);
  }
  return active;
}

void World::run_for(Duration length) {
  for (const Instant end = scheduler.now() + length; scheduler.step(end);) {
    for (Check* check : checks_) check->stepped();
  }
}

void World::wind_down() {
  scheduler.trace("the faults have stopped");
  winding_down_ = true;
  for (ClientProcess* client : active_clients()) {
    client->later({}, [this, client] {
      for (Workload* workload : workloads_) workload->wind_down(*client);
    });
  }
}

std::string World::outstanding() {
  for (const AgentProcess& agent : agents) {
    if (!agent.alive()) continue;
    if (!agent.listening()) return agent.name + " has not shut down";
    if (!agent.core().status().ready()) return agent.name + " is not ready";
    if (&ledger.at(agent.core().replica().position()) != &ledger.head()) return agent.name + " is behind";
  }
  for (const ClientProcess* client : active_clients()) {
    if (!client->running() || !client->in_touch()) return client->name + " is not in touch";
  }
  for (const Check* check : checks_) {
    if (std::string what = check->outstanding(); !what.empty()) return what;
  }
  return {};
}

}  // namespace muster::sim
