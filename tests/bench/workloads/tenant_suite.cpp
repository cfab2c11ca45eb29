// Muster as a tenant of a shared database: what a fleet costs that database, and what an old snapshot costs Muster.
#include <fmt/format.h>

#include "muster.hpp"
#include "tests/bench/systems/muster.h"
#include "tests/bench/workload.h"
#include "tests/bench/workloads/keys.h"

namespace muster::bench {
namespace {

/// A fleet's measurements are longer than others, so that each holds several of every agent's heartbeats.
constexpr int kFleetDurations = 4;

struct WriteCost {
  double rate = 0;
  Seconds database_cpu{};  ///< For each write.
};

/// One client of the first agent writes a key that nobody watches, one put at a time.
WriteCost measure_lone_writer(Trial& trial) {
  const Keys keys = make_keys(1, "/other");
  Writers writers(trial, keys, {1, 1});
  writers.loop().run_for(trial.warm_up());
  const Meter meter(trial.server());
  const Timing timing = writers.loop().run_for(kFleetDurations * trial.duration());
  const Cost cost = meter.read();
  trial.outcome().cost = cost;
  writers.verify();
  return {timing.rate(), Seconds(cost.database.cores / timing.rate())};
}

Figures watching_fleet(Trial& trial) {
  if (!has_database_server(trial)) return {};
  trial.serve();
  const WriteCost alone = measure_lone_writer(trial);

  const std::size_t fleet = trial.scaled(200, 2);
  Server& server = trial.serve({.agents = 1 + fleet});
  std::atomic<std::size_t> events = 0;
  std::vector<muster::Client> clients;
  std::vector<Watch> watches;
  for (std::size_t agent = 1; agent <= fleet; ++agent) {
    const muster::Client& client = clients.emplace_back(blocking_client(trial, agent));
    watches.push_back(client.watch("/cfg", [&](const muster_event& event) { events += event.entry != nullptr; }));
  }
  const auto driver = trial.driver();
  driver->idle_for(kFleetDurations * trial.duration());
  const Meter meter(server);
  driver->idle_for(kFleetDurations * trial.duration());
  const double idle_cores = meter.read().database.cores;
  const WriteCost watched = measure_lone_writer(trial);

  check(events == 0, "a watch got another key's event");
  const auto start = Clock::now();
  driver->call(driver->connect(), Op::kPut, "/cfg/setting", "new");
  await([&] { return events == fleet; }, "an event for each watch");
  const Seconds reaching_all = Clock::now() - start;
  return {idle_cores,
          watched.rate,
          watched.rate / alone.rate,
          watched.database_cpu.count(),
          alone.database_cpu.count(),
          reaching_all.count()};
}

/// Another application's REPEATABLE READ transaction, which stays open as `pg_dump`'s does.
class OpenSnapshot {
 public:
  explicit OpenSnapshot(const test::Database& database) : shell_({.args = shell_for(database), .interactive = true}) {
    database.sql("CREATE TABLE application (number integer)");
    // REPEATABLE READ is MariaDB's default.
    const bool postgres = database.engine() == test::Engine::kPostgres;
    shell_.write(postgres ? "BEGIN ISOLATION LEVEL REPEATABLE READ;\n" : "BEGIN;\n");
    check_held();
    database.sql("INSERT INTO application VALUES (1)");
  }

  /// Throws if the transaction sees the row that was inserted after it began.
  void check_held() {
    const std::size_t seen = shell_.out().size();
    shell_.write("SELECT count(*) FROM application;\n");
    await([&] { return shell_.out().size() > seen || !shell_.err().empty(); }, "the snapshot's query");
    check(shell_.out()[seen] == '0', "the snapshot is not held. " + shell_.err());
  }

 private:
  static std::vector<std::string> shell_for(const test::Database& database) {
    if (database.engine() == test::Engine::kPostgres) return {"psql", "-XAqt", database.url()};
    return {"mariadb",
            "--no-defaults",
            "--unbuffered",
            "--skip-column-names",
            "--user=muster",
            "--host=127.0.0.1",
            fmt::format("--port={}", database.port()),
            database.name()};
  }

  test::Process shell_;
};

struct Medians {
  Seconds put;
  Seconds get;
};

Medians time_after_many_commits(Trial& trial, bool hold_snapshot) {
  trial.serve();
  const Keys read = preload(trial, make_keys(16, "/read"));
  const Keys written = make_keys(16, "/written");
  std::optional<OpenSnapshot> snapshot;
  if (hold_snapshot) snapshot.emplace(database_of(trial));
  Writers writers(trial, written, {1, 1});
  writers.loop().run_rounds(trial.scaled(80'000));
  const Medians medians{trial.measure(writers.loop()).median, time_gets(trial, read, {1, 1}, Op::kGet).median};
  writers.verify();
  if (snapshot) snapshot->check_held();
  return medians;
}

Figures open_snapshot(Trial& trial) {
  if (!has_database_server(trial)) return {};
  const Medians without = time_after_many_commits(trial, false);
  const Medians with = time_after_many_commits(trial, true);
  return {with.put.count(), with.put / without.put, with.get.count(), with.get / without.get};
}

}  // namespace

Suite tenant_suite() {
  using enum Unit;
  std::vector<Workload> workloads{
      {"fleet",
       {Kind::kMuster},
       {{"200 watching agents, idle: database CPU", kCores},
        {"200 watching agents: put of another key, one at a time"},
        {"that rate against the same with no fleet", kGain},
        {"200 watching agents: database CPU for each such put", kSeconds},
        {"no fleet: database CPU for each put", kSeconds},
        {"200 watching agents: put of a watched key, to the last watcher", kSeconds}},
       watching_fleet},
      {"snapshot",
       {Kind::kMuster},
       {{"80,000 commits under an open snapshot: put, median", kSeconds},
        {"that put against the same with no snapshot", kGrowth},
        {"80,000 commits under an open snapshot: linearizable get, median", kSeconds},
        {"that get against the same with no snapshot", kGrowth}},
       open_snapshot},
  };
  return {"tenant", "On a shared database", false, std::move(workloads)};
}

}  // namespace muster::bench
