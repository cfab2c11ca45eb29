// Carries bytes between clients' sockets and the gateway.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <memory>
#include <vector>

#include "agent/io/loop.h"
#include "agent/io/user_names.h"
#include "agent/protocol/gateway.h"
#include "libclient/base/descriptor.h"

namespace muster::io {

/// Each socket gets one read, and a few writes, for each round of the loop, so that none keeps the others waiting.
class Server {
 public:
  /// `wake` is called before the core is given anything, to bring it to the present.
  Server(uv_loop_t& loop, protocol::Gateway& gateway, std::function<void()> wake);

  /// Does what the gateway wants of its sockets, and says whether it wanted anything.
  bool flush();

  /// Gives a front end the connections to this socket, in place of any earlier one, unless the server has stopped
  /// accepting.
  void accept_from(int listening_fd, protocol::FrontEnd& front_end);
  void stop_accepting();
  bool empty() const { return sockets_.empty(); }

 private:
  struct Socket {
    Socket(Descriptor its_fd, Poll its_poll) : fd(std::move(its_fd)), poll(std::move(its_poll)) {}

    Descriptor fd;
    Poll poll;
  };

  void accept_waiting();
  void accept_connections(int listening_fd, protocol::FrontEnd& front_end);
  void on_ready(protocol::ConnectionId id, int events);
  bool read(protocol::ConnectionId id, const Socket& socket);
  void write(protocol::ConnectionId id, Socket& socket);
  void close(protocol::ConnectionId id, bool by_client);

  uv_loop_t& loop_;
  protocol::Gateway& gateway_;
  std::function<void()> wake_;
  std::map<const protocol::FrontEnd*, Poll> accepting_;
  bool stopped_ = false;
  Alarm accept_retry_;
  bool starved_ = false;
  absl::flat_hash_map<protocol::ConnectionId, std::unique_ptr<Socket>> sockets_;
  std::vector<char> buffer_;
  UserNames user_names_;
};

}  // namespace muster::io
