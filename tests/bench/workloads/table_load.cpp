#include "tests/bench/workloads/table_load.h"

#include <fmt/format.h>

#include <filesystem>
#include <list>

#include "tests/bench/systems/muster.h"
#include "tests/bench/workloads/jobs.h"
#include "tests/support/temp_dir.h"

namespace muster::bench {
namespace {

constexpr std::size_t kFiles = 16;
constexpr std::size_t kHosts = 2;
constexpr std::size_t kRounds = 3;

/// Writes the rows as the files in "parts", and again as the one file "all.csv".
void write_orders(const test::TempDir& directory, std::size_t rows) {
  const std::string header = "id,customer,placed,amount,note\n";
  std::filesystem::create_directory(directory / "parts");
  std::string all = header;
  for (std::size_t file = 0; file < kFiles; ++file) {
    std::string lines;
    for (std::size_t id = rows * file / kFiles; id < rows * (file + 1) / kFiles; ++id) {
      lines +=
          fmt::format("{0},{1},2030-01-{2:02},{3}.{2:02},order number {0}\n", id, id % 50'000, 1 + id % 28, id % 997);
    }
    directory.write(fmt::format("parts/{:02}.csv", file), header + lines);
    all += lines;
  }
  directory.write("all.csv", all);
}

Seconds time_load(const test::Database& database, std::size_t rows, const test::Command& load) {
  database.sql(
      "DROP TABLE IF EXISTS orders, staging; CREATE TABLE orders "
      "(id bigint PRIMARY KEY, customer integer, placed date, amount numeric(12, 2), note text)");
  database.sql("CHECKPOINT");
  const auto start = Clock::now();
  test::run_checked(load, kJobPatience);
  const Seconds elapsed = Clock::now() - start;
  check(database.value("SELECT count(*) FROM orders") == std::to_string(rows), "the table does not have each row once");
  return elapsed;
}

Figures compare_loads(Trial& trial) {
  if (dynamic_cast<const MusterSystem&>(trial.system()).engine() != test::Engine::kPostgres) return {};
  const Driver::Addresses sockets = trial.serve({.agents = kHosts}).addresses();
  const test::Database& database = database_of(trial);
  const test::TempDir directory;
  const std::size_t rows = trial.scaled(1'000'000);
  write_orders(directory, rows);

  std::list<test::Process> workers;
  for (const std::string& socket : sockets) {
    test::Command worker{.args = {test::built("muster"), "job", "work", "csv", "--socket", socket},
                         .env = {{"DATABASE_URL", database.url()}}};
    for (const std::string step : {"plan", "run", "commit", "abort"}) {
      worker.args.insert(worker.args.end(), {"--" + step, fmt::format("'{}' {}", MUSTER_CSV_EXAMPLE, step)});
    }
    workers.emplace_back(worker);
  }
  const test::Command plain{.args = {"psql", "-X", "-vON_ERROR_STOP=1", database.url()},
                            .input =
                                "CREATE TABLE staging (LIKE orders);\n\\copy staging FROM all.csv CSV HEADER\n"
                                "INSERT INTO orders SELECT * FROM staging;\n",
                            .directory = directory.path()};
  std::vector<Seconds> by_sql;
  std::vector<Seconds> by_job;
  for (std::size_t round = 0; round < kRounds; ++round) {
    by_sql.push_back(time_load(database, rows, plain));
    by_job.push_back(time_load(database, rows,
                               {{test::built("muster"), "job", "submit", std::to_string(round), "--socket", sockets[0],
                                 "--type", "csv", "--spec", "orders " + directory / "parts", "--wait"}}));
  }
  std::ranges::sort(by_sql);
  std::ranges::sort(by_job);
  return {by_job[kRounds / 2].count(), by_sql[kRounds / 2].count(), by_job[kRounds / 2] / by_sql[kRounds / 2]};
}

}  // namespace

Workload table_load() {
  return {"job-table",
          {Kind::kMuster},
          {{"a million CSV rows into a table, by the example", Unit::kSeconds},
           {"the same, by one COPY and INSERT ... SELECT", Unit::kSeconds},
           {"the example's time, against that", Unit::kGrowth}},
          compare_loads};
}

}  // namespace muster::bench
