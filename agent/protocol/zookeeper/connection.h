// A connection that speaks ZooKeeper's protocol: its frames, its session, and when it may be written to.
#pragma once

#include "agent/core/nodes/nodes.h"
#include "agent/core/sessions/handshake.h"
#include "agent/protocol/connection.h"
#include "agent/protocol/zookeeper/messages.h"
#include "agent/protocol/zookeeper/port.h"

namespace muster::protocol::zookeeper {

/// What it takes to answer a request.
struct Ticket {
  Xid xid = 0;
  core::Instant received_at;
};

/// ZooKeeper's protocol has no way to say that a lease is running out, or that an outcome is unknown. A client takes
/// any byte as a sign that its session is alive, and a closed connection as a sign that it must connect again. So this
/// writes nothing unless the session's lease outlasts the client's patience, and it closes on any doubt.
class ZooKeeperConnection final : public Connection, public core::NodeClient {
 public:
  ZooKeeperConnection(std::shared_ptr<ConnectionPool> pool, core::Peer peer, std::shared_ptr<Port> port);

  /// `bytes` is about the size of the body, if that can be large.
  template <class Body>
  void reply(Ticket ticket, Body body, std::size_t bytes = 0) {
    send([header = header_of(ticket, core::NodeError::kNone),
          body = std::move(body)](std::string& out) { Writer(out).frame(header, body); },
         bytes);
  }
  void fail(Ticket ticket, core::NodeError error);

  /// A request for the core. `answered` is called only if it succeeds, since a failure closes the connection.
  template <class Answer, class Answered>
  core::Request<Answer> request(std::size_t bytes, Answered answered) {
    return {shared_from_this(), bytes, core().timers.now() + timeout_,
            [this, answered = std::move(answered)](base::Result<Answer>&& result) mutable {
              if (!result) return give_up(result.error().message);
              answered(*result);
            }};
  }

  /// Logs why a client cannot be served, which the protocol has no words for.
  void warn(std::string_view problem);
  void refuse(std::string_view problem);

  void notify(core::Notice notice) override;
  void node_changed(core::NodeChange change, std::string_view path) override;
  void dismiss(std::string reason) override;
  void cut_off() override { drop(); }
  /// Only closeSession ends a session, so the client is never taken to have left.
  void close(bool /*by_client*/) override;

 private:
  enum class Phase {
    kNew,
    kGreeting,  ///< Its session is being opened or resumed.
    kServing,
    kOver,  ///< It has its last answer, which says that it has no session.
  };

  std::size_t handle_message(std::string_view input) override;
  void write_goodbye(std::string& /*out*/, std::string_view /*reason*/) const override {}
  bool may_send() override;

  std::size_t handle_stranger(std::string_view input);
  void greet(std::string_view frame);
  void welcomed(const core::Welcome& welcome, bool wanted_resumption);
  void answer_greeting(const ConnectResponse& response);
  void answer_expired();
  bool handle_request(std::string_view frame);
  void authenticate(Ticket ticket, Reader& in);
  void close_session(Ticket ticket);
  void hold_output();
  void finish();
  void give_up(std::string_view problem);
  ReplyHeader header_of(Ticket ticket, core::NodeError error);

  std::shared_ptr<Port> port_;
  Phase phase_ = Phase::kNew;
  bool knows_read_only_ = false;
  std::chrono::milliseconds timeout_{};
  core::Instant greeted_at_;
  bool holding_ = false;  ///< Whether output is waiting for the lease.
  core::Timer patience_;
  std::size_t unread_event_bytes_ = 0;
  core::ScopedCount unread_events_;
};

}  // namespace muster::protocol::zookeeper
