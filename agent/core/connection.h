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

/// About what an entry adds to a reply, beyond its key and value.
inline constexpr std::size_t kEntryOverheadBytes = 128;

/// Bytes in order. A large event is shared among the connections that it goes to, not copied for each.
class Outbox {
 public:
  /// The string to append to.
  std::string& tail();
  void share(std::shared_ptr<const std::string> bytes);

  std::string_view front() const;
  void consume(std::size_t bytes);
  std::size_t size() const { return sealed_bytes_ + tail_.size() - consumed_; }
  /// The memory that it shares with no other connection, give or take a window.
  std::size_t own_bytes() const { return tail_.size(); }

 private:
  std::deque<std::shared_ptr<const std::string>> sealed_;
  std::size_t sealed_bytes_ = 0;
  std::string tail_;
  std::size_t consumed_ = 0;
};

/// A scan is a request whose work grows with the namespace. So that it cannot keep the loop and the queue from the
/// others, a client begins only so many at a time.
enum class ScanLoad : std::size_t {
  kReplay = 1,     ///< It goes through a page of events.
  kRecords = 128,  ///< It goes through more than kFewRecords.
  kFull = 256,
};
inline constexpr std::size_t kFewRecords = 256;

class Connection {
 public:
  /// The connection adds its id to `touched` when it has news for the socket.
  Connection(ConnectionId its_id, Peer its_peer, Context& context, std::vector<ConnectionId>& touched)
      : id(its_id), peer(std::move(its_peer)), context_(context), touched_(touched) {}

  /// Has `write` append a message to a string: now, or if the client is behind, when it has read what came before. So
  /// a client that does not read costs references to records, and not copies of them. `bytes` is about the size of
  /// a message that can be large; such a one also waits while the agent holds its limit in unread replies.
  template <class Write>
  void send(Write write, std::size_t bytes = 0) {
    if (closed) return;
    if (congested() || !has_room_for(bytes)) {
      deferred_.push_back({std::move(write), bytes});
      deferred_bytes_ += bytes;
      touch();
    } else {
      write(out().tail());
      count_output();
    }
  }

  /// For a sender that can wait, and has seen that the connection is not congested.
  Outbox& out();
  bool congested() const { return !deferred_.empty() || outbox_.size() >= context_.settings.output_window_bytes; }

  std::string_view output() const { return outbox_.front(); }
  void sent(std::size_t bytes);
  /// Whether so many replies are unread that it should take no more requests.
  bool backlogged() const;
  bool has_full_scan_load() const { return scan_load >= static_cast<std::size_t>(ScanLoad::kFull); }
  bool waits_for_room() const { return !deferred_.empty() && outbox_.size() == 0; }
  /// Whether it waits for room, or holds some while there is none left.
  bool short_of_room() const { return waits_for_room() || (holds_large_reply() && !has_room_for(outbox_.own_bytes())); }
  Instant unread_since() const { return unread_since_; }
  bool holds_large_reply() const { return outbox_.own_bytes() > 2 * context_.settings.output_window_bytes; }

  /// The socket is gone. Queued work can keep the connection for long, so this lets go of its output.
  void close();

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
  std::size_t scans = 0;      ///< Not yet answered.
  std::size_t scan_load = 0;  ///< Of those begun since the gateway last let it begin more.

 private:
  struct Deferred {
    std::function<void(std::string&)> write;
    std::size_t bytes;
  };

  bool has_room_for(std::size_t bytes) const;
  void count_output();

  Context& context_;
  std::vector<ConnectionId>& touched_;
  bool touched_now_ = false;
  Outbox outbox_;
  Instant unread_since_;
  Share output_share_;
  std::deque<Deferred> deferred_;
  std::size_t deferred_bytes_ = 0;
};

/// The memory of a request, counted against its client and the agent.
struct Cost {
  std::shared_ptr<Connection> connection;
  Share agent_bytes;
  Share client_bytes;
};

/// The duty to answer one request. It counts against its client's limits until it is answered or destroyed.
class Request {
 public:
  Request(std::shared_ptr<Connection> connection, wire::RequestId id, Context& context, std::size_t bytes);
  Request(Request&&) = default;
  Request& operator=(Request&&) = delete;
  ~Request();

  Connection& connection() const { return *connection_; }
  const Peer& peer() const { return connection_->peer; }

  void count_as(ScanLoad scan);
  /// For work that stays queued even if the request is answered.
  Cost take_cost() { return {connection_, std::move(agent_bytes_), std::move(client_bytes_)}; }

  /// `make` gives the reply, of about `bytes`. It may be called later, so it owns whatever the reply views.
  template <class Make>
  void reply_with(Make make, std::size_t bytes = 0) {
    connection_->send([id = id_, make = std::move(make)](std::string& out) { wire::write_reply(out, id, make()); },
                      bytes);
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
  Share scan_;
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
