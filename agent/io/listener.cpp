#include "agent/io/listener.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cstring>
#include <filesystem>

#include "libclient/base/path.h"

namespace muster::io {
namespace {

Descriptor unix_socket() { return Descriptor(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)); }

}  // namespace

base::Result<Listener> Listener::open(const SocketOptions& options) {
  const std::string& path = options.path;
  const auto failure = [&](std::string_view reason) {
    return base::Error{base::Code::kUnavailable,
                       fmt::format("cannot listen on {}: {}; --socket names another place", base::quote(path), reason)};
  };
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) return failure("a socket's path is limited to 107 bytes");
  path.copy(address.sun_path, path.size());
  const auto* name = reinterpret_cast<const sockaddr*>(&address);

  // If this fails, opening the lock says why.
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  Descriptor lock(::open((path + ".lock").c_str(), O_RDONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!lock) return failure(std::strerror(errno));
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 || ::connect(unix_socket().get(), name, sizeof address) == 0) {
    return failure("another agent is serving there");
  }
  if (struct stat found{}; ::lstat(path.c_str(), &found) == 0) {
    if (!S_ISSOCK(found.st_mode)) return failure("a file that is not a socket is in the way");
    ::unlink(path.c_str());
  }

  // Nobody can connect before `listen`, and by then the mode and group are set.
  Descriptor socket = unix_socket();
  if (!socket || ::bind(socket.get(), name, sizeof address) != 0) return failure(std::strerror(errno));
  Listener listener(path, std::move(lock), std::move(socket));
  if ((options.group && ::chown(path.c_str(), static_cast<uid_t>(-1), *options.group) != 0) ||
      ::chmod(path.c_str(), options.mode) != 0 || ::listen(listener.fd(), SOMAXCONN) != 0) {
    return failure(std::strerror(errno));
  }
  return listener;
}

Listener Listener::adopt(Descriptor socket) {
  sockaddr_un address{};
  socklen_t size = sizeof address;
  ::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
  ::fcntl(socket.get(), F_SETFL, ::fcntl(socket.get(), F_GETFL) | O_NONBLOCK);
  return {std::string(address.sun_path, ::strnlen(address.sun_path, sizeof address.sun_path)), {}, std::move(socket)};
}

Listener::~Listener() {
  if (lock_) ::unlink(path_.c_str());
}

}  // namespace muster::io
