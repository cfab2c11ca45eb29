#include "agent/core/sessions.h"

#include <fmt/format.h>

namespace muster::core {
namespace {

constexpr Duration kSlowestHeartbeat = 1s;
constexpr int kHeartbeatsPerTimeout = 6;
/// If it was the agent that stood still, the client's pings are waiting in the socket. This is time to read them.
constexpr Duration kExpiryGrace = 200ms;
constexpr std::size_t kSessionBytes = base::kKiB;

Error session_over(const Session& session) {
  return {Code::kSessionEnded, fmt::format("the session {} has ended", session_key(session.id))};
}

}  // namespace

Sessions::Sessions(Context& context, Router& router, Pipeline& pipeline, Link& link, const SessionTable& table,
                   Dismiss dismiss)
    : context_(context), pipeline_(pipeline), link_(link), table_(table), dismiss_(std::move(dismiss)) {
  router.on(*this, &Sessions::ping);
  router.on(*this, &Sessions::closing);
  router.on(*this, &Sessions::end);
}

base::Result<std::shared_ptr<Session>> Sessions::owner(const Connection& connection) {
  if (!connection.session->open) return session_over(*connection.session);
  connection.session->may_own = true;
  return connection.session;
}

std::optional<Error> Sessions::fence(Draft& draft, const Session& session) const {
  if (!session.recorded) return std::nullopt;
  const std::optional<SessionDetail> detail = table_.read(draft, session.id);
  if (detail && detail->agent == context_.settings.agent && !detail->evicted) return std::nullopt;
  return session_over(session);
}

std::optional<Error> Sessions::enrol(Draft& draft, const Session& session) const {
  if (session.recorded) return fence(draft, session);
  const Record record = draft.get(Kind::kSession, session_key(session.id));
  if (!record) {
    draft.put(make_session_record(session.id, session.detail, session.author), record);
  } else if (record.revision() != 0) {
    return session_over(session);
  }
  return std::nullopt;
}

bool Sessions::serves(Draft& draft, SessionId session) const {
  const std::optional<SessionDetail> detail = table_.read(draft, session);
  return detail && detail->agent == context_.settings.agent;
}

std::shared_ptr<Session> Sessions::find(SessionId session) const {
  const auto found = local_.find(session);
  return found == local_.end() ? nullptr : found->second;
}

Duration Sessions::heartbeat_interval() const {
  if (timeouts_.empty()) return kSlowestHeartbeat;
  return std::min(kSlowestHeartbeat, *timeouts_.begin() / kHeartbeatsPerTimeout);
}

std::shared_ptr<Session> Sessions::add(SessionId id, SessionDetail detail, AuthorPtr author) {
  auto session = std::make_shared<Session>(context_.timers);
  session->id = id;
  session->memory = Share(context_.request_bytes, kSessionBytes);
  session->detail = std::move(detail);
  session->author = std::move(author);
  session->heard_at = context_.now;
  timeouts_.insert(session->detail.timeout);
  await_expiry(*session, context_.now + session->detail.timeout, false);
  return local_[id] = std::move(session);
}

std::shared_ptr<Session> Sessions::add_fresh(std::chrono::milliseconds timeout, AuthorPtr author) {
  std::string secret = fmt::format("{:016x}{:016x}", context_.environment.random(), context_.environment.random());
  return add(context_.make_id<SessionId>(), {context_.settings.agent, timeout, std::move(secret)}, std::move(author));
}

void Sessions::attach(Connection& connection, const std::shared_ptr<Session>& session) {
  if (session->connection != nullptr && session->connection != &connection) {
    dismiss_(*session->connection, "the session was resumed on another connection");
  }
  connection.session = session;
  session->connection = &connection;
  session->heard_at = context_.now;
}

void Sessions::detach(Connection& connection) {
  if (!connection.session || connection.session->connection != &connection) return;
  connection.session->connection = nullptr;
  for (SessionObserver* observer : observers_) observer->detached(*connection.session);
}

void Sessions::announce_resumed(const std::shared_ptr<Session>& session) {
  for (SessionObserver* observer : observers_) observer->resumed(session);
}

void Sessions::leaving(Connection& connection) {
  if (!connection.session || connection.session->connection != &connection) return;
  detach(connection);
  if (connection.closed_by_client) release(*connection.session);
}

void Sessions::await_expiry(Session& session, Instant due, bool overdue) {
  session.expiry.set(due, [this, &session, due, overdue] {
    const Instant deadline = session.heard_at + session.detail.timeout;
    if (context_.now < deadline) return await_expiry(session, deadline, false);
    if (!overdue || context_.now > due + kExpiryGrace) return await_expiry(session, context_.now + kExpiryGrace, true);
    close(session, "its client was silent for the whole of its timeout");
    release(session);
  });
}

void Sessions::close(Session& session, std::string_view reason, bool rewound) {
  if (!session.open && !rewound) return;
  if (session.connection != nullptr && !reason.empty()) {
    session.connection->send(
        [ended = wire::Ended{session.id, reason, rewound}](std::string& out) { wire::write_notification(out, ended); });
  }
  if (!std::exchange(session.open, false)) return;
  for (SessionObserver* observer : observers_) observer->closed(session);
}

void Sessions::forget(Session& session) {
  const auto found = local_.find(session.id);
  if (found == local_.end() || found->second.get() != &session) return;
  session.expiry.cancel();
  timeouts_.erase(timeouts_.find(session.detail.timeout));
  local_.erase(found);
}

void Sessions::release(Session& session) {
  const std::shared_ptr<Session> held = find(session.id);
  if (held.get() != &session) return;
  close(session, {});
  forget(session);
  if (!session.may_own && !session.recorded) return;
  ending_.insert(session.id);
  pipeline_.submit([this, held](Draft& draft) { end_record(draft, *held); }, [this, held] { ending_.erase(held->id); });
}

void Sessions::end_record(Draft& draft, const Session& session) const {
  if (serves(draft, session.id)) end_session(draft, session.id, session.author);
}

wire::PingReply Sessions::lease(const Connection& connection) const {
  wire::PingReply reply{.in_touch = link_.in_touch()};
  if (connection.resuming) return reply;
  const Session& session = *connection.session;
  if (session.open && link_.renewed()) {
    reply.lease_ms = std::max<std::int64_t>(to_ms(*link_.renewed() + session.detail.timeout - context_.now), 0);
  }
  if (pipeline_.replica_usable()) {
    reply.progress = progress_(connection);
    reply.registry = link_.registry();
    reply.at = context_.replica.position();
  }
  return reply;
}

void Sessions::ping(Request request, wire::Ping /*message*/) { request.reply(lease(request.connection())); }

void Sessions::closing(Request request, wire::Closing /*message*/) {
  request.connection().session->closing = true;
  request.reply(wire::Empty{});
}

Duration Sessions::stop_delay() const {
  Duration delay{};
  for (const auto& [id, session] : local_) {
    if (session->connection == nullptr || !session->open || !session->recorded) continue;
    delay = std::max<Duration>(delay, session->closing ? 25s : 500ms);
  }
  return delay;
}

void Sessions::end(Request request, wire::End message) {
  Session& session = *request.connection().session;
  release(session);
  if (!ending_.contains(session.id)) return request.reply(wire::Empty{});
  read(pipeline_, std::move(request), false, context_.deadline(message.timeout_ms),
       [](Request& waiting) { waiting.reply(wire::Empty{}); });
}

void Sessions::touch_changed() {
  for (const auto& [id, session] : local_) {
    if (session->connection == nullptr) continue;
    session->connection->send(
        [touch = wire::Touch{link_.in_touch()}](std::string& out) { wire::write_notification(out, touch); });
  }
}

void Sessions::rewound() {
  for (const auto& [id, session] : local_) close(*session, "the database lost writes", true);
}

void Sessions::applied(const Event& event, const Record& /*previous*/) {
  if (event.record.kind() == Kind::kSession) reconcile(event.record.owner());
}

void Sessions::reloaded() {
  std::vector<SessionId> ids;
  for (const auto& [id, session] : local_) ids.push_back(id);
  if (const auto mine = table_.by_agent().find(context_.settings.agent); mine != table_.by_agent().end()) {
    ids.insert(ids.end(), mine->second.begin(), mine->second.end());
  }
  for (const SessionId id : ids) reconcile(id);
}

/// Brings a local session into line with its record.
void Sessions::reconcile(SessionId id) {
  const SessionDetail* detail = table_.find(id);
  const bool mine = detail != nullptr && detail->agent == context_.settings.agent;
  std::shared_ptr<Session> session = find(id);
  if (!session) {
    if (!mine || ending_.contains(id)) return;
    session = add(id, *detail, context_.replica.records().find(Kind::kSession, session_key(id)).author());
  }

  if (mine) {
    session->recorded = true;
    if (detail->evicted) close(*session, "it was evicted");
  } else if (detail != nullptr) {
    // Either it has moved, or a write of its last agent landed late. A client that is still here resumes, to find out.
    if (session->connection != nullptr) dismiss_(*session->connection, "another agent has the session");
    close(*session, {});
    forget(*session);
  } else if (session->recorded) {
    close(*session, "it expired while its agent was out of touch with the database");
    forget(*session);
  }
}

}  // namespace muster::core
