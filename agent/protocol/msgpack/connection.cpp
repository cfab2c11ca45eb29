#include "agent/protocol/msgpack/connection.h"

#include "agent/protocol/msgpack/methods.h"

namespace muster::protocol {

/// The connections share these, since only one of them is at work at a time.
struct MsgpackFrontEnd::Buffers {
  base::Parser parser{base::kMaxRequestBytes, base::kMaxRequestValues};
  /// The latest event that was sent, and its frame up to the watch's id. So an event is encoded once for all watchers.
  core::WatchEvent event;
  std::shared_ptr<std::string> event_prefix;
};

MsgpackFrontEnd::MsgpackFrontEnd() : buffers_(std::make_shared<Buffers>()) {}

std::shared_ptr<Connection> MsgpackFrontEnd::connect(std::shared_ptr<ConnectionPool> pool, core::Peer peer) {
  return std::make_shared<MsgpackConnection>(std::move(pool), std::move(peer), buffers_);
}

std::size_t MsgpackConnection::handle_message(std::string_view input) {
  // What a request takes in memory beyond its own bytes.
  constexpr std::size_t kRequestOverheadBytes = 400;
  constexpr std::size_t kValueOverheadBytes = 32;

  base::Parser::Parsed parsed = buffers_->parser.parse(input);
  if (parsed.state == base::Parser::State::kMalformed) dismiss(std::move(parsed.problem));
  if (parsed.state != base::Parser::State::kComplete) return 0;
  const std::optional<wire::Envelope> envelope = wire::open_envelope(*parsed.value);
  if (!envelope || envelope->kind == wire::Envelope::Kind::kReply) {
    dismiss("the message is not a MessagePack-RPC request");
  } else if (envelope->kind == wire::Envelope::Kind::kRequest) {
    const std::size_t bytes = parsed.size + kRequestOverheadBytes + kValueOverheadBytes * parsed.value->descendants;
    dispatch(core(), *this, *envelope, bytes);
  }
  return parsed.size;
}

void MsgpackConnection::fail(wire::RequestId request, base::Error error) {
  send([request, error = std::move(error)](std::string& out) { wire::write_error(out, request, error); });
}

void MsgpackConnection::write_goodbye(std::string& out, std::string_view reason) const {
  wire::write_notification(out, wire::Goodbye{reason});
}

void MsgpackConnection::notify(core::Notice notice) {
  if (const auto* event = std::get_if<core::WatchEvent>(&notice)) return send_event(*event);
  send([notice = std::move(notice)](std::string& out) {
    std::visit([&](const auto& each) { wire::write_notification(out, to_wire(each)); }, notice);
  });
}

void MsgpackConnection::send_event(const core::WatchEvent& event) {
  // Connections share an event of this size. A smaller one is cheaper to copy.
  constexpr std::size_t kSharedBytes = 8 * base::kKiB;
  auto& [parser, latest, prefix] = *buffers_;
  if (!prefix || event.record != latest.record || event.deleted != latest.deleted || event.type != latest.type ||
      event.at != latest.at) {
    latest = event;
    if (prefix.use_count() != 1) prefix = std::make_shared<std::string>();
    prefix->clear();
    wire::write_event_prefix(*prefix, to_wire(event));
  }
  Outbox& out = outbox();
  if (prefix->size() >= kSharedBytes) {
    out.append_shared(prefix);
  } else {
    out.tail() += *prefix;
  }
  base::Writer(out.tail()).integer(static_cast<std::int64_t>(event.watch));
}

}  // namespace muster::protocol
