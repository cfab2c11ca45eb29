// One program that uses Muster: the library's real session logic, and a driver for it.
#pragma once

#include <functional>
#include <memory>

#include "libclient/src/session/session.h"
#include "tests/sim/ledger.h"
#include "tests/sim/socket.h"

namespace muster::sim {

class ClientProcess final : public Process {
 public:
  /// Gives null if no agent listens on the client's host.
  using Dial = std::function<std::shared_ptr<Socket>(ClientProcess&)>;

  ClientProcess(Scheduler& scheduler, std::string its_name, std::size_t its_host, std::chrono::milliseconds its_timeout,
                Dial dial);

  client::Session& session() { return session_; }
  const client::Session& session() const { return session_; }
  /// Whether it still relies on its session.
  bool active() const { return alive() && !exiting_; }
  bool in_touch() const;

  /// Has the program do something, once it is running, and unless it has stopped by then.
  void later(Duration delay, std::function<void()> action);

  /// Ends its session in good order, and then dies.
  void exit();
  void kill();

  /// Notes that the library has shown the program this moment.
  void see(const Moment& moment) {
    if (seen == nullptr || seen->lost || moment.revision() > seen->revision()) seen = &moment;
  }

  const std::size_t host;
  const std::chrono::milliseconds timeout;
  const Moment* seen = nullptr;
  int connections_lost = 0;
  int disconnections = 0;

 private:
  void run() override;
  void connect();
  void read_socket();

  Dial dial_;
  client::Session session_;
  std::shared_ptr<Socket> socket_;
  std::multimap<Instant, std::function<void()>> plans_;
  bool exiting_ = false;
  bool ended_ = false;
};

}  // namespace muster::sim
