// Prints the time that the fence adds to a transaction, on the server that $MUSTER_TEST_DB names.
#include <fmt/format.h>

#include <algorithm>
#include <iostream>

#include "tests/fence/connection.h"

namespace muster::test {
namespace {

constexpr int kTransactions = 20'000;

/// The time of a transaction that inserts one row, after the statement `first` if there is one.
double transaction_ms(SqlConnection& connection, const std::string& first) {
  const auto began = std::chrono::steady_clock::now();
  for (const char* statement : {"BEGIN", first.c_str(), "INSERT INTO ledger VALUES (1)", "COMMIT"}) {
    if (*statement != '\0' && connection.run(statement) != "ok") throw std::runtime_error(connection.answer());
  }
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - began).count();
}

void measure() {
  const Database database;
  run_checked({{built("muster-agent"), "migrate", "--db", database.url()}});
  database.sql("CREATE TABLE ledger (amount int)");
  SqlConnection connection(database, "muster", database.port());
  const char* verb = database.engine() == Engine::kPostgres ? "SELECT" : "CALL";
  const auto fence = [&](int key) { return fmt::format("{} muster_fence('/leaders/{}', 42)", verb, key); };
  // The kinds take turns, so that a busy moment falls on them all alike.
  std::map<std::string, std::vector<double>> times;
  for (int count = 1; count <= kTransactions; ++count) {
    times["no first statement"].push_back(transaction_ms(connection, ""));
    times["SELECT 1"].push_back(transaction_ms(connection, "SELECT 1"));
    times["the fence"].push_back(transaction_ms(connection, fence(0)));
    times["the fence, for a new key"].push_back(transaction_ms(connection, fence(count)));
  }
  for (auto& [kind, each] : times) {
    std::ranges::sort(each);
    fmt::print("{:.3f} ms  {}\n", each[each.size() / 2], kind);
  }
}

}  // namespace
}  // namespace muster::test

int main() try { muster::test::measure(); } catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
