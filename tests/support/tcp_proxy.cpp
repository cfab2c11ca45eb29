#include "tests/support/tcp_proxy.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <deque>
#include <list>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "tests/support/socket.h"

namespace muster::test {

struct TcpProxy::State {
  using Clock = std::chrono::steady_clock;
  static constexpr std::size_t kMaxChunks = 256;
  static constexpr std::size_t kClient = 0;

  struct Chunk {
    Clock::time_point due;
    std::string bytes;  ///< Empty for the end of the stream.
  };
  struct Side {
    Descriptor socket;
    std::deque<Chunk> unsent;  ///< On its way to this side.
    bool ended = false;

    bool accepts() const { return unsent.size() < kMaxChunks; }
  };
  struct Connection {
    std::array<Side, 2> sides;
    bool doomed = false;
    bool asking = false;
  };
  struct Faults {
    bool cut = false;
    std::array<bool, 2> held{};  ///< Whether what each side sends is held up.
    std::string blackhole_at;
    std::size_t withheld = 0;
    bool drop_replies = false;
    std::string drop_reply_to;
    std::chrono::microseconds delay{0};
    std::size_t bytes_per_second = SIZE_MAX;
  };

  void serve() {
    std::unique_lock lock(mutex);
    while (!stopping) {
      std::vector<pollfd> watched{{wake.get(), POLLIN, 0}, {listener.get(), POLLIN, 0}};
      const std::chrono::nanoseconds pause = watch_connections(watched);
      const timespec timeout{.tv_nsec = pause.count()};
      lock.unlock();
      ppoll(watched.data(), watched.size(), &timeout, nullptr);
      lock.lock();
      eventfd_t ignored = 0;
      if (watched[0].revents != 0) eventfd_read(wake.get(), &ignored);
      if (watched[1].revents != 0) admit();
      ready.clear();
      for (const pollfd& each : watched) {
        if (each.revents != 0) ready.push_back(each.fd);
      }
      connections.remove_if([&](Connection& connection) { return !relay(connection); });
    }
  }

  /// Gives how long until the next chunk is due.
  Clock::duration watch_connections(std::vector<pollfd>& watched) const {
    Clock::duration pause = std::chrono::milliseconds(500);
    const auto now = Clock::now();
    for (const Connection& connection : connections) {
      for (const std::size_t index : {0, 1}) {
        const Side& side = connection.sides[index];
        if (!side.ended && !faults.held[index] && connection.sides[1 - index].accepts())
          watched.push_back({side.socket.get(), POLLIN, 0});
        if (side.unsent.empty() || faults.held[1 - index]) continue;
        if (side.unsent.front().due <= now) {
          watched.push_back({side.socket.get(), POLLOUT, 0});
        } else {
          pause = std::min(pause, side.unsent.front().due - now);
        }
      }
    }
    return pause;
  }

