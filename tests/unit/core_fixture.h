// Agents on a store in memory, with clients that write down what they hear. Time passes only when a test says so.
#pragma once

#include <gmock/gmock.h>

#include <list>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "agent/protocol/gateway.h"
#include "agent/protocol/msgpack/front_end.h"
#include "libclient/wire/admin_messages.h"
#include "libclient/wire/job_messages.h"
#include "libclient/wire/key_messages.h"
#include "libclient/wire/lock_messages.h"
#include "libclient/wire/session_messages.h"
#include "tests/sim/memory_store.h"

namespace muster::core {

using Lines = std::vector<std::string>;

class CoreTest : public testing::Test {
 protected:
  enum class Reach {
    kFine,
    kSlow,       ///< Its call waits.
    kCut,        ///< Its calls fail, and do nothing.
    kLockedOut,  ///< The same, with a failure that needs an operator.
    kDiskFull,   ///< Its appends find no space.
    kLossy,      ///< Its next append commits and then fails, which leaves it cut.
    kStopped,    ///< The agent itself is frozen, or dead.
  };

  struct Node {
    /// Its appends and their outcomes, since this was last asked.
    Lines appends() { return std::exchange(appended, {}); }

    std::unique_ptr<Agent> agent;
    std::unique_ptr<protocol::Gateway> gateway;
    Reach reach = Reach::kFine;
    const Call* call = nullptr;
    Lines appended;
    std::size_t interests = 0;         ///< How many its last call declared.
    std::map<std::string, int> calls;  ///< How many of each kind.
  };

  class Client {
   public:
    Client(CoreTest& test, Node& node, Peer peer);

    template <class Request>
    void send(const Request& request) {
      std::string bytes;
      wire::write_request(bytes, static_cast<wire::RequestId>(methods_.size()), request);
      methods_.push_back(Request::kMethod);
      send_bytes(bytes);
    }
    void send_bytes(std::string_view bytes) { node_.gateway->receive(id_, bytes); }

    /// Sends a request, and gives all that has been heard when nothing more is to be done, on one line.
    template <class Request>
    std::string ask(const Request& request) {
      send(request);
      return line();
    }

    /// What has come since it was last asked, other than answers to pings.
    Lines heard();
    std::string line();
    /// Takes what the agent has ready, if anything, and does not step it otherwise.
    bool read(std::size_t most_bytes = SIZE_MAX);
    void close(bool by_client = true);
    /// The `hello` that would resume its session.
    wire::Hello resumption(std::vector<base::LockHandle> locks = {}) const;

    bool reading = true;
    bool pinging = true;
    wire::Resume known;
    std::int64_t timeout_ms = 0;
    std::int64_t lease_ms = 0;  ///< From the last ping.
    Error last_error;

   private:
    friend class CoreTest;

    void note(const wire::Envelope& message);

    CoreTest& test_;
    Node& node_;
    protocol::ConnectionId id_;
    bool open_ = true;
    std::vector<std::string_view> methods_;
    std::string input_;
    Lines heard_;
  };

  Node& start(Settings settings = {}, Reach reach = Reach::kFine);
  /// Connects, and says nothing.
  Client& dial(Node& node, Peer peer = {});
  Client& connect(Node& node, std::chrono::milliseconds timeout = 12s, Peer peer = {});

  Instant now() const { return now_; }
  /// Does all that can be done at the present time.
  void run();
  /// Lets time pass, while clients ping.
  void pass(Duration duration);
  /// Has the store answer one call of an agent that is otherwise slow.
  void serve(Node& node);

  /// Commits a record as another program would, behind the agents' backs.
  void plant(RecordFields fields, Action action = Action::kAdd);

  static wire::Lock lock(int handle, std::string key = "/l", std::int64_t limit = 1) {
    return {.handle = base::LockHandle{handle}, .key = std::move(key), .limit = limit};
  }
  static wire::Unlock unlock(int handle) { return {base::LockHandle{handle}}; }
  static wire::Watch watch(std::string path) { return {.watch = base::WatchId{1}, .path = std::move(path)}; }
  static bool has(const Node& node, std::string_view key) {
    return static_cast<bool>(node.agent->replica().records().find(Kind::kData, key));
  }

  /// Lets a fixture that has clients of another kind take their turn. Says whether they did anything.
  virtual bool step_others() { return false; }

  sim::MemoryStore store_;
  Lines warnings_;

 private:
  bool step(Node& node);

  Instant now_ = Instant(1h);
  std::mt19937_64 random_;
  protocol::MsgpackFrontEnd front_end_;
  std::list<Node> nodes_;
  std::list<Client> clients_;
};

}  // namespace muster::core
