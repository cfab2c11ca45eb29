// How each peer is started: one node, on loopback, as durable as it is by default.
#include "tests/bench/peers/peers.h"

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "tests/bench/systems/muster.h"

namespace muster::bench {
namespace {

using Args = std::vector<std::string>;

struct Recipe {
  Args version;
  /// Writes any configuration, and gives the command.
  std::function<Args(const test::TempDir& directory, const std::string& port)> server;
  std::function<Args(const std::string& port, const std::string& key, const std::string* value)> client;
  std::unique_ptr<Driver> (*driver)(Driver::Addresses);
  /// Whether a server that has accepted this connection can take clients.
  bool (*serves)(const Descriptor& connection) = [](const Descriptor&) { return true; };
};

class PeerServer final : public Server {
 public:
  PeerServer(const Recipe& recipe, bool distant) : recipe_(recipe), args_(recipe.server(directory_, port_)) {
    if (distant) {
      args_.insert(args_.begin(), MUSTER_SLOW_FLUSHES);
      proxy_.emplace(std::stoi(port_)).delay(kDistantOneWay);
    }
    start();
  }

  Driver::Addresses addresses() const override { return {proxy_ ? std::to_string(proxy_->port()) : port_}; }
  std::vector<pid_t> pids() override { return {process_->pid()}; }

  void stop() override {
    process_->signal(SIGTERM);
    check(process_->wait().has_value(), "the server did not stop");
  }

  void start() override {
    process_.emplace(test::Command{.args = args_, .directory = directory_.path()});
    const auto serves = [&] {
      const Descriptor connection = test::connect_loopback(std::stoi(port_));
      return connection && recipe_.serves(connection);
    };
    await([&] { return serves() || !process_->running(); }, "the server's port");
    check(process_->running(), "the server did not start: " + process_->out() + process_->err());
  }

  Args command(const std::string& key, const std::string* value) const override {
    return recipe_.client ? recipe_.client(port_, key, value) : Args();
  }

 private:
  const Recipe& recipe_;
  test::TempDir directory_;
  std::string port_ = std::to_string(test::free_port());
  Args args_;
  std::optional<test::Process> process_;
  std::optional<test::TcpProxy> proxy_;
};

class Peer final : public System {
 public:
  Peer(Traits traits, Recipe recipe) : System(std::move(traits)), recipe_(std::move(recipe)) {}

  std::string version() override { return first_line_of(recipe_.version); }
  std::unique_ptr<Driver> driver(Driver::Addresses ports) const override { return recipe_.driver(std::move(ports)); }
  void rest() override { warm_.reset(); }

  /// etcd and Consul slow down as their history grows, so each workload gets a new one. A JVM is kept warm.
  std::shared_ptr<Server> serve(const Setup& setup) override {
    const bool keeps_warm = traits().compiles_as_it_runs && !setup.cold && !setup.distant;
    if (warm_ && keeps_warm) return warm_;
    auto server = std::make_shared<PeerServer>(recipe_, setup.distant);
    await_first_write(*this, *server);
    if (keeps_warm) warm_ = server;
    return server;
  }

 private:
  Recipe recipe_;
  std::shared_ptr<Server> warm_;
};

/// A client that connects any earlier may be left waiting for most of its session timeout.
bool zookeeper_serves(const Descriptor& connection) {
  constexpr int kWaitMs = 100;
  pollfd answer{.fd = connection.get(), .events = POLLIN};
  std::string text(64, ' ');
  return test::send_all(connection, "srvr") && poll(&answer, 1, kWaitMs) == 1 &&
         read(connection.get(), text.data(), text.size()) > 0 && text.starts_with("Zookeeper version");
}

Recipe zookeeper() {
  static constexpr const char* kClassPath = "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-nop.jar";
  const auto server = [](const test::TempDir& directory, const std::string& port) -> Args {
    const std::string settings = fmt::format(
        "tickTime=2000\ndataDir={}\nclientPortAddress=127.0.0.1\nclientPort={}\nmaxClientCnxns=0\n"
        "admin.enableServer=false\n",
        directory / "data", port);
    return {"java", "-cp", kClassPath, "org.apache.zookeeper.server.ZooKeeperServerMain",
            directory.write("zoo.cfg", settings)};
  };
  // Its shell is a JVM of its own, and no match for a command.
  return {{"java", "-cp", kClassPath, "org.apache.zookeeper.version.VersionInfoMain"},
          server,
          {},
          zookeeper_driver,
          zookeeper_serves};
}

Recipe etcd() {
  const auto server = [](const test::TempDir& directory, const std::string& port) -> Args {
    const std::string clients = "http://127.0.0.1:" + port;
    const std::string peers = fmt::format("http://127.0.0.1:{}", test::free_port());
    return {"etcd",
            "--data-dir=" + directory / "data",
            "--listen-client-urls=" + clients,
            "--advertise-client-urls=" + clients,
            "--listen-peer-urls=" + peers,
            "--initial-advertise-peer-urls=" + peers,
            "--initial-cluster=default=" + peers,
            "--logger=zap",
            "--log-level=error"};
  };
  const auto client = [](const std::string& port, const std::string& key, const std::string* value) -> Args {
    return {"etcdctl", "--endpoints=127.0.0.1:" + port, value ? "put" : "get", key,
            value ? *value : "--print-value-only"};
  };
  return {{"etcd", "--version"}, server, client, etcd_driver};
}

Recipe consul(const std::string& program) {
  const auto server = [=](const test::TempDir& directory, const std::string& port) -> Args {
    const std::string settings = fmt::format(
        R"({{"server": true, "bootstrap_expect": 1, "node_name": "bench", "data_dir": "{}", "log_level": "err",
            "bind_addr": "127.0.0.1", "client_addr": "127.0.0.1", "disable_update_check": true, "session_ttl_min": "1s",
            "ports": {{"http": {}, "server": {}, "serf_lan": {}, "serf_wan": -1, "dns": -1}},
            "performance": {{"raft_multiplier": 1}}, "limits": {{"http_max_conns_per_client": 2000}}}})",
        directory / "data", port, test::free_port(), test::free_port());
    return {program, "agent", "-config-file=" + directory.write("consul.json", settings)};
  };
  const auto client = [=](const std::string& port, const std::string& key, const std::string* value) {
    Args args{program, "kv", value ? "put" : "get", "-http-addr=127.0.0.1:" + port, key.substr(1)};
    if (value) args.push_back(*value);
    return args;
  };
  return {{program, "version"}, server, client, consul_driver};
}

