#include "agent/protocol/zookeeper/connection.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include "agent/protocol/admission.h"
#include "agent/protocol/zookeeper/front_end.h"
#include "agent/protocol/zookeeper/requests.h"
#include "agent/protocol/zookeeper/words.h"

namespace muster::protocol {

ZooKeeperFrontEnd::ZooKeeperFrontEnd(std::uint16_t number, core::Instant now)
    : port_(std::make_shared<zookeeper::Port>(zookeeper::Port{.number = number, .opened_at = now})) {}

std::shared_ptr<Connection> ZooKeeperFrontEnd::connect(std::shared_ptr<ConnectionPool> pool, core::Peer peer) {
  return std::make_shared<zookeeper::ZooKeeperConnection>(std::move(pool), std::move(peer), port_);
}

}  // namespace muster::protocol

namespace muster::protocol::zookeeper {
namespace {

using namespace std::string_view_literals;
using core::NodeError;

constexpr core::Duration kGreetingTimeout = std::chrono::seconds(10);
constexpr core::Duration kWarningInterval = std::chrono::seconds(10);
constexpr std::size_t kMaxGreetingBytes = 256;
/// About what a connection takes while its greeting waits for the database, and what an event takes while it waits.
constexpr std::size_t kGreetingBytes = 4 * base::kKiB;
constexpr std::size_t kEventBytes = 128;
constexpr std::string_view kTlsHandshake = "\x16\x03";
/// A fatal "handshake failure", which a TLS client reports in so many words.
constexpr std::string_view kTlsRefusal = "\x15\x03\x03\x00\x02\x02\x28"sv;

}  // namespace

ZooKeeperConnection::ZooKeeperConnection(std::shared_ptr<ConnectionPool> pool, core::Peer peer,
                                         std::shared_ptr<Port> port)
    : Connection(std::move(pool), std::move(peer)),
      NodeClient(static_cast<Client&>(*this)),
      port_(std::move(port)),
      patience_(core().timers) {
  patience_.set(core().timers.now() + kGreetingTimeout, [this] { drop(); });
}

std::size_t ZooKeeperConnection::handle_message(std::string_view input) {
  if (phase_ == Phase::kOver) return input.size();
  if (phase_ == Phase::kGreeting) return pause_input();
  const std::optional<std::size_t> size = frame_size(input);
  if (!size) return 0;
  if (phase_ == Phase::kNew && *size > kMaxGreetingBytes) return handle_stranger(input);
  if (*size > kMaxFrameBytes) {
    refuse(fmt::format("it sent a request of {} bytes; the limit is {}", *size, kMaxFrameBytes));
    return 0;
  }
  if (input.size() < kSizeBytes + *size) return 0;

  const std::string_view frame = input.substr(kSizeBytes, *size);
  if (phase_ == Phase::kNew) {
    greet(frame);
  } else if (!handle_request(frame)) {
    return pause_input();
  }
  ++port_->received;
  return kSizeBytes + *size;
}

/// The first four bytes are not the size of a greeting.
std::size_t ZooKeeperConnection::handle_stranger(std::string_view input) {
  if (std::optional<std::string> text = answer_word(input.substr(0, kSizeBytes), core(), *port_)) {
    outbox().tail() += *text;
    finish();
  } else if (input.starts_with(kTlsHandshake)) {
    outbox().tail() += kTlsRefusal;
    refuse("it asked for TLS, which the agent does not speak");
  } else {
    refuse("it does not speak ZooKeeper's protocol");
  }
  return 0;
}

void ZooKeeperConnection::greet(std::string_view frame) {
  Reader in(frame);
  const auto hello = in.take<ConnectRequest>();
  if (!in.ok()) return refuse("it does not speak ZooKeeper's protocol");
  if (const auto refusal = check_admission(core().settings, *this, kGreetingBytes, Priority::kOpensSession)) {
    return refuse(refusal->message);
  }
  phase_ = Phase::kGreeting;
  knows_read_only_ = !in.at_end();
  timeout_ =
      std::clamp(std::chrono::milliseconds(hello.timeout_ms), kMinTimeout, core().settings.zookeeper_max_timeout);
  // The client will have given up by then, though its close may never arrive.
  patience_.set(core().timers.now() + timeout_, [this] { drop(); });

  core::Greeting greeting{.name = "zookeeper", .timeout = timeout_, .zookeeper = true};
  const bool resumes = hello.session != base::SessionId{};
  // Another server's ids and passwords can have any form, and those sessions are simply not here.
  if (resumes && (hello.session < base::SessionId{} || hello.password.size() != kPasswordBytes)) {
    return answer_expired();
  }
  if (resumes) {
    greeting.previous = {
        .id = hello.session, .secret = absl::BytesToHexString(hello.password), .owns = true, .seen = {hello.seen}};
  }
  const auto answered = [this, resumes](const core::Welcome& welcome) { welcomed(welcome, resumes); };
  core().handshake.greet(request<core::Welcome>(kGreetingBytes, answered), std::move(greeting));
}

void ZooKeeperConnection::welcomed(const core::Welcome& welcome, bool wanted_resumption) {
  if (wanted_resumption && !welcome.resumed) {
    // The client would believe that a new session had the old one's nodes, so it must hear that it has expired.
    return core().sessions.end(request<core::Done>(kGreetingBytes, [this](core::Done) { answer_expired(); }));
  }
  timeout_ = welcome.timeout;
  const ConnectResponse response{.timeout_ms = static_cast<std::int32_t>(timeout_.count()),
                                 .session = welcome.session,
                                 .password = absl::HexStringToBytes(welcome.secret)};
  core().nodes.admit(*this, request<core::Done>(kGreetingBytes, [this, response](core::Done) {
    answer_greeting(response);
    greeted_at_ = core().timers.now();
    phase_ = Phase::kServing;
  }));
}

void ZooKeeperConnection::answer_greeting(const ConnectResponse& response) {
  Writer out(outbox().tail());
  if (knows_read_only_) {
    out.frame(response, /*read_only=*/false);
  } else {
    out.frame(response);
  }
  ++port_->sent;
  patience_.cancel();
}

void ZooKeeperConnection::answer_expired() {
  answer_greeting({.timeout_ms = 0});
  finish();
}

/// Says whether it took the request. If not, that waits in the input until some of the client's others are answered.
bool ZooKeeperConnection::handle_request(std::string_view frame) {
  Reader in(frame);
  const auto [xid, opcode] = in.take<RequestHeader>();
  const Ticket ticket{xid, core().timers.now()};
  if (!in.ok()) {
    refuse("it sent a request with no header");
    return true;
  }
  if (opcode == Opcode::kPing) {
    reply({kPingXid, ticket.received_at}, Empty{});
    return true;
  }

  // These change how the connection's requests are served, so the earlier ones must be over.
  const bool goes_alone = opcode == Opcode::kAuth || opcode == Opcode::kSasl || opcode == Opcode::kCloseSession;
  const std::size_t bytes = memory_of_request(opcode, frame.size());
  const std::optional<base::Error> refusal = check_admission(core().settings, *this, bytes, Priority::kNormal);
  if ((goes_alone || refusal) && requests > 0) return false;
  // The answer to a listing is not just a reference to a record, so it must not pile up unread.
  if (is_listing(opcode) && congested()) return false;
  if (opcode == Opcode::kCloseSession) {
    close_session(ticket);
  } else if (opcode == Opcode::kAuth) {
    authenticate(ticket, in);
  } else if (opcode == Opcode::kSasl) {
    fail(ticket, NodeError::kAuthFailed);
    refuse("it asked for SASL, which the agent does not speak");
  } else if (refusal) {
    refuse(refusal->message);
  } else {
    dispatch({core().nodes, *this, opcode, ticket, bytes}, in);
  }
  return true;
}

void ZooKeeperConnection::authenticate(Ticket ticket, Reader& in) {
  const auto auth = in.take<AuthRequest>();
  if (in.ok() && credentials.add(auth.scheme, auth.secret)) return reply(ticket, Empty{});
  fail(ticket, NodeError::kAuthFailed);
  refuse("it must log in with the scheme 'digest', as at most 64 users with names of at most 480 bytes");
}

void ZooKeeperConnection::close_session(Ticket ticket) {
  phase_ = Phase::kOver;
  core().sessions.end(request<core::Done>(kGreetingBytes, [this, ticket](core::Done) {
    reply(ticket, Empty{});
    finish();
  }));
}

ReplyHeader ZooKeeperConnection::header_of(Ticket ticket, NodeError error) {
  ++port_->sent;
  port_->latencies.add(core().timers.now() - ticket.received_at);
  return {ticket.xid, core().nodes.reads().zxid(), error};
}

void ZooKeeperConnection::fail(Ticket ticket, NodeError error) {
  send([header = header_of(ticket, error)](std::string& out) { Writer(out).frame(header); });
}

void ZooKeeperConnection::node_changed(core::NodeChange change, std::string_view path) {
  if (!connected()) return;
  const std::size_t bytes = kEventBytes + path.size();
  unread_event_bytes_ = congested() ? unread_event_bytes_ + bytes : 0;
  unread_events_ = core::ScopedCount(port_->unread_event_bytes, unread_event_bytes_);
  if (port_->unread_event_bytes > core().settings.buffer_bytes() &&
      unread_event_bytes_ > core().settings.output_window_bytes) {
    return give_up("it has left too many events unread");
  }
  ++port_->sent;
  send([event = WatcherEvent{.change = change, .path = std::string(path)}](
           std::string& out) { Writer(out).frame(ReplyHeader{kEventXid, -1}, event); },
       bytes);
}

void ZooKeeperConnection::notify(core::Notice notice) {
  // A client that is resuming hears of the end in the answer to its greeting.
  if (std::holds_alternative<core::SessionEnded>(notice) && !resuming) drop();
}

bool ZooKeeperConnection::may_send() {
  const bool must_hold = phase_ == Phase::kServing && !core().sessions.may_answer(*session);
  if (must_hold && !holding_) hold_output();
  if (holding_ && !must_hold) patience_.cancel();
  holding_ = must_hold;
  return !must_hold;
}

/// The output goes if a heartbeat commits soon. If none does, the connection is closed while half of the timeout is
/// left for the client to reach another agent.
void ZooKeeperConnection::hold_output() {
  const core::Instant lease_ends_at = core().timers.after_ms(core().sessions.lease(*this).remaining_ms);
  patience_.set(std::max(greeted_at_ + timeout_ / 2, lease_ends_at - timeout_ / 2), [this] { drop(); });
}

/// A client that is dismissed gets no more events. An answer would move its zxid past those that it has missed, and its
/// next agent would then not fire them either. So its requests go unanswered.
void ZooKeeperConnection::dismiss(std::string reason) {
  if (phase_ == Phase::kNew && !reason.empty()) warn(reason);
  if (phase_ != Phase::kOver && requests > 0) return drop();
  Connection::dismiss(std::move(reason));
}

void ZooKeeperConnection::finish() {
  phase_ = Phase::kOver;
  dismiss({});
}

void ZooKeeperConnection::warn(std::string_view problem) {
  if (core().timers.now() < port_->next_warning_at) return;
  port_->next_warning_at = core().timers.now() + kWarningInterval;
  core().environment.warn(fmt::format("a ZooKeeper client at {} was not served: {}", credentials.address(), problem));
}

void ZooKeeperConnection::refuse(std::string_view problem) {
  warn(problem);
  dismiss({});
}

void ZooKeeperConnection::give_up(std::string_view problem) {
  if (connected()) warn(problem);
  drop();
}

void ZooKeeperConnection::close(bool /*by_client*/) {
  patience_.cancel();
  unread_events_ = {};
  Connection::close(/*by_client=*/false);
}

}  // namespace muster::protocol::zookeeper
