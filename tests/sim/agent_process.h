// One run of an agent: the real core, and a driver for it.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>

#include "agent/protocol/gateway.h"
#include "agent/protocol/msgpack/front_end.h"
#include "agent/protocol/zookeeper/front_end.h"
#include "tests/sim/database.h"
#include "tests/sim/socket.h"

namespace muster::sim {

/// After each round it checks that its replica is exactly a state that the database had.
class AgentProcess final : public Process {
 public:
  AgentProcess(Scheduler& scheduler, Database& database, const Ledger& ledger, std::size_t host,
               const core::Settings& settings);

  std::size_t host() const { return line_.host; }
  bool listening() const { return alive() && !stopping_; }
  const core::Agent& core() const { return *agent_; }

  void connect(std::shared_ptr<Socket> socket);
  void drop_a_socket();
  void declare_restored();
  void shut_down();
  void crash();

 private:
  /// Hosts boot at different times, so their clocks differ.
  Duration clock_ahead() const { return std::array{2h, 5h, 0h}.at(host() % 3); }
  void run() override;
  void read_sockets();
  void write_socket(protocol::ConnectionId id);
  void close_socket(protocol::ConnectionId id, bool by_client);
  void check_replica();
  /// Has the next round do something.
  void post(std::function<void()> action);

  Database& database_;
  const Ledger& ledger_;
  Database::Line line_;
  std::unique_ptr<core::Agent> agent_;
  protocol::MsgpackFrontEnd front_end_;
  protocol::ZooKeeperFrontEnd zookeeper_{2181, scheduler_.now()};
  std::optional<protocol::Gateway> gateway_;
  std::vector<std::function<void()>> posted_;
  std::vector<std::shared_ptr<Socket>> backlog_;
  std::map<protocol::ConnectionId, std::shared_ptr<Socket>> sockets_;
  std::vector<protocol::ConnectionId> blocked_;
  bool stopping_ = false;
  core::Position checked_;
};

}  // namespace muster::sim
