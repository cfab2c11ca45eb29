// ZooKeeper's clients on the agents of CoreTest.
#pragma once

#include <fmt/format.h>

#include "agent/protocol/zookeeper/front_end.h"
#include "tests/unit/core_fixture.h"
#include "tests/zookeeper/client/client.h"

namespace muster::core {

namespace zk = protocol::zookeeper;

class NodesTest : public CoreTest {
 protected:
  class Keeper : public test::ZooKeeperClient {
   public:
    Keeper(NodesTest& test, std::chrono::milliseconds its_timeout) : ZooKeeperClient(its_timeout), test_(test) {
      on_event = [this](const zk::WatcherEvent& event) {
        constexpr auto kChanges = std::to_array({"", "created", "deleted", "changed", "children"});
        events_.push_back(fmt::format("{} {}", kChanges.at(static_cast<std::size_t>(event.change)), event.path));
      };
    }

    /// Opens a socket, and says nothing.
    void dial(Node& node) {
      hang_up();
      node_ = &node;
      id_ = node.gateway->accept(test_.zookeeper_, {.uid = -1, .address = "10.0.0.1"});
    }
    void join(Node& node) {
      dial(node);
      connected(test_.now());
      test_.run();
    }
    void hang_up() {
      if (node_ != nullptr) node_->gateway->closed(id_, true);
      node_ = nullptr;
      disconnected();
    }
    bool open() const { return node_ != nullptr; }

    /// Gives nothing if there is no answer.
    std::optional<NodeError> call(zk::Opcode opcode, const auto& request, auto&... answer) {
      const auto error = std::make_shared<std::optional<NodeError>>();
      ask(opcode, request, [error, &answer...](const zk::ReplyHeader& header, [[maybe_unused]] zk::Reader& in) {
        *error = header.error;
        if (header.error == NodeError::kNone) (in.read(answer), ...);
      });
      test_.run();
      return *error;
    }
    std::optional<NodeError> apply(const NodeWrite& write) {
      const test::WriteRequest request{{write}};
      return call(request.opcode(), request);
    }
    void must(const NodeWrite& write) { EXPECT_EQ(apply(write), NodeError::kNone) << write.path; }
    std::optional<Stat> stat(std::string path, bool watch = false) {
      Stat found;
      if (call(zk::Opcode::kExists, zk::PathAndWatch{std::move(path), watch}, found) != NodeError::kNone) return {};
      return found;
    }
    Lines children(std::string path) {
      Lines names;
      EXPECT_EQ(call(zk::Opcode::kGetChildren, zk::PathAndWatch{std::move(path)}, names), NodeError::kNone);
      return names;
    }
    Lines events() {
      test_.run();
      return std::exchange(events_, {});
    }

    bool step() {
      if (node_ == nullptr || node_->reach == Reach::kStopped) return false;
      if (pinging) advance(test_.now());
      const bool wrote = !output.empty() && node_->gateway->traffic(id_).wants_input;
      if (wrote) node_->gateway->receive(id_, std::exchange(output, {}));
      const protocol::Traffic traffic = node_->gateway->traffic(id_);
      if (traffic.close) hang_up();
      if (traffic.close || traffic.output.empty() || !reading) return wrote || traffic.close;
      const std::string bytes(traffic.output);
      node_->gateway->sent(id_, bytes.size());
      if (raw) *raw += bytes;
      if (!raw) receive(bytes, test_.now());
      return true;
    }

    bool pinging = true;
    bool reading = true;
    std::optional<std::string> raw;  ///< If it is set, it takes what comes in place of the client.

   private:
    NodesTest& test_;
    Node* node_ = nullptr;
    protocol::ConnectionId id_{};
    Lines events_;
  };

  Keeper& add_keeper(std::chrono::milliseconds timeout = 12s) { return keepers_.emplace_back(*this, timeout); }
  Keeper& join(Node& node, std::chrono::milliseconds timeout = 12s) {
    Keeper& keeper = add_keeper(timeout);
    keeper.join(node);
    EXPECT_TRUE(keeper.established());
    return keeper;
  }

 private:
  bool step_others() override {
    bool busy = false;
    for (Keeper& keeper : keepers_) busy = keeper.step() || busy;
    return busy;
  }

  protocol::ZooKeeperFrontEnd zookeeper_{2181, now()};
  std::list<Keeper> keepers_;
};

}  // namespace muster::core
