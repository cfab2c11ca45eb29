#include "tests/zookeeper/client/lock_recipe.h"

#include <algorithm>
#include <stdexcept>

namespace muster::test {
namespace {

std::int64_t number_of(const std::string& child) { return std::stoll(child.substr(child.rfind('-') + 1)); }

}  // namespace

void LockRecipe::want(bool wanted) {
  if (wanted != wanted_ && state_ != State::kAsking) state_ = State::kUnsure;
  wanted_ = wanted;
}

void LockRecipe::notified(const zk::WatcherEvent& event) {
  if (state_ == State::kWaiting && event.path.starts_with(path_)) state_ = State::kUnsure;
}

void LockRecipe::step() {
  if (!client_.established()) return;
  // A waiter relies on its watch being set again, unless that has gone with its session.
  const bool keeps_waiting = state_ == State::kWaiting && expiries_ == client_.expiries;
  if (connection_ != client_.connections && !keeps_waiting) state_ = State::kUnsure;
  connection_ = client_.connections;
  expiries_ = client_.expiries;
  if (state_ != State::kUnsure) return;
  state_ = State::kAsking;
  client_.ask(zk::Opcode::kGetChildren, zk::PathAndWatch{path_}, [this](const zk::ReplyHeader& header, zk::Reader& in) {
    if (header.error == core::NodeError::kNoNode) return write(ZooKeeperClient::create(path_));
    listed(in.take<std::vector<std::string>>());
  });
}

void LockRecipe::write(const core::NodeWrite& write) {
  client_.write({write}, [this](const auto&, auto&) { state_ = State::kUnsure; });
}

void LockRecipe::listed(std::vector<std::string> children) {
  // The node of an expired session may outlast the news of that, and is not this session's.
  const std::string prefix = name_ + '.' + std::to_string(client_.expiries) + '-';
  const auto is_own = [&](const std::string& child) { return child.starts_with(prefix); };
  if (std::ranges::count_if(children, is_own) > 1) throw std::runtime_error("a lost create took effect after a resume");
  std::ranges::sort(children, {}, number_of);
  const auto own = std::ranges::find_if(children, is_own);
  if (own == children.end()) {
    if (wanted_) return write(ZooKeeperClient::create(path_ + '/' + prefix, core::CreateMode::kEphemeralSequential));
    state_ = State::kIdle;
  } else if (!wanted_) {
    write(ZooKeeperClient::erase(path_ + '/' + *own));
  } else if (own == children.begin()) {
    number_ = number_of(*own);
    state_ = State::kHolding;
  } else {
    client_.watch(path_ + '/' + *std::prev(own), [this](const zk::ReplyHeader& header, auto&) {
      state_ = header.error == core::NodeError::kNone && wanted_ ? State::kWaiting : State::kUnsure;
    });
  }
}

}  // namespace muster::test
