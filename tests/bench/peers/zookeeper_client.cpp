// ZooKeeper through its multi-threaded C library. Every step starts from the callback of the one before.
#include <zookeeper/zookeeper.h>

#include <algorithm>

#include "tests/bench/peers/peers.h"

namespace muster::bench {
namespace {

class ZooKeeperClient final : public Client {
 public:
  ZooKeeperClient(Driver& driver, const std::string& port, ClientOptions options) : driver_(driver) {
    zoo_set_debug_level(static_cast<ZooLogLevel>(0));
    // The server allows from 2 to 20 ticks.
    const int timeout_ms = options.shortest_lease ? 4'000 : 40'000;
    handle_.reset(zookeeper_init(("127.0.0.1:" + port).c_str(), nullptr, timeout_ms, nullptr, nullptr, 0));
    check(handle_ != nullptr, "cannot make a ZooKeeper client");
    // Otherwise it looks its address up for each request.
    zoo_set_servers_resolution_delay(handle_.get(), -1);
  }

  void send(Op op, const std::string& key, std::string_view value, const Done& done) override {
    switch (op) {
      case Op::kPut:
        return put(key, value, done);
      case Op::kCreate:
        return create(key, value, ZOO_PERSISTENT, [this, &done](int code, const char*) { finish(code, done); });
      case Op::kGet:
        // A read is linearizable only after a sync. Requests keep their order, so it need not wait for the reply.
        succeeded(zoo_async(handle(), key.c_str(), [](int, const char*, const void*) {}, nullptr));
        [[fallthrough]];
      case Op::kCachedGet:
        return start<const char*, int, const Stat*>(
            [&](auto callback, void* context) { return zoo_aget(handle(), key.c_str(), 0, callback, context); },
            [this, &done](int code, const char* data, int size, const Stat*) {
              if (succeeded(code)) driver_.deliver(done, {data, static_cast<std::size_t>(size)});
            });
      case Op::kLock:
        lock_ = {&key, &done};
        return join_queue();
      case Op::kUnlock:
        return start<>(
            [&](auto callback, void* context) { return zoo_adelete(handle(), place_.c_str(), -1, callback, context); },
            [this, &done](int code) { finish(code, done); });
      case Op::kAdd:
        return driver_.fail("ZooKeeper has no add");
      case Op::kPutEphemeral:
        return create(key, value, ZOO_EPHEMERAL, [this, &done](int code, const char*) { finish(code, done); });
    }
  }

  void watch(const std::string& key, const Done& on_value, const Done& ready) override {
    watched_ = {&key, &on_value};
    read_and_watch(ready);
  }

 private:
  struct Interest {
    const std::string* key = nullptr;
    const Done* done = nullptr;
  };
  struct Close {
    void operator()(zhandle_t* handle) const { zookeeper_close(handle); }
  };

  zhandle_t* handle() const { return handle_.get(); }

  bool succeeded(int code) {
    if (code != ZOK) driver_.fail(zerror(code));
    return code == ZOK;
  }

  void finish(int code, const Done& done) {
    if (succeeded(code)) driver_.deliver(done);
  }

  /// Has `request` make a call whose completion, with these `Results`, goes to `then`.
  template <class... Results, class Request, class Then>
  void start(Request request, Then then) {
    struct Context {
      Driver& driver;
      Then then;
    };
    const auto callback = [](int code, Results... results, const void* data) {
      const std::unique_ptr<const Context> context(static_cast<const Context*>(data));
      if (!context->driver.stopped()) context->then(code, results...);
    };
    auto* context = new Context{driver_, then};
    if (!succeeded(request(+callback, context))) delete context;
  }

  template <class Then>
  void create(const std::string& key, std::string_view value, int mode, Then then) {
    const auto request = [&](auto callback, void* context) {
      return zoo_acreate(handle(), key.c_str(), value.data(), static_cast<int>(value.size()), &ZOO_OPEN_ACL_UNSAFE,
                         mode, callback, context);
    };
    start<const char*>(request, then);
  }

  void put(const std::string& key, std::string_view value, const Done& done) {
    const auto request = [&](auto callback, void* context) {
      return zoo_aset(handle(), key.c_str(), value.data(), static_cast<int>(value.size()), -1, callback, context);
    };
    start<const Stat*>(request, [this, &key, value, &done](int code, const Stat*) {
      if (code != ZNONODE) return finish(code, done);
      create(key, value, ZOO_PERSISTENT, [this, &done](int created, const char*) { finish(created, done); });
    });
  }

  /// The C library has only watches that fire once, and carry no value.
  void read_and_watch(const Done& done) {
    const watcher_fn changed = [](zhandle_t*, int type, int, const char*, void* self) {
      auto& client = *static_cast<ZooKeeperClient*>(self);
      if (type == ZOO_CHANGED_EVENT && !client.driver_.stopped()) client.read_and_watch(*client.watched_.done);
    };
    start<const char*, int, const Stat*>(
        [&](auto callback, void* context) {
          return zoo_awget(handle(), watched_.key->c_str(), changed, this, callback, context);
        },
        [this, &done](int code, const char* data, int size, const Stat*) {
          if (succeeded(code)) driver_.deliver(done, {data, static_cast<std::size_t>(size)});
        });
  }

  // The usual recipe for a lock: the lowest of the sequential children holds it, and each watches the one before.
  void join_queue() {
    create(*lock_.key + "/place-", "", ZOO_EPHEMERAL_SEQUENTIAL, [this](int code, const char* path) {
      if (code == ZNONODE) return create(*lock_.key, "", ZOO_PERSISTENT, [this](int, const char*) { join_queue(); });
      if (!succeeded(code)) return;
      place_ = path;
      look_at_queue();
    });
  }

  void look_at_queue() {
    const auto request = [&](auto callback, void* context) {
      return zoo_aget_children(handle(), lock_.key->c_str(), 0, callback, context);
    };
    start<const String_vector*>(request, [this](int code, const String_vector* children) {
      if (!succeeded(code)) return;
      const std::string_view mine = std::string_view(place_).substr(lock_.key->size() + 1);
      std::string_view before;
      for (int index = 0; index < children->count; ++index) {
        if (children->data[index] < mine) before = std::max<std::string_view>(before, children->data[index]);
      }
      if (before.empty()) return driver_.deliver(*lock_.done);
      wait_for(*lock_.key + "/" + std::string(before));
    });
  }

  void wait_for(const std::string& place) {
    const watcher_fn gone = [](zhandle_t*, int type, int, const char*, void* self) {
      auto& client = *static_cast<ZooKeeperClient*>(self);
      if (type == ZOO_DELETED_EVENT && !client.driver_.stopped()) client.look_at_queue();
    };
    start<const char*, int, const Stat*>(
        [&](auto callback, void* context) { return zoo_awget(handle(), place.c_str(), gone, this, callback, context); },
        [this](int code, const char*, int, const Stat*) {
          if (code == ZNONODE) return look_at_queue();
          succeeded(code);
        });
  }

  Driver& driver_;
  Interest watched_;
  Interest lock_;
  std::string place_;
  std::unique_ptr<zhandle_t, Close> handle_;
};

}  // namespace

std::unique_ptr<Driver> zookeeper_driver(Driver::Addresses ports) {
  return std::make_unique<DriverOf<ZooKeeperClient>>(std::move(ports));
}

}  // namespace muster::bench
