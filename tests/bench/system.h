// What is measured: a product, and its running servers.
#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "tests/bench/driver.h"

namespace muster::bench {

inline constexpr std::chrono::microseconds kDistantOneWay{500};

struct Setup {
  std::size_t agents = 1;  ///< A peer is always one node.
  std::vector<std::string> agent_flags;
  bool distant = false;  ///< The database or the peer is 1 ms away, there and back, and its flushes take 2 ms more.
  bool cold = false;     ///< A new process, even if the system would rather keep a warm one.
  bool port = false;     ///< The agents serve ZooKeeper's protocol, and their addresses are those ports.
};

/// A peer's node, or Muster's agents. It is ready for writes when it is made.
class Server {
 public:
  virtual ~Server() = default;

  virtual Driver::Addresses addresses() const = 0;
  virtual std::vector<pid_t> pids() = 0;
  virtual std::vector<pid_t> database_pids() { return {}; }

  virtual void stop() = 0;
  /// Starts it on the same data, and returns as soon as it takes connections.
  virtual void start() = 0;

  /// The command that prints a key's value, or with `value`, sets it. Empty if there is none to compare.
  virtual std::vector<std::string> command(const std::string& key, const std::string* value) const = 0;
};

/// A way to keep `connections * depth` requests in flight.
struct Shape {
  std::size_t connections = 1;
  std::size_t depth = 1;
};

enum class Kind {
  kMuster,       ///< Through libmuster and the command line.
  kOtherClient,  ///< Muster through another client than the default one, for puts and gets.
  kPort,         ///< Muster through its ZooKeeper port, with ZooKeeper's client.
  kPeer,         ///< Another coordination service.
  kLockServer,   ///< Only for locks.
  kJobQueue,     ///< Only for jobs.
};

class System {
 public:
  struct Traits {
    std::string name;  ///< For filters.
    std::string title;
    Kind kind = Kind::kPeer;
    std::vector<Shape> shapes_of_256;  ///< Each is tried, and the best counts.
    bool compiles_as_it_runs = false;
    bool skips_events = false;  ///< Whether a watcher is promised only the latest value.
  };

  explicit System(Traits traits) : traits_(std::move(traits)) {}
  virtual ~System() = default;

  const Traits& traits() const { return traits_; }
  bool is_peer() const { return traits_.kind >= Kind::kPeer; }

  /// Empty if it is not installed.
  virtual std::string version() = 0;
  virtual std::shared_ptr<Server> serve(const Setup& setup) = 0;
  virtual std::unique_ptr<Driver> driver(Driver::Addresses addresses) const = 0;
  /// Stops whatever it keeps running between workloads.
  virtual void rest() {}

 private:
  Traits traits_;
};

using Systems = std::vector<std::unique_ptr<System>>;

void add_muster(Systems& systems);
/// After `add_muster`. `tools` is where `./dev bench` has put what Debian lacks.
void add_peers(Systems& systems, const std::string& tools);

/// A System of Kind::kJobQueue.
class JobQueue : public System {
 public:
  using System::System;

  /// From the start of the first until the end of the last is recorded.
  virtual Seconds time_empty_tasks(Server& server, std::size_t count) const = 0;
};

/// Tries each millisecond, so that the wait adds little to a timed start. Throws if it never comes true.
void await(const std::function<bool()>& condition, std::string_view what);

/// Tries until a write succeeds.
void await_first_write(const System& system, const Server& server);

/// Runs a program, and gives how long it took and what it printed. Throws if it fails.
std::pair<Seconds, std::string> time_process(std::vector<std::string> args);

/// The first line that a program prints, or nothing if it fails.
std::string first_line_of(std::vector<std::string> args);

}  // namespace muster::bench
