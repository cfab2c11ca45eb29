#include "agent/io/server.h"

#include <netdb.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <optional>

namespace muster::io {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kReadBytes = 64 * base::kKiB;
constexpr int kAcceptsPerRound = 64;
constexpr int kWritesPerRound = 8;
constexpr auto kAcceptRetry = 50ms;

std::optional<core::Peer> local_peer(int fd) {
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

core::Peer remote_peer(const sockaddr_storage& address) {
  // A socket that listens on every interface shows an IPv4 address after this.
  constexpr std::string_view kMappedPrefix = "::ffff:";
  std::array<char, NI_MAXHOST> host{};
  ::getnameinfo(reinterpret_cast<const sockaddr*>(&address), sizeof address, host.data(), host.size(), nullptr, 0,
                NI_NUMERICHOST);
  std::string_view text = host.data();
  if (text.starts_with(kMappedPrefix)) text.remove_prefix(kMappedPrefix.size());
  // The port has the same place in the addresses of both families.
  return {
      .uid = -1, .address = std::string(text), .port = ntohs(reinterpret_cast<const sockaddr_in&>(address).sin_port)};
}

}  // namespace

Server::Server(uv_loop_t& loop, protocol::Gateway& gateway, std::function<void()> wake)
    : loop_(loop),
      gateway_(gateway),
      wake_(std::move(wake)),
      accept_retry_(loop, [this] { accept_waiting(); }),
      buffer_(kReadBytes) {}

void Server::accept_waiting() {
  for (auto& [front_end, poll] : accepting_) poll.want(UV_READABLE);
}

void Server::accept_from(int listening_fd, protocol::FrontEnd& front_end) {
  if (stopped_) return;
  const auto accept = [this, listening_fd, &front_end](int /*events*/) { accept_connections(listening_fd, front_end); };
  accepting_.erase(&front_end);
  accepting_.try_emplace(&front_end, loop_, listening_fd, accept);
  accept_waiting();
}

void Server::stop_accepting() {
  stopped_ = true;
  accepting_.clear();
}

void Server::accept_connections(int listening_fd, protocol::FrontEnd& front_end) {
  wake_();
  for (int count = 0; count < kAcceptsPerRound; ++count) {
    sockaddr_storage address{};
    socklen_t size = sizeof address;
    Descriptor fd(::accept4(listening_fd, reinterpret_cast<sockaddr*>(&address), &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!fd) {
      if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED) return;
      // The socket stays readable, so without a pause this would spin.
      if (!std::exchange(starved_, true)) spdlog::warn("cannot accept connections for now: {}", std::strerror(errno));
      accepting_.at(&front_end).want(0);
      return accept_retry_.set(kAcceptRetry);
    }
    starved_ = false;
    std::optional<core::Peer> peer = address.ss_family == AF_UNIX ? local_peer(fd.get()) : remote_peer(address);
    if (!peer) continue;
    if (peer->uid >= 0) peer->user = user_names_.find(static_cast<uid_t>(peer->uid));
    const protocol::ConnectionId id = gateway_.accept(front_end, std::move(*peer));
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
