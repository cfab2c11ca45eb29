#include "agent/core/gateway.h"

#include <fmt/format.h>

#include "agent/core/sessions.h"
#include "libclient/base/path.h"

namespace muster::core {
namespace {

constexpr std::size_t kClientRequestBytes = 64 * base::kMiB;
constexpr std::size_t kAgentRequestBytes = 256 * base::kMiB;
constexpr std::size_t kAgentInputBytes = 128 * base::kMiB;
/// What a request takes beyond its own bytes.
constexpr std::size_t kRequestOverheadBytes = 400;
constexpr std::size_t kValueOverheadBytes = 32;
/// A client that holds less than this is not the one to refuse when the agent as a whole holds too much.
constexpr std::size_t kModestBytes = 8 * base::kKiB;
constexpr Duration kDismissalPatience = 10s;
/// While replies wait for room, a client that leaves a large one unread for this long is dropped.
constexpr Duration kUnreadPatience = 2s;
constexpr Duration kRoomRetry = 20ms;

bool takes_input(const Connection& connection) { return !connection.backlogged() && !connection.has_full_scan_load(); }

}  // namespace

ConnectionId Gateway::accept(Peer peer) {
  const ConnectionId id{++last_id_};
  Line& line = *(lines_[id] = std::make_unique<Line>(context_.timers));
  line.connection = std::make_shared<Connection>(id, std::move(peer), context_, touched_);
  line.connection->touch();
  if (clients_ >= context_.settings.max_connections) {
    dismiss(*line.connection,
            fmt::format("the agent is limited to {} connections (max-connections)", context_.settings.max_connections));
  } else {
    line.counted = Share(clients_);
  }
  return id;
}

void Gateway::receive(ConnectionId id, std::string_view bytes) {
  Line& line = *lines_.at(id);
  if (line.connection->left) return;
  if (const auto& session = line.connection->session; session && session->open) session->heard_at = context_.now;
  take_input(line, bytes);
}

void Gateway::take_input(Line& line, std::string_view bytes) {
  Connection& connection = *line.connection;
  const bool buffered = !line.input.empty();
  if (buffered) bytes = line.input.append(bytes);
  if (!buffered) line.input_since = context_.now;
  while (!connection.left && takes_input(connection)) {
    base::Parser::Parsed parsed = parser_.parse(bytes);
    if (parsed.state == base::Parser::State::kMalformed) dismiss(connection, std::move(parsed.problem));
    if (parsed.state != base::Parser::State::kComplete) break;
    dispatch(line, *parsed.value, parsed.size);
    bytes.remove_prefix(parsed.size);
    line.input_since = context_.now;
  }

  if (connection.left || bytes.empty()) {
    std::string().swap(line.input);
  } else if (bytes.size() != line.input.size()) {
    // A new string, or the first byte of the next message would keep the whole buffer of a large one.
    std::string(bytes).swap(line.input);
  }
  line.input_share = line.input.size() > kModestBytes ? Share(input_bytes_, line.input.size()) : Share();
  while (input_bytes_ > kAgentInputBytes) shed_input();
}

/// Drops the oldest unfinished message, so that clients which never finish theirs cannot shut out those that do.
void Gateway::shed_input() {
  Line* oldest = nullptr;
  for (const auto& [id, line] : lines_) {
    if (line->input.size() > kModestBytes && (oldest == nullptr || line->input_since < oldest->input_since)) {
      oldest = line.get();
    }
  }
  dismiss(*oldest->connection, "the agent holds its limit of 128 MiB in unfinished messages");
  std::string().swap(oldest->input);
  oldest->input_share = {};
}

void Gateway::dispatch(Line& line, const base::Value& message, std::size_t bytes) {
  const std::optional<wire::Envelope> envelope = wire::open_envelope(message);
  if (!envelope || envelope->kind == wire::Envelope::Kind::kReply) {
    return dismiss(*line.connection, "the message is not a MessagePack-RPC request");
  }
  if (envelope->kind == wire::Envelope::Kind::kNotification) return;

  bytes += kRequestOverheadBytes + kValueOverheadBytes * message.descendants;
  const std::optional<Error> refused = refusal(*line.connection, envelope->method, bytes);
  Request request(line.connection, envelope->id, context_, bytes);
  if (refused) return request.fail(*refused);
  const Router::Handler* handler = router_.find(envelope->method);
  if (handler == nullptr) {
    return request.fail({Code::kUnsupported, "this agent has no method " + base::quote(envelope->method)});
  }
  (*handler)(std::move(request), *envelope->body);
}

std::optional<Error> Gateway::refusal(const Connection& connection, std::string_view method, std::size_t bytes) const {
  if (!connection.author && method != wire::Hello::kMethod && method != "status") {
    return Error{Code::kInvalid, "the first request must be 'hello'"};
  }
  const bool too_many = connection.requests >= context_.settings.max_requests;
  // Work outlives its connection, so even modest clients must meet a limit in the end.
  const bool exhausted = context_.request_bytes >= 2 * kAgentRequestBytes;
  const bool too_large =
      exhausted || connection.request_bytes >= kClientRequestBytes ||
      (context_.request_bytes >= kAgentRequestBytes && connection.request_bytes + bytes > kModestBytes);
  if (!too_many && !too_large) return std::nullopt;
  // A client at its limit must still be able to keep its session, and to give things up.
  if (method == "ping" || method == "unwatch") return std::nullopt;
  const bool lets_go =
      method == "unlock" || method == "unclaim" || method == "end" || (method == "hello" && !exhausted);
  if (lets_go && connection.requests < 2 * context_.settings.max_requests + 2) return std::nullopt;
  if (too_many) {
    return Error{Code::kLimit, fmt::format("a client is limited to {} requests in flight (max-requests)",
                                           context_.settings.max_requests)};
  }
  return Error{Code::kLimit, "requests in flight are limited to 64 MiB for a client, and 256 MiB for an agent"};
}

void Gateway::sent(ConnectionId id, std::size_t bytes) {
  Line& line = *lines_.at(id);
  Connection& connection = *line.connection;
  const bool was_congested = connection.congested();
  const bool was_backlogged = connection.backlogged();
  connection.sent(bytes);
  if (connection.left) return;
  if (was_backlogged && !connection.backlogged()) take_input(line, {});
  if (!was_congested || connection.congested() || connection.left) return;
  for (ConnectionObserver* observer : observers_) observer->drained(connection);
}

void Gateway::closed(ConnectionId id, bool by_client) {
  const std::unique_ptr<Line> line = std::move(lines_.extract(id).mapped());
  line->connection->close();
  line->connection->closed_by_client = by_client && !line->connection->left;
  leave(*line->connection);
}

void Gateway::leave(Connection& connection) {
  if (std::exchange(connection.left, true)) return;
  for (ConnectionObserver* observer : observers_) observer->leaving(connection);
}

void Gateway::dismiss(Connection& connection, std::string reason) {
  if (connection.left) return;
  Line& line = *lines_.at(connection.id);
  line.farewell = std::move(reason);
  line.patience.set(context_.now + kDismissalPatience, [&line] {
    line.abandoned = true;
    line.connection->touch();
  });
  leave(connection);
  connection.touch();
}

void Gateway::dismiss_all(const std::string& reason) {
  for (const auto& [id, line] : lines_) dismiss(*line->connection, reason);
}

void Gateway::renew_scans(Line& line) {
  Connection& connection = *line.connection;
  // Scans that a stuck queue holds must not keep the pings behind them from being read.
  if (connection.scans > 0 && !pipeline_.stuck()) return;
  if (!connection.has_full_scan_load()) {
    connection.scan_load = 0;
    return;
  }
  // In the next turn of the loop, when the others have had theirs.
  line.next_scans.set(context_.now + Duration(1), [this, &line] {
    line.connection->scan_load = 0;
    line.connection->touch();
    take_input(line, {});
  });
}

void Gateway::make_room_for_replies() {
  short_of_room_ = false;
  for (const auto& [id, line] : lines_) {
    Connection& connection = *line->connection;
    if (connection.waits_for_room()) {
      sent(id, 0);
      connection.touch();
    } else if (connection.holds_large_reply() && context_.now >= connection.unread_since() + kUnreadPatience) {
      leave(connection);
      line->abandoned = true;
      connection.touch();
    }
  }
}

std::vector<ConnectionId> Gateway::take_touched() {
  std::vector<ConnectionId> touched = std::exchange(touched_, {});
  std::erase_if(touched, [&](ConnectionId id) {
    const auto line = lines_.find(id);
    if (line == lines_.end()) return true;
    line->second->connection->untouch();
    renew_scans(*line->second);
    return false;
  });
  return touched;
}

Traffic Gateway::traffic(ConnectionId id) {
  Line& line = *lines_.at(id);
  Connection& connection = *line.connection;
  if (line.farewell && connection.requests == 0) {
    connection.send([reason = *std::exchange(line.farewell, std::nullopt)](std::string& out) {
      wire::write_notification(out, wire::Goodbye{reason});
    });
  }
  if (connection.short_of_room() && !std::exchange(short_of_room_, true)) {
    room_.set(context_.now + kRoomRetry, [this] { make_room_for_replies(); });
  }
  const std::string_view output = connection.output();
  return {.output = output,
          .wants_input = connection.left || takes_input(connection),
          .close = line.abandoned || (connection.left && !line.farewell && output.empty() && !connection.congested())};
}

}  // namespace muster::core
