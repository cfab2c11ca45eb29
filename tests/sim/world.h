// A database, hosts with their agents, and clients; and the two ways to add to a run: a workload and a check.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "tests/sim/agent_process.h"
#include "tests/sim/client_process.h"

namespace muster::sim {

/// Something that clients do. It is called inside the client's process.
class Workload {
 public:
  virtual ~Workload() = default;

  virtual void begin(ClientProcess& /*client*/) {}
  /// Does one thing, chosen at random.
  virtual void act(ClientProcess& client) = 0;
  /// The faults have stopped, and there will be no more calls of `act`.
  virtual void wind_down(ClientProcess& /*client*/) {}
};

/// Some promises. It throws a Violation when one is broken.
class Check {
 public:
  virtual ~Check() = default;

  /// One transaction has committed.
  virtual void committed(const Moment& /*before*/, const Moment& /*after*/) {}
  /// Anything may have happened.
  virtual void stepped() {}
  /// What has yet to come right, once the faults have stopped; empty if nothing.
  virtual std::string outstanding() const = 0;
};

class World {
 public:
  explicit World(Scheduler& its_scheduler);

  void add(Workload& workload) { workloads_.push_back(&workload); }
  void add(Check& check) { checks_.push_back(&check); }

  /// Starts an agent, unless the host has one.
  void start_agent(std::size_t host);
  void start_client(std::size_t host);
  /// Null if none listens there.
  AgentProcess* agent_on(std::size_t host);
  std::vector<ClientProcess*> active_clients();

  void run_for(Duration length);
  void wind_down();
  std::string outstanding();

  /// Notes that service may be poor for this long.
  void disturb(Duration length) { calm_from_ = std::max(calm_from_, scheduler.now() + length); }
  Instant calm_from() const { return std::max(calm_from_, database.slow_until()); }
  /// Whether a rewind may have gone unnoticed, since the entries that would have shown it were pruned.
  bool rewind_may_be_hidden() const { return ledger.restores > 0 && database.pruned() > 0; }

  Scheduler& scheduler;
  Random& random = scheduler.random;
  const Scenario scenario{random};
  Ledger ledger;
  Database database;
  std::deque<AgentProcess> agents;
  std::deque<ClientProcess> clients;

 private:
  void keep_acting(ClientProcess& client);

  std::vector<Workload*> workloads_;
  std::vector<Check*> checks_;
  Instant calm_from_;
  bool winding_down_ = false;
};

}  // namespace muster::sim
