// Muster alone, at the edges of its range.
#include <fmt/format.h>

#include <numeric>
#include <thread>

#include "muster.hpp"
#include "tests/bench/systems/muster.h"
#include "tests/bench/workload.h"
#include "tests/bench/workloads/coordination.h"
#include "tests/bench/workloads/keys.h"

namespace muster::bench {
namespace {

using test::Engine;

constexpr std::size_t kMany = 10'000;

/// The median of a put that has nothing to do with what else is there.
Seconds time_bystander(Trial& trial) { return time_puts(trial, make_keys(16, "/bystander"), {1, 1}).median; }

/// What an operation does not touch is to cost it nothing. The bound leaves room for noise.
Row slowdown(const std::string& title) { return {title, Unit::kGrowth}; }

Workload value_size(const std::string& name, const std::string& title, std::size_t bytes) {
  const auto run = [=](Trial& trial) -> Figures {
    trial.serve();
    const Keys keys = preload(trial, make_keys(trial.scaled(64, 2)), bytes);
    const Shape shape{1, std::min<std::size_t>(keys.size(), bytes > 4096 ? 8 : 64)};
    const double gets = time_gets(trial, keys, shape, Op::kGet, bytes).rate();
    return {time_puts(trial, keys, shape, bytes).rate(), gets};
  };
  return {"value-" + name, {Kind::kMuster}, {{"put of " + title}, {"linearizable get of " + title}}, run};
}

Figures million_keys(Trial& trial) {
  Server& server = trial.serve();
  const Seconds before = time_bystander(trial);
  const Keys keys = make_keys(trial.scaled(1'000'000));
  const Timing load = trial.metered([&] {
    const auto driver = trial.driver();
    return for_each_key(*driver, driver->connect(), Op::kPut, keys);
  });
  const double gets = time_gets(trial, keys, {1, 256}, Op::kGet).rate();
  const double growth = time_bystander(trial) / before;
  const double mib = memory_mib(server.pids());
  server.stop();
  const auto start = Clock::now();
  server.start();
  await_first_write(trial.system(), server);
  return {load.rate(), gets, growth, mib, Seconds(Clock::now() - start).count()};
}

Figures many_children(Trial& trial) {
  trial.serve();
  const muster::Client client = blocking_client(trial);
  const auto time_listing = [&](std::string_view parent, std::size_t expected) {
    return sample(trial, [&] {
      const auto start = Clock::now();
      check(count_children(client, parent) == expected, "a listing has the wrong length");
      return Clock::now() - start;
    });
  };
  preload(trial, make_keys(1, "/top/parent"));
  const Seconds above = time_listing("/top", 1);
  const Keys keys = preload(trial, make_keys(trial.scaled(100'000), "/top/parent"));
  return {time_listing("/top/parent", keys.size()).count(), time_listing("/top", 1) / above};
}

Figures many_clients(Trial& trial) {
  Server& server = trial.serve();
  const Seconds before = time_bystander(trial);
  const Keys keys = make_keys(trial.scaled(kMany));
  const std::string value = make_value();
  const auto start = Clock::now();
  const auto driver = protocol_driver(server.addresses());
  std::vector<Client*> clients(keys.size());
  for (Client*& client : clients) client = &driver->connect();
  Loop loop(*driver, keys.size(), [&](const Loop::Lane& lane) {
    clients[lane.index]->send(Op::kPutEphemeral, keys[lane.index], value, lane.done);
  });
  loop.run_rounds(keys.size());
  const Seconds registering = Clock::now() - start;
  check(count_children(blocking_client(trial), "/bench") == keys.size(), "a client is not registered");
  const double growth = time_bystander(trial) / before;
  const double mib = memory_mib(server.pids());
  return {registering.count(), growth, mib, trial.measure(loop).rate()};
}

Figures many_watches(Trial& trial) {
  trial.serve();
  const Seconds before = time_put_to_watcher(trial);
  const Keys keys = preload(trial, make_keys(trial.scaled(kMany)));
  std::atomic<std::size_t> events = 0;
  const muster::Client client = blocking_client(trial);
  std::vector<Watch> watches;
  for (const std::string& key : keys) {
    watches.push_back(client.watch(key, [&](const muster_event& event) { events += event.entry != nullptr; }));
  }
  const double growth = time_put_to_watcher(trial) / before;
  check(events == 0, "a watch got another key's event");
  const auto start = Clock::now();
  preload(trial, keys);
  await([&] { return events == keys.size(); }, "an event for each watch");
  return {growth, Timing{keys.size(), Clock::now() - start}.rate()};
}

Figures many_locks(Trial& trial) {
  trial.serve();
  const Seconds before = time_lock_and_unlock(trial).median;
  const Keys keys = make_keys(trial.scaled(kMany), "/locks");
  const auto driver = trial.driver();
  const double rate = for_each_key(*driver, driver->connect(), Op::kLock, keys).rate();
  check(blocking_client(trial).locks("/locks").or_throw()->count == keys.size(), "a lock is not held");
  return {rate, time_lock_and_unlock(trial).median / before};
}

Figures many_ephemeral_keys(Trial& trial) {
  trial.serve();
  const Seconds before = time_bystander(trial);
  const Keys keys = make_keys(trial.scaled(kMany));
  const muster::Client observer = blocking_client(trial);
  auto driver = trial.driver();
  const double rate = for_each_key(*driver, driver->connect(), Op::kPutEphemeral, keys).rate();
  const double growth = time_bystander(trial) / before;
  std::atomic<std::size_t> gone = 0;
  const Watch watch = observer.watch("/bench", [&](const auto& event) { gone += event.type == MUSTER_EVENT_DELETE; });
  const auto start = Clock::now();
  driver.reset();
  await([&] { return gone == keys.size(); }, "the session's keys to go");
  return {rate, growth, Seconds(Clock::now() - start).count()};
}

Figures hot_key(Trial& trial) {
  trial.serve({.agents = 4});
  return {time_puts(trial, make_keys(1), {64, 1}).rate()};
}

/// By the server's own account. PostgreSQL has no counter of statements, so it is made to log them.
double statements_so_far(test::Database& database) {
  if (database.engine() == Engine::kMariadb)
    return std::stod(database.sql("SHOW GLOBAL STATUS LIKE 'Questions'")[0][1]);
  const std::string log = database.process().err();
  double count = 0;
  for (const std::string_view mark : {"LOG:  statement: ", "LOG:  execute "}) {
    for (auto at = log.find(mark); at != std::string::npos; at = log.find(mark, at + 1)) ++count;
  }
  return count;
}

Figures idle_agents(Trial& trial) {
  if (!has_database_server(trial)) return {};
  const std::size_t agents = trial.scaled(80, 2);
  trial.serve({.agents = agents});
  const auto driver = trial.driver();
  for (const std::string& key : make_keys(agents)) driver->call(driver->connect(), Op::kPutEphemeral, key, "here");

  test::Database& database = database_of(trial);
  const auto log_statements = [&](const std::string& which) {
    if (database.engine() != Engine::kPostgres) return;
    database.sql("ALTER SYSTEM SET log_statement = " + which);
    database.sql("SELECT pg_reload_conf()");
  };
  log_statements("'all'");
  const double at_start = statements_so_far(database);
  await(
      [&] {
        driver->call(driver->connect(), Op::kPut, "/counted", "yes");
        return statements_so_far(database) > at_start;
      },
      "the database to count a statement");
  driver->idle_for(3 * trial.duration());
  const double before = statements_so_far(database);
  const Timing timing = trial.metered([&] {
    const auto start = Clock::now();
    driver->idle_for(10 * trial.duration());
    return Timing{agents, Clock::now() - start};
  });
  const double statements = statements_so_far(database) - before;
  log_statements("'none'");
  return {statements / timing.elapsed.count() / static_cast<double>(agents)};
}

double table_mib(test::Database& database) {
  if (database.engine() == Engine::kPostgres) {
    return std::stod(
        database.value("SELECT sum(pg_total_relation_size(oid)) / 1048576 FROM pg_class WHERE relkind = 'r' AND "
                       "relname ~ '^muster_'"));
  }
  return std::stod(
      database.value("SELECT sum(file_size) / 1048576 FROM information_schema.innodb_sys_tablespaces "
                     "WHERE name LIKE concat(database(), '/%')"));
}

Figures steady_writes(Trial& trial) {
  if (!has_database_server(trial)) return {};
  constexpr std::ptrdiff_t kSlices = 20;
  const Seconds slice = trial.duration(std::chrono::minutes(10)) / kSlices;
  const int retention_s = std::max(1, static_cast<int>(slice.count()));
  trial.serve({.agent_flags = {"--event-retention", fmt::format("{}s", retention_s)}});
  const Keys keys = preload(trial);
  Writers writers(trial, keys, {64, 1});
  Figures rates;
  Figures sizes;
  std::string& details = trial.outcome().details;
  details = fmt::format("Events are kept for {} s.\n\n", retention_s);
  details += "| seconds | puts a second | tables, MiB | agent, MiB |\n|--:|--:|--:|--:|\n";
  for (int index = 1; index <= kSlices; ++index) {
    rates.push_back(trial.metered([&] { return writers.loop().run_for(slice); }).rate());
    sizes.push_back(table_mib(database_of(trial)));
    details += fmt::format("| {:.0f} | {:.0f} | {:.0f} | {:.0f} |\n", index * slice.count(), rates.back(), sizes.back(),
                           memory_mib(trial.server().pids()));
  }
  writers.verify();
  // The first quarter is left out, since the history is still filling.
  const auto quarter = [](const Figures& figures, std::ptrdiff_t which) {
    constexpr std::ptrdiff_t kLength = kSlices / 4;
    return std::reduce(figures.begin() + (which - 1) * kLength, figures.begin() + which * kLength) / kLength;
  };
  return {quarter(rates, 4), quarter(rates, 4) / quarter(rates, 2), quarter(sizes, 4),
          quarter(sizes, 4) / quarter(sizes, 2)};
}

}  // namespace

Suite wide_suite() {
  using enum Unit;
  const std::vector<Kind> muster{Kind::kMuster};
  std::vector<Workload> workloads{
      value_size("16", "16 bytes, 64 in flight", 16),
      value_size("4k", "4 KiB, 64 in flight", 4 << 10),
      value_size("64k", "64 KiB, 8 in flight", 64 << 10),
      value_size("1m", "1 MiB, 8 in flight", 1 << 20),
      {"million",
       muster,
       {{"1 million keys: put of a new key, 256 in flight"},
        {"1 million keys: linearizable get, 256 in flight"},
        slowdown("1 million keys: slowdown of another put"),
        {"1 million keys: agent memory", kMib},
        {"1 million keys: restart, to the first write", kSeconds}},
       million_keys},
      {"children",
       muster,
       {{"100,000 children: list them", kSeconds}, slowdown("100,000 children: slowdown of listing the level above")},
       many_children},
      {"clients",
       muster,
       {{"10,000 clients: all connect and register", kSeconds},
        slowdown("10,000 clients: slowdown of another put"),
        {"10,000 clients: agent memory", kMib},
        {"10,000 clients: put, all at once"}},
       many_clients},
      {"watches",
       muster,
       {slowdown("10,000 watches: slowdown of another put to watcher"), {"10,000 watches: one event for each"}},
       many_watches},
      {"locks",
       muster,
       {{"10,000 locks: acquire, 256 in flight"}, slowdown("10,000 locks: slowdown of another lock and unlock")},
       many_locks},
      {"ephemeral",
       muster,
       {{"10,000 ephemeral keys: put, 256 in flight"},
        slowdown("10,000 ephemeral keys: slowdown of another put"),
        {"10,000 ephemeral keys: session's end to the last event", kSeconds}},
       many_ephemeral_keys},
      {"hot-key", muster, {{"put of one key, 64 clients over 4 agents"}}, hot_key},
      {"agents-idle", muster, {{"80 idle agents: database statements for each", kLoad}}, idle_agents},
  };
  return {"wide", "At the edges", false, std::move(workloads)};
}

Suite steady_suite() {
  using enum Unit;
  const Workload workload{"steady",
                          {Kind::kMuster},
                          {{"put, 64 clients, in the last quarter"},
                           {"that rate against the second quarter's", kGain},
                           {"table size in the last quarter", kMib},
                           {"that size against the second quarter's", kGrowth}},
                          steady_writes};
  return {"steady", "Steady writes with pruning", false, {workload}};
}

}  // namespace muster::bench
