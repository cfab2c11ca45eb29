#include "tests/support/database.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>

namespace muster::test {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::vector<std::string> program_directories(Engine engine) {
  const std::string given =
      variable(engine == Engine::kPostgres ? "MUSTER_TEST_POSTGRES_BIN" : "MUSTER_TEST_MYSQL_BIN");
  if (!given.empty()) return {given};
  std::vector<std::string> directories;
  std::error_code absent;
  for (const auto& version : std::filesystem::directory_iterator("/usr/lib/postgresql", absent)) {
    directories.push_back(version.path() / "bin");
  }
  std::ranges::sort(directories, std::greater());
  directories.insert(directories.end(), {"/usr/sbin", "/usr/bin", "/usr/local/bin"});
  return directories;
}

std::optional<std::string> find_program(Engine engine, const std::string& name) {
  for (const std::filesystem::path directory : program_directories(engine)) {
    if (std::filesystem::exists(directory / name)) return directory / name;
  }
  return std::nullopt;
}

}  // namespace

bool has_mariadb() { return find_program(Engine::kMariadb, "mariadbd").has_value(); }

Engine engine_from_environment() {
  const std::string name = variable("MUSTER_TEST_DB");
  if (name.empty() || name == "sqlite") return Engine::kSqlite;
  if (name == "postgres") return Engine::kPostgres;
  if (name == "mariadb" || name == "mysql") return Engine::kMariadb;
  throw std::runtime_error("MUSTER_TEST_DB must be sqlite, postgres, mariadb or mysql, not " + name);
}

std::string server_program(Engine engine, const std::string& name) {
  if (const auto path = find_program(engine, name)) return *path;
  throw std::runtime_error(name + " is not installed; ./dev test installs it");
}

Database::Database(DatabaseOptions options) : options_(std::move(options)) {
  if (engine() != Engine::kSqlite) {
    port_ = free_port();
    if (const auto user = unprivileged_user()) {
      require(chown(directory_.path().c_str(), user->uid, user->gid) == 0, "hand over " + directory_.path());
    }
    initialise();
    start();
  }
  if (engine() == Engine::kMariadb) {
    // None of this is replicated, so any two servers start out alike, and can be joined with no copy.
    name_ = "muster_" + std::to_string(++databases_);
    sql_in("",
           "SET sql_log_bin = 0 /*M! , wsrep_on = 0 */; CREATE USER IF NOT EXISTS muster@'127.0.0.1';"
           "GRANT ALL ON *.* TO muster@'127.0.0.1' WITH GRANT OPTION; CREATE DATABASE IF NOT EXISTS " +
               name_);
  } else if (options_.standby_of != nullptr) {
    name_ = options_.standby_of->name();
  } else {
    fresh();
  }
}

Database::~Database() {
  if (!server_ || engine() != Engine::kPostgres) return;
  // Unlike SIGKILL, this lets it give back its shared memory.
  server_->thaw();
  server_->signal(SIGQUIT);
  server_->wait();
}

Database& Database::shared() {
  static Database database;
  return database;
}

std::string Database::fresh() {
  const std::string next = "muster_" + std::to_string(++databases_);
  if (engine() != Engine::kSqlite) sql_in("", "CREATE DATABASE " + next);
  name_ = next;
  return url();
}

std::string Database::url_through(int port) const {
  if (engine() == Engine::kSqlite) return "sqlite:" + directory_ / name_;
  const std::string scheme = engine() == Engine::kPostgres ? "postgres" : "mysql";
  return scheme + "://muster@127.0.0.1:" + std::to_string(port) + "/" + name_;
}

Rows Database::sql_in(const std::string& database, const std::string& statements) const {
  if (engine() == Engine::kSqlite) return run_on_sqlite(directory_ / database, statements);
  if (engine() == Engine::kMariadb) return run_on_mysql(directory_ / "socket", database, statements);
  return run_on_postgres("user=muster client_encoding=UTF8 host=" + directory_.path() +
                             " port=" + std::to_string(port_) + " dbname=" + (database.empty() ? "postgres" : database),
                         statements);
}

Command Database::as_owner(std::vector<std::string> args) const {
  args[0] = server_program(engine(), args[0]);
  return {.args = std::move(args), .user = unprivileged_user(), .directory = directory_.path()};
}

void Database::initialise() const {
  const std::string data = data_directory();
  std::vector<std::string> args;
  if (options_.standby_of != nullptr) {
    const std::string primary = options_.standby_of->url() + "?application_name=standby";
    args = {"pg_basebackup", "-D", data, "-d", primary, "--write-recovery-conf", "--checkpoint=fast", "--no-sync"};
  } else if (engine() == Engine::kPostgres) {
    args = {"initdb", "-D", data, "-U", "muster", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"};
  } else if (has_mariadb()) {
    args = {"mariadb-install-db",
            "--no-defaults",
            "--datadir=" + data,
            "--skip-test-db",
            "--skip-name-resolve",
            "--auth-root-authentication-method=normal",
            "--tmpdir=" + directory_.path(),
            "--innodb-flush-log-at-trx-commit=2"};
  } else {
    args = {"mysqld", "--no-defaults", "--initialize-insecure", "--datadir=" + data};
  }
  run_checked(as_owner(args), 4 * kPatience);
}

Command Database::server_command() const {
  std::vector<std::string> args;
  if (engine() == Engine::kPostgres) {
    args = {"postgres", "-D", data_directory(), "-k", directory_.path(), "-h", "127.0.0.1", "--max_connections=200"};
    // In the data directory, so that a server that is killed leaves nothing in /dev/shm.
    args.emplace_back("--dynamic_shared_memory_type=mmap");
  } else {
    args = {has_mariadb() ? "mariadbd" : "mysqld",
            "--no-defaults",
            "--datadir=" + data_directory(),
            "--socket=" + directory_ / "socket",
            "--tmpdir=" + directory_.path(),
            "--bind-address=127.0.0.1",
            "--skip-name-resolve"};
    if (!has_mariadb()) args.emplace_back("--loose-mysqlx=OFF");
    args.emplace_back("--sync-binlog=1");
  }
  args.push_back("--port=" + std::to_string(port_));
  for (const std::string& setting : options_.settings) args.push_back("--" + setting);
  Command command = as_owner(args);
  command.env = options_.env;
  // The server keeps the durable settings that an agent insists on, but its flushes do nothing.
  if (!options_.durable) command.env["LD_PRELOAD"] += " libeatmydata.so";
  return command;
}

void Database::start() {
  if (engine() == Engine::kSqlite) throw std::logic_error("SQLite has no server");
  if (server_ && server_->running()) return;
  std::string problem;
  const bool answers = eventually([&] {
    // Just after a kill, PostgreSQL refuses to start until the last of the old processes has been reaped.
    if (!server_ || !server_->running()) {
      if (server_) problem = server_->err();
      server_.emplace(server_command());
    }
    try {
      return !sql_in("", "SELECT 1").empty();
    } catch (const std::runtime_error&) {
      return false;
    }
  });
  if (!answers) throw std::runtime_error("the database did not start: " + problem + server_->err());
}

void Database::stop() {
  process().signal(engine() == Engine::kPostgres ? SIGINT : SIGTERM);
  if (!process().wait()) throw std::runtime_error("the database did not stop: " + process().err());
}

Process& Database::process() {
  if (!server_) throw std::logic_error("SQLite has no server");
  return *server_;
}

}  // namespace muster::test
