// ZooKeeper's usual lock: the lowest ephemeral sequential node holds it, and each other watches the one before its own.
#pragma once

#include "tests/zookeeper/client/client.h"

namespace muster::test {

/// As Curator does, it puts its name in its node's, to find that again after a create whose answer was lost. It throws
/// std::runtime_error if it ever finds two.
class LockRecipe {
 public:
  LockRecipe(ZooKeeperClient& client, std::string path, std::string name)
      : client_(client), path_(std::move(path)), name_(std::move(name)) {}

  void want(bool wanted);
  /// Sends the next request, if any. The driver calls it after anything has happened.
  void step();
  /// The driver passes on each event.
  void notified(const zk::WatcherEvent& event);

  /// It does not hold the lock while it has no connection.
  bool holds() const {
    return state_ == State::kHolding && client_.established() && connection_ == client_.connections;
  }
  /// The sequence number of its node, while it holds the lock.
  std::int64_t number() const { return number_; }

 private:
  enum class State { kUnsure, kAsking, kIdle, kWaiting, kHolding };

  void listed(std::vector<std::string> children);
  void write(const core::NodeWrite& write);

  ZooKeeperClient& client_;
  std::string path_;
  std::string name_;
  bool wanted_ = false;
  State state_ = State::kIdle;
  int connection_ = 0;
  int expiries_ = 0;
  std::int64_t number_ = 0;
};

}  // namespace muster::test
