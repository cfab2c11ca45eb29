#include "agent/io/server.h"

#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <cstring>

namespace muster::io {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kReadBytes = 64 * base::kKiB;
constexpr int kAcceptsPerRound = 64;
constexpr int kWritesPerRound = 8;
constexpr auto kAcceptRetry = 50ms;

std::optional<core::Peer> peer_of(int fd) {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  if (::getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) return std::nullopt;
  core::Peer peer{credentials.uid, {credentials.gid}, credentials.pid};

  // The first call only learns the size.
  size = 0;
  ::getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);
  std::vector<gid_t> groups(size / sizeof(gid_t));
  if (!groups.empty() && ::getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) == 0) {
    peer.gids.insert(peer.gids.end(), groups.begin(), groups.end());
  }
  return peer;
}

}  // namespace

Server::Server(uv_loop_t& loop, protocol::Gateway& gateway, protocol::FrontEnd& front_end, int listening_fd,
               std::function<void()> wake)
    : loop_(loop),
      gateway_(gateway),
      front_end_(front_end),
      listening_fd_(listening_fd),
      wake_(std::move(wake)),
      accept_retry_(loop, [this] { accept_waiting(); }),
      buffer_(kReadBytes) {
  accepting_.emplace(loop, listening_fd, [this](int /*events*/) { accept_connections(); });
  accept_waiting();
}

void Server::accept_waiting() {
  if (accepting_) accepting_->want(UV_READABLE);
}

void Server::accept_from(int listening_fd) {
  if (!accepting_) return;
  listening_fd_ = listening_fd;
  accepting_.emplace(loop_, listening_fd, [this](int /*events*/) { accept_connections(); });
  accept_waiting();
}

void Server::stop_accepting() { accepting_.reset(); }

void Server::accept_connections() {
  wake_();
  for (int count = 0; count < kAcceptsPerRound; ++count) {
    Descriptor fd(::accept4(listening_fd_, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!fd) {
      if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED) return;
      // The socket stays readable, so without a pause this would spin.
      if (!std::exchange(starved_, true)) spdlog::warn("cannot accept connections for now: {}", std::strerror(errno));
      accepting_->want(0);
      return accept_retry_.set(kAcceptRetry);
    }
    starved_ = false;
    std::optional<core::Peer> peer = peer_of(fd.get());
    if (!peer) continue;
    const protocol::ConnectionId id = gateway_.accept(front_end_, std::move(*peer));
    const int number = fd.get();
    auto& socket = sockets_[id] =
        std::make_unique<Socket>(std::move(fd), Poll(loop_, number, [this, id](int events) { on_ready(id, events); }));
    read(id, *socket);
  }
}

void Server::on_ready(protocol::ConnectionId id, int events) {
  wake_();
  Socket& socket = *sockets_.at(id);
  if ((events & UV_READABLE) != 0 && !read(id, socket)) return;
  if ((events & UV_WRITABLE) != 0) write(id, socket);
}

/// Says whether the socket is still open.
bool Server::read(protocol::ConnectionId id, const Socket& socket) {
  const ssize_t size = ::recv(socket.fd.get(), buffer_.data(), buffer_.size(), 0);
  if (size > 0) {
    gateway_.receive(id, {buffer_.data(), static_cast<std::size_t>(size)});
  } else if (size == 0 || (errno != EAGAIN && errno != EINTR)) {
    close(id, size == 0 || errno == ECONNRESET);
    return false;
  }
  return true;
}

void Server::write(protocol::ConnectionId id, Socket& socket) {
  protocol::Traffic traffic = gateway_.traffic(id);
  for (int count = 0; count < kWritesPerRound && !traffic.output.empty() && !traffic.close; ++count) {
    const ssize_t size = ::send(socket.fd.get(), traffic.output.data(), traffic.output.size(), MSG_NOSIGNAL);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) break;
    if (size < 0) return close(id, errno == EPIPE || errno == ECONNRESET);
    gateway_.sent(id, static_cast<std::size_t>(size));
    traffic = gateway_.traffic(id);
  }
  if (traffic.close) return close(id, false);
  socket.poll.want((traffic.wants_input ? UV_READABLE : 0) | (traffic.output.empty() ? 0 : UV_WRITABLE));
}

void Server::close(protocol::ConnectionId id, bool by_client) {
  gateway_.closed(id, by_client);
  sockets_.erase(id);
}

bool Server::flush() {
  const std::vector<protocol::ConnectionId> ready = gateway_.take_needing_flush();
  for (const protocol::ConnectionId id : ready) write(id, *sockets_.at(id));
  return !ready.empty();
}

}  // namespace muster::io
