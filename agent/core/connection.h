// One client's connection, as bytes waiting to go out and requests waiting for their replies.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "agent/core/context.h"
#include "libclient/wire/envelope.h"

namespace muster::core {

enum class ConnectionId : std::uint64_t {};
struct Session;

/// Bytes in order. A large event is shared among the connections that it goes to, not copied for each.
class Outbox {
 public:
  /// The string to append to.
  std::string& tail();
  void share(std::shared_ptr<const std::string> bytes);

  std::string_view front() const;
  void consume(std::size_t bytes);
  std::size_t size() const { return sealed_bytes_ + tail_.size() - consumed_; }

 private:
  std::deque<std::shared_ptr<const std::string>> sealed_;
  std::size_t sealed_bytes_ = 0;
  std::string tail_;
  std::size_t consumed_ = 0;
};

class Connection {
 public:
  /// The connection adds its id to `touched` when it has news for the socket.
  Connection(ConnectionId its_id, Peer its_peer, Context& context, std::vector<ConnectionId>& touched)
      : id(its_id), peer(std::move(its_peer)), context_(context), touched_(touched) {}

  /// Has `write` append a message to a string: now, or if the client is behind, when it has read what came before. So
  /// a client that does not read costs references to records, and not copies of them.
  template <class Write>
  void send(Write write) {
    if (closed) return;
    if (congested()) {
      deferred_.emplace_back(std::move(write));
    } else {
      write(out().tail());
    }
  }

  /// For a sender that can wait, and has seen that the connection is not congested.
  Outbox& out();
  bool congested() const { return !deferred_.empty() || outbox_.size() >= context_.settings.output_window_bytes; }

  std::string_view output() const { return outbox_.front(); }
  void sent(std::size_t bytes);
  bool backlogged() const { return deferred_.size() >= context_.settings.max_requests; }

  void touch();
  void untouch() { touched_now_ = false; }

  const ConnectionId id;
  const Peer peer;
  std::shared_ptr<Session> session;  ///< Null before the first hello is answered.
  AuthorPtr author;                  ///< Null before the first hello.
  bool resuming = false;
  bool left = false;    ///< It takes no more requests.
  bool closed = false;  ///< The socket is gone.
  bool closed_by_client = false;

  std::size_t requests = 0;  ///< Not yet answered.
  std::size_t request_bytes = 0;
  std::size_t queued_writes = 0;

 private:
  Context& context_;
  std::vector<ConnectionId>& touched_;
  bool touched_now_ = false;
  Outbox outbox_;
  std::deque<std::function<void(std::string&)>> deferred_;
};

/// The duty to answer one request. It counts against its client's limits until it is answered or destroyed.
class Request {
 public:
  Request(std::shared_ptr<Connection> connection, wire::RequestId id, Share agent_bytes, std::size_t bytes);
  Request(Request&&) = default;
  Request& operator=(Request&&) = delete;
  ~Request();

  Connection& connection() const { return *connection_; }
  const Peer& peer() const { return connection_->peer; }

  /// `make` gives the reply. It may be called later, so it owns whatever the reply views.
  template <class Make>
  void reply_with(Make make) {
    connection_->send([id = id_, make = std::move(make)](std::string& out) { wire::write_reply(out, id, make()); });
  }

  /// For a reply that views nothing.
  template <class Reply>
  void reply(Reply value) {
    reply_with([value = std::move(value)]() -> const Reply& { return value; });
  }

  void fail(Error error);

 private:
  std::shared_ptr<Connection> connection_;
  wire::RequestId id_;
  Share agent_bytes_;
  Share client_bytes_;
  Share client_requests_;
};

/// Keeps something for each connection.
class ConnectionObserver {
 public:
  virtual ~ConnectionObserver() = default;

  /// The connection is no longer congested.
  virtual void drained(Connection& /*connection*/) {}
  /// The connection will take no more requests: the client closed it, or the agent is about to.
  virtual void leaving(Connection& connection) = 0;
};

}  // namespace muster::core
