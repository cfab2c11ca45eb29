#include "tests/bench/systems/muster.h"

#include <fmt/format.h>

namespace muster::bench {
namespace {

using test::Engine;

/// More agents than this get a database of their own, which allows more connections.
constexpr std::size_t kAgentsByDefault = 100;

std::shared_ptr<test::Database> slow_database(Engine engine) {
  // A copy, since the server's user may have no way into the build directory.
  static const test::TempDir directory;
  static const std::string library = directory.write("slow_flush.so", test::read_file(MUSTER_SLOW_FLUSH));
  return std::make_shared<test::Database>(
      test::DatabaseOptions{.engine = engine, .durable = true, .env = {{"LD_PRELOAD", library}}});
}

}  // namespace

MusterServer::MusterServer(std::shared_ptr<test::Database> database, const Setup& setup)
    : database_(std::move(database)) {
  std::string url = database_->fresh();
  if (setup.distant) {
    proxy_.emplace(database_->port()).delay(kDistantOneWay);
    url = database_->url_through(proxy_->port());
  }
  for (std::size_t index = 0; index < setup.agents; ++index) {
    test::AgentOptions options{.flags = setup.agent_flags, .wait = false};
    if (setup.port) {
      ports_.push_back(std::to_string(test::free_port()));
      options.flags.push_back("--zookeeper=" + ports_.back());
    }
    agents_.emplace_back(url, options);
    if (index == 0) agents_.front().wait_until_ready();
  }
  for (test::AgentProcess& agent : agents_) agent.wait_until_ready();
}

/// Otherwise the server would go on vacuuming and flushing these tables during the next workload.
MusterServer::~MusterServer() {
  agents_.clear();
  if (database_->engine() == Engine::kSqlite || proxy_) return;
  try {
    const std::string used = database_->name();
    database_->fresh();
    database_->sql("DROP DATABASE " + used + (database_->engine() == Engine::kPostgres ? " WITH (FORCE)" : ""));
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
  }
}

Driver::Addresses MusterServer::addresses() const {
  if (agents_.empty()) return {database_->url()};
  if (!ports_.empty()) return ports_;
  Driver::Addresses sockets;
  for (const test::AgentProcess& agent : agents_) sockets.push_back(agent.socket());
  return sockets;
}

std::vector<pid_t> MusterServer::pids() {
  std::vector<pid_t> all;
  all.reserve(agents_.size());
  for (test::AgentProcess& agent : agents_) all.push_back(agent.process().pid());
  return all;
}

std::vector<pid_t> MusterServer::database_pids() {
  return database_->engine() == Engine::kSqlite ? std::vector<pid_t>() : database_->process().family();
}

void MusterServer::stop() {
  for (test::AgentProcess& agent : agents_) agent.stop();
}

void MusterServer::start() {
  for (test::AgentProcess& agent : agents_) {
    agent.start();
    await([&] { return static_cast<bool>(test::connect_unix(agent.socket())); }, "the agent's socket");
  }
}

std::vector<std::string> MusterServer::command(const std::string& key, const std::string* value) const {
  std::vector<std::string> args{test::built("muster"), value ? "put" : "get", "--socket", agents_[0].socket(), key};
  if (value) args.push_back(*value);
  return args;
}

std::string MusterSystem::version() {
  std::string muster = "Muster " MUSTER_VERSION_TEXT;
  if (engine_ == Engine::kSqlite) return muster;
  const std::string server = test::server_program(engine_, engine_ == Engine::kPostgres ? "postgres" : "mariadbd");
  const std::string line = first_line_of({server, "--version"});
  return fmt::format("{}, {}", muster, line.substr(line.starts_with(server) ? server.rfind('/') + 1 : 0));
}

std::shared_ptr<Server> MusterSystem::serve(const Setup& setup) {
  if (setup.distant) return std::make_shared<MusterServer>(slow_database(engine_), setup);
  if (setup.agents > kAgentsByDefault) {
    const std::string connections = fmt::format("max_connections={}", 2 * setup.agents + 10);
    const test::DatabaseOptions options{.engine = engine_, .settings = {connections}, .durable = true};
    return std::make_shared<MusterServer>(std::make_shared<test::Database>(options), setup);
  }
  if (!database_ || setup.cold) {
    database_.reset();
    database_ = std::make_shared<test::Database>(test::DatabaseOptions{.engine = engine_, .durable = true});
  }
  return std::make_shared<MusterServer>(database_, setup);
}

std::unique_ptr<Driver> MusterSystem::driver(Driver::Addresses addresses) const {
  return make_driver_(std::move(addresses));
}

bool has_database_server(const Trial& trial) {
  return dynamic_cast<MusterSystem&>(trial.system()).engine() != Engine::kSqlite;
}

test::Database& database_of(const Trial& trial) { return dynamic_cast<MusterServer&>(trial.server()).database(); }

muster::Client blocking_client(const Trial& trial, std::size_t agent) {
  return muster::Client({.socket_path = trial.server().addresses().at(agent), .timeout = std::chrono::seconds(60)});
}

std::size_t count_children(const muster::Client& client, std::string_view parent) {
  std::size_t count = 0;
  client.children(parent, [&](const char* /*name*/) { ++count; }).or_throw();
  return count;
}

void add_muster(Systems& systems) {
  const auto add = [&](const char* name, const char* title, Kind kind, Engine engine,
                       MusterSystem::MakeDriver driver = library_driver) {
    systems.push_back(
        std::make_unique<MusterSystem>(System::Traits{name, title, kind, {{1, 256}, {4, 64}}}, engine, driver));
  };
  add("postgres", "Muster, PostgreSQL", Kind::kMuster, Engine::kPostgres);
  add("mariadb", "Muster, MariaDB", Kind::kMuster, Engine::kMariadb);
  add("sqlite", "Muster, SQLite", Kind::kMuster, Engine::kSqlite);
  add("no-thread", "Muster, PostgreSQL, no threads", Kind::kOtherClient, Engine::kPostgres, threadless_driver);
  add("raw", "Muster, PostgreSQL, raw protocol", Kind::kOtherClient, Engine::kPostgres, protocol_driver);
}

}  // namespace muster::bench
