// The agent's Unix socket.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "libclient/base/descriptor.h"
#include "libclient/base/result.h"

namespace muster::io {

struct SocketOptions {
  std::string path;
  mode_t mode = 0660;
  std::optional<gid_t> group;
};

/// A listening socket that no other agent has. It takes the place of one left by a dead agent.
class Listener {
 public:
  static base::Result<Listener> open(const SocketOptions& options);

  /// Takes a socket that is listening already. Its file stays its maker's, to outlast this agent.
  static Listener adopt(Descriptor socket);

  Listener(Listener&&) = default;
  Listener& operator=(Listener&&) = delete;
  ~Listener();

  const std::string& path() const { return path_; }
  int fd() const { return socket_.get(); }

 private:
  Listener(std::string path, Descriptor lock, Descriptor socket)
      : path_(std::move(path)), lock_(std::move(lock)), socket_(std::move(socket)) {}

  std::string path_;
  Descriptor lock_;  ///< Held on a file beside the socket, so that two agents that start at once cannot both win.
  Descriptor socket_;
};

}  // namespace muster::io
