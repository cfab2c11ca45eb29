// One client's connection, whatever its protocol: its input, its output, and the back-pressure between them.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "agent/core/agent.h"
#include "agent/protocol/outbox.h"

namespace muster::protocol {

using ConnectionId = core::ClientId;

/// What the connections of one gateway have in common. They own it together, since queued work can keep a connection
/// alive for longer than its gateway.
struct ConnectionPool {
  const core::Services& core;
  std::size_t input_bytes = 0;  ///< In large messages that have not yet come in full.
  std::size_t reply_bytes = 0;  ///< In large replies that have not yet been read.
  std::vector<ConnectionId> needing_flush;
};

/// What a connection needs of its socket.
struct Traffic {
  std::string_view output;  ///< It is valid until the agent is next stepped. Once it is sent there may be more.
  bool wants_input = true;
  bool close = false;
};

/// A front end derives from this, and supplies the framing and the encoding.
class Connection : public core::Client, public std::enable_shared_from_this<Connection> {
 public:
  Connection(std::shared_ptr<ConnectionPool> pool, core::Peer peer);

  // The gateway uses these.

  void receive(std::string_view bytes);
  void sent(std::size_t bytes);
  /// It is called before the socket is next looked at.
  void flushing();
  Traffic traffic();
  /// The socket is gone. Queued work can keep the connection for long, so this lets go of its buffers.
  virtual void close(bool by_client);
  /// Closes the connection now, whatever is unwritten.
  void drop();

  /// Since when it has held a large part of a message, if it does.
  std::optional<core::Instant> unfinished_since() const;
  void discard_input() { keep_input({}); }
  /// Whether a reply waits for room in the pool, or it holds a large one while there is no room left.
  bool short_of_room() const;
  /// Sends the replies that now have room, or drops the client if it has left a large reply unread for too long.
  void make_room();

  bool congested() const override { return !deferred_.empty() || outbox_.size() >= window(); }
  void dismiss(std::string reason) override;
  void load_changed() override;

 protected:
  /// Handles the first message in `input`, and gives its size. Gives 0 if it is incomplete or has ended the connection.
  virtual std::size_t handle_message(std::string_view input) = 0;
  virtual void write_goodbye(std::string& out, std::string_view reason) const = 0;
  /// Whether output may go to the socket now. A front end that says no must see to it that `load_changed` follows.
  virtual bool may_send() { return true; }

  /// Leaves the message in the input until the connection's load next changes. `handle_message` returns what it gives.
  std::size_t pause_input();

  /// Has `write` append a message to a string. If the client is behind, that happens once it has read what came before,
  /// so a client that does not read costs references to records and not copies of them. `bytes` is about the size of
  /// the message. A large one also waits while the agent holds its limit in unread replies.
  template <class Write>
  void send(Write write, std::size_t bytes = 0) {
    if (state_ == State::kClosed) return;
    if (congested() || !has_room_for(bytes)) {
      deferred_.push_back({std::move(write), bytes});
      deferred_bytes_ += bytes;
      load_changed();
    } else {
      write(outbox().tail());
      count_output();
    }
  }
  /// For a message that the core sends only to a client that is not congested.
  Outbox& outbox();
  const core::Services& core() const { return pool_->core; }

 private:
  enum class State {
    kOpen,
    kFinishing,  ///< It is dismissed, and says goodbye once its requests are answered.
    kFlushing,   ///< It has said goodbye, and closes once that is written.
    kDropped,    ///< It closes now, whatever is unwritten.
    kClosed,
  };
  struct Deferred {
    std::function<void(std::string&)> write;
    std::size_t bytes;
  };

  std::size_t window() const { return core().settings.output_window_bytes; }
  bool takes_input() const;
  bool has_room_for(std::size_t bytes) const;
  bool holds_large_reply() const { return outbox_.own_bytes() > 2 * window(); }
  bool waits_for_room() const { return !deferred_.empty() && outbox_.size() == 0; }
  void take_input(std::string_view bytes);
  void keep_input(std::string_view rest);
  void count_output();

  std::shared_ptr<ConnectionPool> pool_;
  State state_ = State::kOpen;
  bool needs_flush_ = false;
  std::string goodbye_reason_;
  core::Timer dismissal_timer_;
  core::Timer scan_timer_;

  std::string input_;  ///< What has come and has not yet been handled.
  bool input_paused_ = false;
  core::Instant last_message_at_;
  core::ScopedCount input_count_;

  Outbox outbox_;
  core::Instant unread_since_;
  core::ScopedCount output_count_;
  std::deque<Deferred> deferred_;
  std::size_t deferred_bytes_ = 0;
};

/// One protocol that the agent speaks.
class FrontEnd {
 public:
  virtual ~FrontEnd() = default;
  virtual std::shared_ptr<Connection> connect(std::shared_ptr<ConnectionPool> pool, core::Peer peer) = 0;
};

}  // namespace muster::protocol
