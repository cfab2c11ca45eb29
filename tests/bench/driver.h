// The one interface through which a workload reaches any system.
#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/socket.h"

namespace muster::bench {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// kCreate is for ZooKeeper's protocol, where a put of a new key would take two requests.
enum class Op { kPut, kCreate, kGet, kCachedGet, kLock, kUnlock, kPutEphemeral, kAdd };

/// Takes what a get or a watch found. It may run on a client library's thread.
using Done = std::function<void(std::string_view value)>;

/// One connection, with a session of its own. A failure goes to Driver::fail, and `done` is then never called.
class Client {
 public:
  virtual ~Client() = default;

  /// Does not wait. The arguments must last until `done` is called.
  virtual void send(Op op, const std::string& key, std::string_view value, const Done& done) = 0;

  /// Gives `on_value` each later value of a key that exists, and calls `ready` once it will.
  virtual void watch(const std::string& key, const Done& on_value, const Done& ready) = 0;
};

struct ClientOptions {
  bool alone = false;           ///< Nothing else will be in flight, so blocking calls will do.
  bool shortest_lease = false;  ///< The shortest that the server allows.
};

/// Owns a workload's clients, and runs from one thread those whose library has no threads of its own.
/// The first failure closes every client, and is thrown by `until`.
class Driver {
 public:
  using Addresses = std::vector<std::string>;
  static constexpr Seconds kPatience{120};

  explicit Driver(Addresses addresses) : addresses_(std::move(addresses)) {}
  virtual ~Driver() { close(); }

  /// Goes round the addresses.
  Client& connect(ClientOptions options = {});

  void until(const std::function<bool()>& condition, Seconds patience = kPatience);
  void idle_for(Seconds time) { idle_until(Clock::now() + std::chrono::duration_cast<Clock::duration>(time)); }
  void idle_until(Clock::time_point end);

  // Each of these waits.
  std::string call(Client& client, Op op, const std::string& key, std::string_view value = {});
  void watch(Client& client, const std::string& key, const Done& on_value);

  // For clients and checks, on any thread.
  void fail(std::string_view why);
  void deliver(const Done& done, std::string_view value = {}) const {
    if (!stopped_) done(value);
  }
  bool stopped() const { return stopped_; }

  // For clients that have no thread of their own.
  void on_readable(int fd, std::function<void()> action);
  void defer(std::function<void()> action) { deferred_.push_back(std::move(action)); }

 protected:
  virtual std::unique_ptr<Client> open(const std::string& address, ClientOptions options) = 0;
  /// Does what is ready, and waits for no longer than this.
  virtual void poll(std::chrono::nanoseconds longest);
  void close();

 private:
  void throw_if_stopped();

  Addresses addresses_;
  Descriptor epoll_ = new_epoll();
  std::deque<std::function<void()>> readers_;
  std::vector<std::function<void()>> deferred_;
  std::atomic<bool> stopped_ = false;
  std::mutex mutex_;
  std::string failure_;
  std::vector<std::unique_ptr<Client>> clients_;

  static Descriptor new_epoll();
};

template <class ClientType>
class DriverOf final : public Driver {
 public:
  using Driver::Driver;

 private:
  std::unique_ptr<Client> open(const std::string& address, ClientOptions options) override {
    return std::make_unique<ClientType>(*this, address, options);
  }
};

/// Throws unless a result is as it should be.
void check(bool holds, std::string_view otherwise);

}  // namespace muster::bench
