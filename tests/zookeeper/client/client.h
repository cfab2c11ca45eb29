// A ZooKeeper client with no I/O, which keeps its session by the same rules as the real ones.
#pragma once

#include <deque>
#include <functional>
#include <set>

#include "agent/protocol/zookeeper/messages.h"

namespace muster::test {

namespace zk = protocol::zookeeper;

/// It throws std::runtime_error if the server breaks the protocol's order.
class ZooKeeperClient {
 public:
  /// It is not called if the connection ends first.
  using Answered = std::function<void(const zk::ReplyHeader&, zk::Reader&)>;

  explicit ZooKeeperClient(std::chrono::milliseconds timeout) : timeout_(timeout) {}

  /// Greets a server, and asks for the session back if there is one.
  void connected(base::Instant now);
  void disconnected();
  void receive(std::string_view bytes, base::Instant now);
  /// Pings if that is due.
  void advance(base::Instant now);
  base::Instant next_ping() const { return established_ ? pinged_at_ + timeout_ / 3 : base::kNever; }
  /// The driver must close the connection then. Until it does, the client trusts its session.
  base::Instant gives_up_at() const { return heard_at_ + timeout_ * 2 / 3; }

  bool established() const { return established_; }
  std::chrono::milliseconds timeout() const { return timeout_; }

  void ask(zk::Opcode opcode, const auto& body, Answered answered) {
    zk::Writer(output).frame(zk::RequestHeader{++last_xid_, opcode}, body);
    pending_.push_back({last_xid_, std::move(answered)});
  }
  /// Several writes go as a multi.
  void write(const std::vector<core::NodeWrite>& writes, Answered answered);
  /// Asks for a node's data, and keeps a watch on it across connections if it exists.
  void watch(const std::string& path, Answered answered);

  static core::NodeWrite create(std::string path, core::CreateMode mode = {}, std::string data = {});
  static core::NodeWrite set(std::string path, std::string data, std::int32_t version = core::kAnyVersion);
  static core::NodeWrite erase(std::string path) {
    return {.verb = core::NodeWrite::Verb::kDelete, .path = std::move(path)};
  }

  std::string output;  ///< The driver takes from its front.
  base::SessionId session{};
  std::string password = std::string(zk::kPasswordBytes, '\0');
  base::Revision seen = 0;
  int connections = 0;  ///< How many were established.
  int expiries = 0;
  std::function<void(const zk::WatcherEvent&)> on_event = [](const zk::WatcherEvent&) {};
  /// It is called for every reply, before the request's own callback.
  std::function<void(base::Revision)> on_zxid = [](base::Revision) {};

 private:
  void greeted(const zk::ConnectResponse& response);
  void handle(zk::Reader in);

  std::chrono::milliseconds timeout_;
  bool established_ = false;
  std::string input_;
  base::Instant heard_at_;
  base::Instant pinged_at_;
  zk::Xid last_xid_ = 0;
  std::deque<std::pair<zk::Xid, Answered>> pending_;
  std::set<std::string> watches_;
};

/// The body of the request for one write, or for a multi.
struct WriteRequest {
  zk::Opcode opcode() const;
  void write_to(zk::Writer& out) const;

  std::vector<core::NodeWrite> writes;
};

}  // namespace muster::test
