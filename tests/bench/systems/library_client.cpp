// Muster through libmuster's C API.
#include <stdexcept>
#include <unordered_map>

#include "muster.hpp"
#include "tests/bench/systems/muster.h"

namespace muster::bench {
namespace {

/// `kFlags` are those of a client whose calls do not block.
template <unsigned kFlags>
class LibraryClient final : public Client {
 public:
  LibraryClient(Driver& driver, const std::string& socket, ClientOptions options)
      : driver_(driver),
        blocks_(options.alone),
        client_({.socket_path = socket,
                 .session_timeout = std::chrono::seconds(options.shortest_lease ? 1 : 0),
                 .timeout = std::chrono::seconds(60),
                 .flags = blocks_ ? 0U : kFlags}) {
    if (blocks_ || kFlags != MUSTER_NO_THREAD) return;
    driver.on_readable(muster_fd(client_.native()), [this] { muster_process(client_.native()); });
  }

  void send(Op op, const std::string& key, std::string_view value, const Done& done) override {
    if (blocks_) {
      blocked_ = {op, &key, value, &done};
      return driver_.defer([this] { block(blocked_); });
    }
    const muster_options options{.done = completed, .user = &receiver_for(done)};
    if (request(op, key, value, options, nullptr) != MUSTER_OK) driver_.fail(muster_last_error());
  }

  void watch(const std::string& key, const Done& on_value, const Done& ready) override {
    const muster_event_fn on_event = [](const muster_event* event, void* user) {
      const auto& [driver, done] = *static_cast<Receiver*>(user);
      if (event->entry == nullptr) return driver->fail(std::string("a watch got ") + muster_event_name(event->type));
      driver->deliver(*done, view(event->entry->value));
    };
    const muster_options options{.flags = MUSTER_EXACT, .done = completed, .user = &receiver_for(ready)};
    if (muster_watch_open(client_.native(), key.c_str(), on_event, &receiver_for(on_value), &options, nullptr)) {
      driver_.fail(muster_last_error());
    }
  }

 private:
  struct Receiver {
    Driver* driver;
    const Done* done;
  };
  struct Request {
    Op op;
    const std::string* key;
    std::string_view value;
    const Done* done;
  };

  Receiver& receiver_for(const Done& done) {
    const std::lock_guard guard(mutex_);
    return receivers_.try_emplace(&done, &driver_, &done).first->second;
  }

  static void completed(const muster_result* result, void* user) {
    const auto& [driver, done] = *static_cast<Receiver*>(user);
    if (result->status != MUSTER_OK) return driver->fail(result->message);
    driver->deliver(*done, result->entry != nullptr ? view(result->entry->value) : std::string_view());
  }

  void block(Request blocked) {
    muster_result* raw = nullptr;
    const muster_status status = request(blocked.op, *blocked.key, blocked.value, {}, &raw);
    const Result result(status, raw);
    if (!result) return driver_.fail(result.message());
    driver_.deliver(*blocked.done, result.value());
  }

  muster_status request(Op op, const std::string& key, std::string_view value, muster_options options,
                        muster_result** result) {
    switch (op) {
      case Op::kPutEphemeral:
        options.flags = MUSTER_EPHEMERAL;
        [[fallthrough]];
      case Op::kPut:
      case Op::kCreate:
        return muster_put(client_.native(), key.c_str(), bytes(value), &options, result);
      case Op::kAdd:
        return muster_add(client_.native(), key.c_str(), 1, &options, result);
      case Op::kCachedGet:
        options.flags = MUSTER_CACHED;
        [[fallthrough]];
      case Op::kGet:
        return muster_get(client_.native(), key.c_str(), &options, result);
      case Op::kLock:
        return muster_lock_acquire(lock_for(key), MUSTER_FOREVER, &options, result);
      case Op::kUnlock:
        return muster_lock_release(lock_for(key), &options);
    }
    return MUSTER_INVALID;
  }

  /// The client frees its locks when it closes.
  muster_lock* lock_for(const std::string& key) {
    const std::lock_guard guard(mutex_);
    muster_lock*& lock = locks_[key];
    if (lock == nullptr) muster_lock_open(client_.native(), key.c_str(), nullptr, &lock);
    return lock;
  }

  Driver& driver_;
  bool blocks_;
  Request blocked_{};
  std::mutex mutex_;  ///< For the two maps, since callbacks make requests too.
  std::unordered_map<const Done*, Receiver> receivers_;
  std::unordered_map<std::string, muster_lock*> locks_;
  muster::Client client_;
};

}  // namespace

std::unique_ptr<Driver> library_driver(Driver::Addresses sockets) {
  return std::make_unique<DriverOf<LibraryClient<0>>>(std::move(sockets));
}

std::unique_ptr<Driver> threadless_driver(Driver::Addresses sockets) {
  return std::make_unique<DriverOf<LibraryClient<MUSTER_NO_THREAD>>>(std::move(sockets));
}

}  // namespace muster::bench
