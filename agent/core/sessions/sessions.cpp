#include "agent/core/sessions/sessions.h"

namespace muster::core {
namespace {

/// If it was the agent that stood still, the client's pings are waiting in the socket. This gives time to read them.
constexpr Duration kExpiryGrace = 200ms;
constexpr std::size_t kSessionBytes = kKiB;
/// An agent and its clients are often told to stop together. The agent waits this long for any client that owns
/// something, and longer for one that has said that it is closing, so that their keys and locks go when they do.
constexpr Duration kStopDelay = 500ms;
constexpr Duration kStopDelayForClosing = 25s;

Error session_over(const Session& session) {
  return {Code::kSessionEnded, "the session " + session_key(session.id) + " has ended"};
}

std::string eviction_text(const Cause& cause) {
  if (cause.name == Cause::kRewound) return "the database lost writes";
  return cause.by ? "it was evicted by " + cause.by->describe() : "it was evicted";
}

}  // namespace

Sessions::Sessions(const Common& common, const Connector& connector, const LogFollower& follower,
                   const FailoverGuard& guard, const Heartbeats& heartbeats, HeartbeatInterval& interval,
                   Clients& clients)
    : Common(common),
      guard_(guard),
      heartbeats_(heartbeats),
      interval_(interval),
      clients_(clients),
      subscriptions_{replica_.committed.subscribe(std::bind_front(&Sessions::committed, this)),
                     replica_.reloaded.subscribe([this] { reloaded(); }),
                     clients.departed.subscribe([this](Client& client) { client_departed(client); }),
                     connector.connected.subscribe([this] { close_lapsed_holders(); }),
                     heartbeats.renewing.subscribe([this] {
                       for (const auto& [id, session] : local_) excuse_silence(*session);
                     }),
                     follower.failed_over.subscribe([this] { remember_possessions(); }),
                     follower.rewound.subscribe([this] {
                       for (const auto& [id, session] : local_)
                         close(*session, Cause::kRewound, "the database lost writes");
                     }),
                     database_.touch_changed.subscribe([this] {
                       for (const auto& [id, session] : local_) {
                         if (session->client != nullptr) session->client->notify(TouchChanged{database_.in_touch()});
                       }
                     })} {}

void Sessions::heard_from(const Client& client) const {
  if (client.session && client.session->open) client.session->heard_at = timers_.now();
}

Lease Sessions::lease(const Client& client) const {
  Lease lease{.in_touch = database_.in_touch()};
  if (client.resuming) return lease;
  if (const auto renewed_at = heartbeats_.renewed_at(); renewed_at && client.session->open) {
    lease.remaining_ms = std::max<std::int64_t>(to_ms(*renewed_at + client.session->detail.timeout - timers_.now()), 0);
  }
  if (replica_.usable()) {
    lease.registry = database_.registry;
    lease.at = replica_.position();
  }
  return lease;
}

/// The lease must have three quarters of the timeout left, which gives a margin of a twelfth. After a failover, such a
/// client cannot be told that it must not act on what it reads, so it is told nothing until the pause is over.
bool Sessions::lease_covers_an_answer(const Session& session) const {
  const std::optional<Instant> renewed_at = heartbeats_.renewed_at();
  return renewed_at && timers_.now() <= *renewed_at + session.detail.timeout / 4 && replica_.usable() &&
         !guard_.has_unseen_failover() && guard_.pause_remaining_ms() == 0;
}

/// A ZooKeeper client that gets no answers goes to look for another agent, so its silence then says nothing of it.
void Sessions::excuse_silence(Session& session) const {
  if (session.detail.zookeeper && session.open && !lease_covers_an_answer(session)) session.heard_at = timers_.now();
}

void Sessions::end(Request<Done> request) {
  Session& session = *request.client().session;
  release(session);
  if (!ending_.contains(session.id)) return request.reply(Done{});
  read(pipeline_, std::move(request), [](Request<Done>& waiting) { waiting.reply(Done{}); });
}

Result<SessionPtr> Sessions::owner(const Client& client) {
  Session& session = *client.session;
  if (!session.open) return session_over(session);
  session.stored = std::max(session.stored, Session::Stored::kMaybe);
  return client.session;
}

std::optional<Error> Sessions::require_current(Draft& draft, const Session& session) const {
  if (session.stored != Session::Stored::kYes) return std::nullopt;
  const std::optional<SessionDetail> detail = read_session(draft, session_table_, session.id);
  if (detail && detail->agent == settings_.agent && !detail->evicted) return std::nullopt;
  return session_over(session);
}

std::optional<Error> Sessions::ensure_stored(Draft& draft, const Session& session) const {
  if (session.stored == Session::Stored::kYes) return require_current(draft, session);
  const Record record = draft.get(Kind::kSession, session_key(session.id));
  if (!record) {
    guard_.remember_timeout(draft, session.detail.timeout);
    draft.put(make_session_record(session.id, session.detail, session.author), record);
  }
  // A committed record that did not mark the session as stored here belongs to another agent.
  if (record && record.committed()) return session_over(session);
  return std::nullopt;
}

bool Sessions::serves(Draft& draft, SessionId session) const {
  const std::optional<SessionDetail> detail = read_session(draft, session_table_, session);
  return detail && detail->agent == settings_.agent;
}

SessionPtr Sessions::find(SessionId session) const {
  const auto found = local_.find(session);
  return found == local_.end() ? nullptr : found->second;
}

Duration Sessions::stop_delay() const {
  Duration delay{};
  for (const auto& [id, session] : local_) {
    if (session->client == nullptr || !session->open || session->stored != Session::Stored::kYes) continue;
    delay = std::max(delay, session->closing ? kStopDelayForClosing : kStopDelay);
  }
  return delay;
}

SessionPtr Sessions::add(SessionId id, SessionDetail detail, AuthorPtr author) {
  auto session = std::make_shared<Session>(timers_);
  session->id = id;
  session->detail = std::move(detail);
  session->author = std::move(author);
  session->heard_at = timers_.now();
  session->memory = ScopedCount(clients_.request_bytes, kSessionBytes);
  interval_.add(session->detail.timeout);
  await_expiry(*session, timers_.now() + session->detail.timeout, false);
  return local_[id] = std::move(session);
}

void Sessions::attach(Client& client, const SessionPtr& session) {
  if (session->client != nullptr && session->client != &client) {
    session->client->dismiss("the session was resumed on another connection");
  }
  client.session = session;
  session->client = &client;
  session->heard_at = timers_.now();
}

void Sessions::detach(Client& client) {
  if (!client.session || client.session->client != &client) return;
  client.session->client = nullptr;
  detached.emit(*client.session);
}

void Sessions::client_departed(Client& client) {
  if (!client.session || client.session->client != &client) return;
  detach(client);
  if (client.presence == Client::Presence::kLeft) release(*client.session);
}

/// The session expires only when the timer has found it overdue twice, a grace apart, with the second check on time.
void Sessions::await_expiry(Session& session, Instant due, bool overdue) {
  session.expiry.set(due, [this, &session, due, overdue] {
    excuse_silence(session);
    const Instant now = timers_.now();
    const Instant deadline = session.heard_at + session.detail.timeout;
    if (now < deadline) return await_expiry(session, deadline, false);
    if (!overdue || now > due + kExpiryGrace) return await_expiry(session, now + kExpiryGrace, true);
    close(session, Cause::kExpired, "it expired, since its client was silent for the whole of its timeout");
    release(session);
  });
}

/// Stops renewing the session, and tells its client the reason if there is one. Its record stays. The client of a
/// session that is closed already still hears of a rewind, since it must forget the revisions that it saw.
void Sessions::close(Session& session, const Cause& cause, std::string reason) {
  const bool rewound = cause.name == Cause::kRewound;
  if (!session.open && !rewound) return;
  if (session.client != nullptr && !reason.empty()) {
    session.client->notify(SessionEnded{session.id, std::move(reason), rewound});
  }
  if (!session.open) return;
  session.open = false;
  if (session.cause.name.empty()) session.cause = cause;
  closed.emit(session);
}

void Sessions::forget(Session& session) {
  const auto found = local_.find(session.id);
  if (found == local_.end() || found->second.get() != &session) return;
  session.expiry.cancel();
  interval_.remove(session.detail.timeout);
  local_.erase(found);
}

void Sessions::release(Session& session) {
  const SessionPtr held = find(session.id);
  if (held.get() != &session) return;
  close(session);
  forget(session);
  if (session.stored == Session::Stored::kNo) return;
  ending_.insert(session.id);
  pipeline_.submit(
      [this, held](Draft& draft) {
        if (!serves(draft, held->id)) return;
        end_session(draft, lock_table_, held->id, held->author,
                    held->cause.name.empty() ? Cause::kExited : held->cause);
      },
      [this, held] { ending_.erase(held->id); });
}

void Sessions::committed(std::span<const Event> transaction) {
  for (const Event& event : transaction) {
    if (event.record.kind() == Kind::kSession) reconcile(event.record.owner());
  }
}

std::vector<Sessions::Possession> Sessions::possessions(SessionId session) const {
  std::vector<Possession> found;
  for (const Record& record : replica_.records().owned_by(session)) {
    found.push_back(
        {record, record.kind() == Kind::kLock && !lock_table_.find(lock_of(record), record.revision())->held});
  }
  return found;
}

/// A session whose lease has run out may have been reaped in the lost commits, and its locks granted to others. A grant
/// may still be on its way to its client, so the lease must never be renewed.
void Sessions::close_lapsed_holders() {
  if (!guard_.has_unseen_failover()) return;
  const auto is_held_lock = [](const Possession& each) { return each.record.kind() == Kind::kLock && !each.waiting; };
  for (const auto& [id, session] : local_) {
    const bool lapsed = heartbeats_.renewed_at().value_or(Instant{}) + session->detail.timeout <= timers_.now();
    if (lapsed && std::ranges::any_of(possessions(id), is_held_lock)) {
      close(*session, Cause::kExpired, "it expired during a failover");
    }
  }
}

void Sessions::remember_possessions() {
  for (const auto& [id, session] : local_) before_failover_.try_emplace(id, possessions(id));
}

/// A session survives a failover if the new server has all that it owned, and agrees that it holds the locks that it
/// held. Whatever else the new server gives to the session was given up in the lost commits, and is removed again.
void Sessions::check_possessions(Session& session, const std::vector<Possession>& before) {
  const std::vector<Possession> now = possessions(session.id);
  const auto name = [](const Possession& each) { return RecordName{each.record.kind(), each.record.key()}; };
  const auto survived = [&](const Possession& old) {
    const auto found = std::ranges::lower_bound(now, name(old), {}, name);
    if (found == now.end() || name(*found) != name(old)) return false;
    return old.waiting || (!found->waiting && found->record.revision() == old.record.revision());
  };
  if (!std::ranges::all_of(before, survived)) {
    return close(session, Cause::kRewound, "the database lost writes in a failover");
  }

  std::vector<Possession> revived;
  std::ranges::set_difference(now, before, std::back_inserter(revived), {}, name, name);
  if (revived.empty()) return;
  pipeline_.submit_first(
      [this, id = session.id, author = session.author, revived](Draft& draft) {
        if (!serves(draft, id)) return;
        for (const Possession& each : revived) {
          const Record record = draft.get(each.record.kind(), each.record.key());
          if (!record || record.owner() != id || record.kind() == Kind::kSession) continue;
          erase_owned(draft, lock_table_, record, author, Cause::kRewound);
        }
      },
      {});
}

void Sessions::reloaded() {
  for (const auto& [id, before] : before_failover_) {
    if (const SessionPtr session = find(id); session && session->open) check_possessions(*session, before);
  }
  before_failover_.clear();

  std::vector<SessionId> ids;
  for (const auto& [id, session] : local_) ids.push_back(id);
  if (const auto mine = session_table_.by_agent().find(settings_.agent); mine != session_table_.by_agent().end()) {
    ids.insert(ids.end(), mine->second.begin(), mine->second.end());
  }
  for (const SessionId id : ids) reconcile(id);
}

/// Makes the local session agree with its record. A record that names this agent and has no local session, as after a
/// resumption, gets one, so that it expires if no client takes it.
void Sessions::reconcile(SessionId id) {
  const SessionDetail* detail = session_table_.find(id);
  const bool mine = detail != nullptr && detail->agent == settings_.agent;
  SessionPtr session = find(id);
  if (!session) {
    if (!mine || ending_.contains(id)) return;
    session = add(id, *detail, replica_.records().find(Kind::kSession, session_key(id)).author());
  }

  if (mine) {
    session->stored = Session::Stored::kYes;
    if (!detail->evicted) return;
    session->cause = detail->eviction;
    close(*session, {}, eviction_text(detail->eviction));
  } else if (detail != nullptr) {
    // Either the session has moved, or a write of its last agent committed late. A client that is still here will
    // resume, and so find out which. One of ZooKeeper's that is resuming now needs no second try for that.
    Client* const client = session->client;
    if (client != nullptr && !(client->resuming && detail->zookeeper)) client->dismiss("another agent has the session");
    close(*session);
    forget(*session);
  } else if (session->stored == Session::Stored::kYes) {
    close(*session, Cause::kExpired, "it expired while its agent was out of touch with the database");
    forget(*session);
  }
}

}  // namespace muster::core
