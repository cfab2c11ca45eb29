// Carries bytes between clients' sockets and the core.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <optional>
#include <vector>

#include "agent/core/agent.h"
#include "agent/io/loop.h"
#include "libclient/base/descriptor.h"

namespace muster::io {

/// Each socket gets one read, and a few writes, for each turn of the loop, so that none keeps the others waiting.
class Server {
 public:
  /// `wake` is called before the core is given anything, to bring it to the present.
  Server(uv_loop_t& loop, core::Agent& agent, int listening_fd, std::function<void()> wake);

  /// Does what the core wants of its sockets, and says whether it wanted anything.
  bool flush();

  /// Changes to another listening socket, unless the server has stopped accepting.
  void accept_from(int listening_fd);
  void stop_accepting();
  bool empty() const { return sockets_.empty(); }

 private:
  struct Socket {
    Socket(Descriptor its_fd, Poll its_poll) : fd(std::move(its_fd)), poll(std::move(its_poll)) {}

    Descriptor fd;
    Poll poll;
  };

  void accept_waiting();
  void accept_connections();
  void on_ready(core::ConnectionId id, int events);
  bool read(core::ConnectionId id, const Socket& socket);
  void write(core::ConnectionId id, Socket& socket);
  void close(core::ConnectionId id, bool by_client);

  uv_loop_t& loop_;
  core::Agent& agent_;
  int listening_fd_;
  std::function<void()> wake_;
  std::optional<Poll> accepting_;
  Alarm accept_retry_;
  bool starved_ = false;
  absl::flat_hash_map<core::ConnectionId, std::unique_ptr<Socket>> sockets_;
  std::vector<char> buffer_;
};

}  // namespace muster::io
