#include "tests/sim/faults.h"

#include <array>

namespace muster::sim {
namespace {

constexpr auto kFaultNames = std::to_array<std::string_view>(
    {"agent crashes", "agent shutdowns", "agent freezes", "lost hosts", "dropped sockets", "client kills",
     "client exits", "client freezes", "cut links", "outages", "outages of writes", "spells of flaky calls",
     "clock jumps", "evictions", "failovers", "rewinds"});

/// The longest that an agent waits between attempts to reach the database.
constexpr Duration kJoinBackoff = 1s;
/// How long the others take to notice that the agent on duty has gone.
constexpr Duration kHandOver = 2500ms;

}  // namespace

Faults::Faults(World& world, SessionChecks& sessions)
    : world_(world), sessions_(sessions), random_(world.random), end_(world.scheduler.now() + world.scenario.length) {
  for (std::size_t host = 0; host < world.scenario.hosts; ++host) hosts_.push_back(host);
  if (world.scenario.faults.empty()) return;
  const bool brief = world.scenario.severity == Severity::kBrief;
  world.scheduler.after(random_.between(brief ? 1s : 0s, 2s), [this] { inject_next(); });
}

void Faults::inject_next() {
  if (world_.scheduler.now() >= end_) return;
  if (const std::vector<ClientProcess*> clients = world_.active_clients(); !clients.empty()) {
    const Fault fault = random_.pick(world_.scenario.faults);
    const std::size_t host = random_.pick(hosts_);
    inject(fault, host, *random_.pick(clients));
  }
  Duration gap = random_.up_to(2 * world_.scenario.fault_gap);
  if (world_.scenario.severity != Severity::kAnything)
    gap += std::max(world_.calm_from() - world_.scheduler.now(), 0us);
  world_.scheduler.after(gap, [this] { inject_next(); });
}

Duration Faults::length_of(Fault fault) {
  const Duration timeout = std::ranges::min(world_.scenario.session_timeouts);
  if (world_.scenario.severity == Severity::kOutages) return random_.between(timeout / 2, 2 * timeout);
  if (world_.scenario.severity == Severity::kBrief) {
    // It is over when the agent serves again, which takes a load or a join.
    const bool outage = fault == Fault::kOutage || fault == Fault::kWriteOutage;
    const Duration longest = timeout / 2 - (outage ? kJoinBackoff + 100ms : 500ms);
    return random_.one_in(2) ? longest : random_.up_to(longest);
  }
  // Races with a reap need a fault that ends just as the timeout does.
  const Duration near = random_.pick(world_.scenario.session_timeouts);
  return random_.one_in(3) ? random_.between(near - near / 4, near + near / 4) : random_.up_to(2 * timeout);
}

void Faults::inject(Fault fault, std::size_t host, ClientProcess& client) {
  using Trouble = Database::Trouble;
  const Duration length = length_of(fault);
  const bool may_hang = world_.scenario.severity != Severity::kBrief;
  const Trouble trouble = may_hang && random_.one_in(3) ? Trouble::kHangs : Trouble::kRefuses;
  AgentProcess* agent = world_.agent_on(host);
  const std::string_view name = kFaultNames.at(static_cast<std::size_t>(fault));
  world_.scheduler.count(name);
  world_.scheduler.trace("FAULT of {}: host {}, {}, {} ms", name, host, client.name, base::to_ms(length));

  switch (fault) {
    case Fault::kAgentCrash:
    case Fault::kAgentShutdown:
      return stop_agent(host, fault == Fault::kAgentShutdown, length);
    case Fault::kAgentFreeze:
      if (agent != nullptr) agent->freeze(length);
      return world_.disturb(length + kJoinBackoff);
    case Fault::kHostLoss:
      return lose_host(host);
    case Fault::kDroppedSocket:
      if (agent != nullptr) agent->drop_a_socket();
      return world_.disturb(kJoinBackoff);
    case Fault::kClientKill:
    case Fault::kClientExit:
      if (fault == Fault::kClientKill) sessions_.killed(client);
      fault == Fault::kClientKill ? client.kill() : client.exit();
      return world_.scheduler.after(length / 4, [this] { world_.start_client(random_.pick(hosts_)); });
    case Fault::kClientFreeze:
      sessions_.fell_silent(client, length);
      return client.freeze(length);
    case Fault::kCutLink:
      return cut(host, trouble, length);
    case Fault::kOutage:
    case Fault::kWriteOutage:
      for (const std::size_t each : hosts_)
        cut(each, fault == Fault::kOutage ? trouble : Trouble::kRefusesWrites, length);
      return;
    case Fault::kFlakyCalls:
      world_.database.be_flaky(length + 1s);
      return world_.disturb(length + 1s + Database::kCallTimeout + kJoinBackoff);
    case Fault::kClockJump:
      return world_.database.shift_clock(random_.pick({-1, 1}) * random_.pick<Duration>({300ms, 1h, 1000h}));
    case Fault::kEviction:
      return evict(client);
    case Fault::kFailover:
      return fail_over(length / 2, host);
    case Fault::kRewind:
      return rewind(length / 2);
  }
}

void Faults::stop_agent(std::size_t host, bool graceful, Duration downtime) {
  AgentProcess* agent = world_.agent_on(host);
  if (agent == nullptr) return;
  graceful ? agent->shut_down() : agent->crash();
  world_.disturb(downtime + kHandOver);
  world_.scheduler.after(downtime, [this, host] {
    if (std::ranges::count(hosts_, host) > 0) world_.start_agent(host);
  });
}

void Faults::lose_host(std::size_t host) {
  if (hosts_.size() == 1) return;
  std::erase(hosts_, host);
  const bool was_on_duty = std::ranges::none_of(world_.agents, [&](const AgentProcess& other) {
    return other.alive() && world_.agent_on(host) != nullptr && &other != world_.agent_on(host) &&
           other.core().settings().agent < world_.agent_on(host)->core().settings().agent;
  });
  world_.disturb(was_on_duty ? kHandOver : 0s);
  for (AgentProcess& agent : world_.agents) {
    if (agent.alive() && agent.host() == host) agent.crash();
  }
  for (ClientProcess& client : world_.clients) {
    if (!client.alive() || client.host != host) continue;
    sessions_.fell_silent(client, 24h);
    client.kill();
  }
}

void Faults::cut(std::size_t host, Database::Trouble trouble, Duration length) {
  world_.database.cut(host, trouble, length);
  world_.disturb(length + Database::kCallTimeout + kJoinBackoff);
}

void Faults::evict(ClientProcess& evictor) {
  const base::SessionId victim = random_.pick(world_.active_clients())->session().id();
  evictor.later({}, [&evictor, victim] {
    evictor.session().submit(wire::Evict{victim}, evictor.session().now() + 1s, client::kIgnore);
  });
}

void Faults::fail_over(Duration lag, std::size_t host) {
  if (rewinding_) return;
  rewinding_ = true;
  world_.disturb(lag + Database::kCallTimeout + kJoinBackoff);
  world_.scheduler.after(lag, [this, host, standby = world_.database.store()] {
    rewinding_ = false;
    world_.scheduler.trace("FAULT: the database fails over to revision {}", standby.head());
    world_.database.fail_over(standby);
    // Until every lease has long run out.
    if (random_.one_in(2)) cut(host, Database::Trouble::kRefuses, end_ - world_.scheduler.now() + 8s);
  });
}

void Faults::rewind(Duration lost) {
  if (std::exchange(rewinding_, true)) return;
  world_.disturb(lost + Database::kCallTimeout + kJoinBackoff);
  world_.scheduler.after(lost, [this, backup = world_.database.store()] {
    rewinding_ = false;
    world_.scheduler.trace("FAULT: the database goes back to revision {}", backup.head());
    world_.database.restore(backup);
    AgentProcess* agent = world_.agent_on(random_.pick(hosts_));
    if (agent != nullptr && random_.one_in(5)) agent->declare_restored();
  });
}

}  // namespace muster::sim
