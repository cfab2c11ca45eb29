// The agent's Unix socket.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <utility>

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

  /// Takes a socket that is already listening. Its file belongs to whoever made it, and outlasts this agent.
  static Listener adopt(Descriptor socket);

  Listener(Listener&&) = default;
  Listener& operator=(Listener&&) = delete;
  ~Listener();

  const std::string& path() const { return options_.path; }
  int fd() const { return socket_.get(); }

  /// Makes the socket and its lock file again if they have been removed or replaced. If that changes `fd`, it gives the
  /// old socket, which the caller must stop polling before it closes.
  base::Result<Descriptor> repair();

 private:
  explicit Listener(SocketOptions options) : options_(std::move(options)) {}

  std::optional<base::Error> take_lock();
  base::Result<Descriptor> bind_socket();
  base::Error failure(std::string_view reason) const;

  SocketOptions options_;
  Descriptor lock_;  ///< Held on a file beside the socket, so that two agents that start at once cannot both win.
  Descriptor socket_;
  Descriptor socket_file_;  ///< The file that `bind` made, to tell it from another of the same name.
};

}  // namespace muster::io
