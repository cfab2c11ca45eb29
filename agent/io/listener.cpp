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
#include "libclient/base/socket_path.h"

namespace muster::io {
namespace {

constexpr std::string_view kTaken = "another agent is serving there";

Descriptor unix_socket() { return Descriptor(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)); }

bool is_at(const Descriptor& file, const std::string& path) {
  struct stat opened{};
  struct stat named{};
  return ::fstat(file.get(), &opened) == 0 && ::lstat(path.c_str(), &named) == 0 && opened.st_dev == named.st_dev &&
         opened.st_ino == named.st_ino;
}

}  // namespace

base::Result<Listener> Listener::open(const SocketOptions& options) {
  if (auto error = base::check_socket_path(options.path)) return *error;
  Listener listener(options);
  const base::Result<Descriptor> made = listener.repair();
  if (!made) return base::Error{made.error().code, made.error().message + "; --socket names another place"};
  return listener;
}

Listener Listener::adopt(Descriptor socket) {
  sockaddr_un address{};
  socklen_t size = sizeof address;
  ::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
  ::fcntl(socket.get(), F_SETFL, ::fcntl(socket.get(), F_GETFL) | O_NONBLOCK);
  Listener listener({.path = std::string(address.sun_path, ::strnlen(address.sun_path, sizeof address.sun_path))});
  listener.socket_ = std::move(socket);
  listener.socket_file_ = Descriptor(::open(listener.path().c_str(), O_PATH | O_CLOEXEC | O_NOFOLLOW));
  return listener;
}

Listener::~Listener() {
  if (lock_ && is_at(socket_file_, path())) ::unlink(path().c_str());
}

base::Result<Descriptor> Listener::repair() {
  const bool adopted = socket_ && !lock_;
  if (adopted && socket_file_ && !is_at(socket_file_, path())) {
    return failure("systemd made that socket, so restart muster-agent.socket");
  }
  if (adopted) return Descriptor();
  if (auto error = take_lock()) return *error;
  if (is_at(socket_file_, path())) return Descriptor();
  base::Result<Descriptor> socket = bind_socket();
  if (socket) std::swap(*socket, socket_);
  return socket;
}

std::optional<base::Error> Listener::take_lock() {
  const std::string lock_path = path() + ".lock";
  if (is_at(lock_, lock_path)) return std::nullopt;
  // If this fails, opening the lock says why.
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path()).parent_path(), ignored);
  Descriptor lock(::open(lock_path.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!lock) return failure(std::strerror(errno));
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) return failure(kTaken);
  lock_ = std::move(lock);
  return std::nullopt;
}

base::Result<Descriptor> Listener::bind_socket() {
  sockaddr_un address{.sun_family = AF_UNIX};
  path().copy(address.sun_path, base::kMaxSocketPathBytes);
  const auto* name = reinterpret_cast<const sockaddr*>(&address);
  const char* file = address.sun_path;
  if (::connect(unix_socket().get(), name, sizeof address) == 0) return failure(kTaken);
  if (struct stat found{}; ::lstat(file, &found) == 0) {
    if (!S_ISSOCK(found.st_mode)) return failure("a file that is not a socket is in the way");
    ::unlink(file);
  }

  // Nobody can connect before `listen`, and by then the mode and group are set.
  Descriptor socket = unix_socket();
  if (!socket || ::bind(socket.get(), name, sizeof address) != 0) return failure(std::strerror(errno));
  Descriptor bound(::open(file, O_PATH | O_CLOEXEC | O_NOFOLLOW));
  if (!bound || (options_.group && ::chown(file, static_cast<uid_t>(-1), *options_.group) != 0) ||
      ::chmod(file, options_.mode) != 0 || ::listen(socket.get(), SOMAXCONN) != 0) {
    const base::Error error = failure(std::strerror(errno));
    ::unlink(file);
    return error;
  }
  socket_file_ = std::move(bound);
  return socket;
}

base::Error Listener::failure(std::string_view reason) const {
  return {base::Code::kUnavailable, fmt::format("cannot listen on {}: {}", base::quote(path()), reason)};
}

}  // namespace muster::io