  void admit() {
    Descriptor client(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    Descriptor server = faults.cut ? Descriptor() : connect_loopback(server_port);
    if (!client || !server) return;
    const int on = 1;
    for (const int fd : {client.get(), server.get()}) setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    connections.push_back({.sides = {Side{std::move(client)}, Side{std::move(server)}}});
  }

  /// Gives whether the connection stays open.
  bool relay(Connection& connection) { return pass_on(connection, 0) && pass_on(connection, 1); }

  bool pass_on(Connection& connection, std::size_t from) {
    if (faults.held[from]) return true;
    return take(connection, from) && (faults.held[from] || flush(connection.sides[1 - from]));
  }

  /// Sends what is to get through, and leaves the rest in `bytes`.
  void begin_blackhole(Side& server, std::string& bytes) {
    const std::size_t passed = bytes.size() - std::min(bytes.size(), faults.withheld);
    for (const Chunk& chunk : std::exchange(server.unsent, {})) send_all(server.socket, chunk.bytes);
    send_all(server.socket, std::string_view(bytes).substr(0, passed));
    bytes.erase(0, passed);
    faults.blackhole_at.clear();
    faults.held = {true, true};
  }

  bool take(Connection& connection, std::size_t index) {
    Side& from = connection.sides[index];
    Side& to = connection.sides[1 - index];
    if (from.ended || !to.accepts() || std::ranges::count(ready, from.socket.get()) == 0) return true;
    std::array<char, 65536> buffer;
    const ssize_t size = recv(from.socket.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN) return true;
    from.ended = size <= 0;
    std::string bytes(buffer.data(), from.ended ? 0 : size);
    if (index == kClient) {
      if (!from.ended && !connection.asking) ++requests;
      if (!faults.drop_reply_to.empty() && bytes.find(faults.drop_reply_to) != std::string::npos) {
        connection.doomed = true;
        faults.drop_reply_to.clear();
      }
      if (!faults.blackhole_at.empty() && bytes.find(faults.blackhole_at) != std::string::npos)
        begin_blackhole(to, bytes);
    } else if (faults.drop_replies || connection.doomed) {
      ++dropped_replies;
      return false;
    }
    connection.asking = index == kClient;
    const Clock::time_point start =
        std::max(Clock::now() + faults.delay, to.unsent.empty() ? Clock::time_point() : to.unsent.back().due);
    const Clock::time_point due = start + std::chrono::microseconds(bytes.size() * 1'000'000 / faults.bytes_per_second);
    if (from.ended || !bytes.empty()) to.unsent.push_back({due, std::move(bytes)});
    return true;
  }

  static bool flush(Side& side) {
    while (!side.unsent.empty() && side.unsent.front().due <= Clock::now()) {
      std::string& bytes = side.unsent.front().bytes;
      if (bytes.empty()) return false;
      const ssize_t sent = send(side.socket.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (sent < 0) return errno == EAGAIN;
      if (bytes.erase(0, sent).empty()) side.unsent.pop_front();
    }
    return true;
  }

  /// Reads or changes the state from the test's thread.
  auto with(auto action) {
    const std::lock_guard lock(mutex);
    eventfd_write(wake.get(), 1);
    return action(*this);
  }

  int server_port = 0;
  int port = free_port();
  Descriptor listener = listen_loopback(port);
  Descriptor wake{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::mutex mutex;
  Faults faults;
  std::list<Connection> connections;
  std::vector<int> ready;  ///< The sockets that the last wait reported.
  std::size_t dropped_replies = 0;
  std::size_t requests = 0;
  bool stopping = false;
  std::thread thread;
};

TcpProxy::TcpProxy(int server_port) : state_(std::make_unique<State>()) {
  require(state_->listener && state_->wake, "listen on loopback");
  state_->server_port = server_port;
  state_->thread = std::thread([this] { state_->serve(); });
}

TcpProxy::~TcpProxy() {
  state_->with([](State& state) { state.stopping = true; });
  state_->thread.join();
}

int TcpProxy::port() const { return state_->port; }

void TcpProxy::cut() {
  state_->with([](State& state) {
    state.faults.cut = true;
    state.connections.clear();
  });
}

void TcpProxy::blackhole() {
  state_->with([](State& state) { state.faults.held = {true, true}; });
}

void TcpProxy::blackhole_at(std::string text, std::size_t withheld) {
  state_->with([&](State& state) {
    state.faults.blackhole_at = std::move(text);
    state.faults.withheld = withheld;
  });
}

void TcpProxy::pass_requests() {
  state_->with([](State& state) { state.faults.held[State::kClient] = false; });
}

bool TcpProxy::blackholed() const {
  return state_->with([](const State& state) { return state.faults.held[1 - State::kClient]; });
}

void TcpProxy::delay(std::chrono::microseconds one_way) {
  state_->with([&](State& state) { state.faults.delay = one_way; });
}

void TcpProxy::throttle(std::size_t bytes_per_second) {
  state_->with([&](State& state) { state.faults.bytes_per_second = bytes_per_second; });
}

void TcpProxy::drop_replies() {
  state_->with([](State& state) { state.faults.drop_replies = true; });
}

void TcpProxy::drop_reply_to(std::string text) {
  state_->with([&](State& state) { state.faults.drop_reply_to = std::move(text); });
}

void TcpProxy::restore() {
  state_->with([](State& state) { state.faults = {}; });
}

std::size_t TcpProxy::connections() const {
  return state_->with([](const State& state) { return state.connections.size(); });
}

std::size_t TcpProxy::dropped_replies() const {
  return state_->with([](const State& state) { return state.dropped_replies; });
}

std::size_t TcpProxy::requests() const {
  return state_->with([](const State& state) { return state.requests; });
}

}  // namespace muster::test