Recipe redis(const Args& durability) {
  const auto server = [=](const test::TempDir& directory, const std::string& port) {
    Args args{"redis-server", "--bind", "127.0.0.1", "--port", port, "--dir", directory.path()};
    args.insert(args.end(), durability.begin(), durability.end());
    return args;
  };
  return {{"redis-server", "--version"}, server, {}, redis_driver};
}

/// They are taken on the same PostgreSQL server as Muster's, by clients that connect to it themselves.
class AdvisoryLocks final : public System {
 public:
  explicit AdvisoryLocks(System& postgres)
      : System({"advisory", "advisory locks", Kind::kLockServer}), postgres_(postgres) {}

  std::string version() override { return "those of the same PostgreSQL"; }
  std::shared_ptr<Server> serve(const Setup& /*setup*/) override { return postgres_.serve({.agents = 0}); }
  std::unique_ptr<Driver> driver(Driver::Addresses urls) const override { return advisory_driver(std::move(urls)); }

 private:
  System& postgres_;
};

/// Muster on PostgreSQL, as ZooKeeper's client finds it.
class MusterPort final : public MusterSystem {
 public:
  MusterPort() : MusterSystem({"port", "Muster, PostgreSQL, ZooKeeper port", Kind::kPort}, test::Engine::kPostgres) {}

  std::unique_ptr<Driver> driver(Driver::Addresses ports) const override { return zookeeper_driver(std::move(ports)); }

  std::shared_ptr<Server> serve(const Setup& setup) override {
    Setup with_port = setup;
    with_port.port = true;
    auto server = MusterSystem::serve(with_port);
    await_first_write(*this, *server);
    return server;
  }
};

/// It runs on the same PostgreSQL server as Muster, in a database of its own.
class GraphileWorker final : public JobQueue {
 public:
  GraphileWorker(System& postgres, const std::string& tools)
      : JobQueue({"graphile", "graphile-worker", Kind::kJobQueue}),
        postgres_(postgres),
        package_(tools + "/graphile/node_modules/graphile-worker") {}

  std::string version() override { return first_line_of({"node", MUSTER_GRAPHILE_SCRIPT, package_}); }
  std::shared_ptr<Server> serve(const Setup& /*setup*/) override { return postgres_.serve({.agents = 0}); }
  std::unique_ptr<Driver> driver(Driver::Addresses /*addresses*/) const override { return nullptr; }

  Seconds time_empty_tasks(Server& server, std::size_t count) const override {
    const std::string url = server.addresses()[0];
    const test::Command command{.args = {"node", MUSTER_GRAPHILE_SCRIPT, package_, url, std::to_string(count)}};
    return Seconds(std::stod(test::run_checked(command, std::chrono::minutes(5))));
  }

 private:
  System& postgres_;
  std::string package_;
};

}  // namespace

void add_peers(Systems& systems, const std::string& tools) {
  const std::string root = std::filesystem::absolute(tools.empty() ? "." : tools);
  const auto add = [&](System::Traits traits, Recipe recipe) {
    systems.push_back(std::make_unique<Peer>(std::move(traits), std::move(recipe)));
  };
  systems.push_back(std::make_unique<MusterPort>());
  add({.name = "zookeeper",
       .title = "ZooKeeper",
       .shapes_of_256 = {{64, 4}, {16, 16}},
       .compiles_as_it_runs = true,
       .skips_events = true},
      zookeeper());
  add({.name = "etcd", .title = "etcd", .shapes_of_256 = {{1, 256}, {4, 64}}}, etcd());
  add({.name = "consul", .title = "Consul", .shapes_of_256 = {{256, 1}}, .skips_events = true},
      consul(root + "/consul/bin/consul"));
  systems.push_back(std::make_unique<AdvisoryLocks>(*systems.front()));
  add({"redis", "Redis", Kind::kLockServer}, redis({}));
  add({"redis-fsync", "Redis, appendfsync always", Kind::kLockServer},
      redis({"--appendonly", "yes", "--appendfsync", "always"}));
  systems.push_back(std::make_unique<GraphileWorker>(*systems.front(), root));
}

}  // namespace muster::bench
