// A ZooKeeper client that the fault tests kill and freeze. It goes from agent to agent, takes a lock again and again,
// and records each hold.
//
// usage: zookeeper_worker NAME HISTORY PORT...
//
// Once its standard input ends it takes the lock once more, closes its session, and exits with 0.
#include <poll.h>
#include <sys/socket.h>

#include <iostream>
#include <random>
#include <span>

#include "tests/faults/history.h"
#include "tests/faults/worker.h"
#include "tests/zookeeper/client/lock_recipe.h"

namespace muster::test {
namespace {

using namespace std::chrono_literals;

base::Instant now() { return base::Instant(std::chrono::microseconds(now_us())); }

class ZooKeeperWorker {
 public:
  ZooKeeperWorker(const std::string& name, const std::string& history, std::vector<int> ports)
      : name_(name), recorder_(history), ports_(std::move(ports)), lock_(client_, kZooKeeperLock, name) {
    client_.on_event = [this](const zk::WatcherEvent& event) { lock_.notified(event); };
  }

  void run() {
    while (!closed_) {
      if (!socket_) connect();
      // An answer that waited while this process was frozen says nothing of the present.
      const base::Instant before_wait = now();
      wait();
      if (socket_) read(before_wait);
      use_lock();
      client_.advance(now());
      if (socket_ && !send_all(socket_, std::exchange(client_.output, {}))) hang_up();
    }
  }

 private:
  void connect() {
    socket_ = connect_loopback(ports_[random_() % ports_.size()]);
    if (socket_) client_.connected(now());
  }

  void hang_up() {
    socket_ = {};
    client_.disconnected();
    closing_ = false;
  }

  void wait() {
    std::array<pollfd, 2> fds{{{socket_ ? socket_.get() : -1, POLLIN}, {stopping_ ? -1 : STDIN_FILENO, POLLIN}}};
    ::poll(fds.data(), fds.size(), /*timeout=*/25);
    stopping_ = stopping_ || fds[1].revents != 0;
  }

  void read(base::Instant before_wait) {
    std::array<char, 4096> buffer{};
    const ssize_t size = ::recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (size == 0 || (size < 0 && errno != EAGAIN) || now() >= client_.gives_up_at()) return hang_up();
    if (size > 0) client_.receive({buffer.data(), static_cast<std::size_t>(size)}, before_wait);
  }

  void use_lock() {
    if (closing_) return;
    if (!lock_.holds()) {
      lock_.want(now() >= rest_until_);
    } else if (stopping_) {
      closing_ = true;
      return client_.ask(zk::Opcode::kCloseSession, zk::Empty{}, [this](const auto&, auto&) { closed_ = true; });
    } else {
      record_hold();
    }
    lock_.step();
  }

  /// A hold that goes on after a reconnection is the same hold, since nobody else may have had the lock in between.
  void record_hold() {
    if (const std::int64_t token = lock_.number() + 1; token != hold_.token) {
      hold_ = {.kind = Fact::Kind::kHold, .client = name_, .start_us = now_us(), .key = kZooKeeperLock, .token = token};
      hold_.session = static_cast<std::int64_t>(client_.session);
      release_at_ = now() + random_() % 1000 * 1ms;
    }
    hold_.end_us = std::min(now(), client_.gives_up_at()).time_since_epoch().count();
    if (hold_.end_us >= hold_.start_us) recorder_.record(hold_);
    if (now() < release_at_) return;
    lock_.want(false);
    rest_until_ = now() + 200ms;
  }

  std::string name_;
  Recorder recorder_;
  std::vector<int> ports_;
  std::mt19937 random_{std::random_device()()};
  ZooKeeperClient client_{4s};
  LockRecipe lock_;
  Descriptor socket_;
  Fact hold_;
  base::Instant release_at_;
  base::Instant rest_until_;
  bool stopping_ = false;
  bool closing_ = false;
  bool closed_ = false;
};

}  // namespace
}  // namespace muster::test

int main(int argc, char** argv) try {
  if (argc < 4) return 1;
  std::vector<int> ports;
  for (const char* port : std::span(argv, argc).subspan(3)) ports.push_back(std::stoi(port));
  muster::test::ZooKeeperWorker(argv[1], argv[2], std::move(ports)).run();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
