// Muster's agents and their database, and the ways to be their client.
#pragma once

#include <deque>
#include <optional>

#include "muster.hpp"
#include "tests/bench/system.h"
#include "tests/bench/trial.h"
#include "tests/support/agent_process.h"
#include "tests/support/database.h"
#include "tests/support/tcp_proxy.h"

namespace muster::bench {

/// Agents on a new, empty database, which is dropped with them. With no agents, its address is the database's.
class MusterServer final : public Server {
 public:
  MusterServer(std::shared_ptr<test::Database> database, const Setup& setup);
  ~MusterServer() override;

  Driver::Addresses addresses() const override;
  std::vector<pid_t> pids() override;
  std::vector<pid_t> database_pids() override;
  void stop() override;
  void start() override;
  std::vector<std::string> command(const std::string& key, const std::string* value) const override;

  test::Database& database() const { return *database_; }

 private:
  std::shared_ptr<test::Database> database_;
  std::optional<test::TcpProxy> proxy_;
  std::deque<test::AgentProcess> agents_;
  Driver::Addresses ports_;
};

/// libmuster with its defaults, where each client has its own threads.
std::unique_ptr<Driver> library_driver(Driver::Addresses sockets);
/// libmuster with MUSTER_NO_THREAD, where one thread runs all the clients.
std::unique_ptr<Driver> threadless_driver(Driver::Addresses sockets);
/// It has no watches or locks, and takes one descriptor for each client.
std::unique_ptr<Driver> protocol_driver(Driver::Addresses sockets);

class MusterSystem : public System {
 public:
  using MakeDriver = std::unique_ptr<Driver> (*)(Driver::Addresses);

  MusterSystem(Traits traits, test::Engine engine, MakeDriver make_driver = library_driver)
      : System(std::move(traits)), engine_(engine), make_driver_(make_driver) {}

  test::Engine engine() const { return engine_; }

  std::string version() override;
  std::shared_ptr<Server> serve(const Setup& setup) override;
  std::unique_ptr<Driver> driver(Driver::Addresses addresses) const override;

 private:
  test::Engine engine_;
  MakeDriver make_driver_;
  std::shared_ptr<test::Database> database_;
};

// For workloads that run on Muster alone.
bool has_database_server(const Trial& trial);
test::Database& database_of(const Trial& trial);
muster::Client blocking_client(const Trial& trial, std::size_t agent = 0);
std::size_t count_children(const muster::Client& client, std::string_view parent);

}  // namespace muster::bench
