// Locks on Redis through hiredis. A lock is a key with a TTL, and its waiters block on a list that a release pushes to.
#include <hiredis/hiredis.h>
#include <unistd.h>

#include "tests/bench/peers/peers.h"

namespace muster::bench {
namespace {

constexpr const char* kRelease = R"(
  if redis.call('GET', KEYS[1]) ~= ARGV[1] then return redis.error_reply('the lock is not held') end
  redis.call('DEL', KEYS[1], KEYS[2])
  return redis.call('LPUSH', KEYS[2], 1))";

/// One request at a time.
class RedisClient final : public Client {
 public:
  RedisClient(Driver& driver, const std::string& port, ClientOptions options)
      : driver_(driver),
        connection_(redisConnect("127.0.0.1", std::stoi(port)), redisFree),
        lease_ms_(options.shortest_lease ? 1000 : 30'000) {
    check(connection_ && connection_->err == 0, "cannot connect to Redis");
    name_ = std::to_string(getpid()) + "-" + std::to_string(connection_->fd);
    driver.on_readable(connection_->fd, [this] { receive(); });
  }

  void send(Op op, const std::string& key, std::string_view value, const Done& done) override {
    const auto finish = [this, &done](const redisReply&) { driver_.deliver(done); };
    if (op == Op::kLock) return acquire(key, done);
    if (op == Op::kUnlock)
      return request(finish, "EVAL %s 2 %s %s:free %s", kRelease, key.c_str(), key.c_str(), name_.c_str());
    if (op == Op::kPut) return request(finish, "SET %s %b", key.c_str(), value.data(), value.size());
    driver_.fail("Redis is measured only as a lock");
  }

  void watch(const std::string& /*key*/, const Done& /*on_value*/, const Done& /*ready*/) override {
    driver_.fail("Redis is measured only as a lock");
  }

 private:
  using Then = std::function<void(const redisReply&)>;

  /// A waiter tries again after a short time, since a key that expires pushes nothing.
  void acquire(const std::string& key, const Done& done) {
    const auto tried = [this, &key, &done](const redisReply& reply) {
      if (reply.type != REDIS_REPLY_NIL) return driver_.deliver(done);
      request([this, &key, &done](const redisReply&) { acquire(key, done); }, "BLPOP %s:free 0.1", key.c_str());
    };
    request(tried, "SET %s %s NX PX %d", key.c_str(), name_.c_str(), lease_ms_);
  }

  void request(Then then, const char* format, auto... arguments) {
    then_ = std::move(then);
    if (redisAppendCommand(connection_.get(), format, arguments...) != REDIS_OK ||
        redisBufferWrite(connection_.get(), nullptr) != REDIS_OK) {
      driver_.fail(connection_->errstr);
    }
  }

  void receive() {
    void* parsed = nullptr;
    if (redisBufferRead(connection_.get()) != REDIS_OK ||
        redisGetReplyFromReader(connection_.get(), &parsed) != REDIS_OK)
      return driver_.fail(connection_->errstr);
    const std::unique_ptr<redisReply, void (*)(void*)> reply(static_cast<redisReply*>(parsed), freeReplyObject);
    if (!reply) return;
    if (reply->type == REDIS_REPLY_ERROR) return driver_.fail(reply->str);
    const Then then = std::move(then_);
    then(*reply);
  }

  Driver& driver_;
  std::unique_ptr<redisContext, void (*)(redisContext*)> connection_;
  int lease_ms_;
  std::string name_;
  Then then_;
};

}  // namespace

std::unique_ptr<Driver> redis_driver(Driver::Addresses ports) {
  return std::make_unique<DriverOf<RedisClient>>(std::move(ports));
}

}  // namespace muster::bench
