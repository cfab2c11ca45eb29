#include "agent/core/sessions/handshake.h"

#include <fmt/format.h>

#include <algorithm>

#include "agent/core/sync/rewind.h"
#include "libclient/base/path.h"

namespace muster::core {
namespace {

/// On its clients' word, an agent moves revisions forward by about this much in each period at most.
constexpr Revision kMaxSkip = 100'000'000;
constexpr Duration kSkipPeriod = 1h;
constexpr std::size_t kMaxSecretBytes = 64;

std::optional<Error> check(const Greeting& greeting) {
  if (greeting.name.size() > base::kMaxNameBytes) return Error{Code::kLimit, "a client's name is limited to 255 bytes"};
  if (!base::is_printable(greeting.name)) {
    return Error{Code::kInvalid, "the client's name " + base::quote(greeting.name) + " is not printable UTF-8"};
  }
  if (greeting.timeout < base::kMinSessionTimeout || greeting.timeout > base::kMaxSessionTimeout) {
    return Error{Code::kLimit,
                 fmt::format("the session timeout is {} ms; it must be from 1 s to 1 h", greeting.timeout.count())};
  }
  const auto& previous = greeting.previous;
  if (previous && (previous->id < SessionId{} || previous->secret.size() > kMaxSecretBytes)) {
    return Error{Code::kInvalid, "'resume' does not hold what an agent gave"};
  }
  return std::nullopt;
}

/// Only hashes are compared, so the time that this takes says nothing about the secret.
bool knows_secret(const PreviousSession& previous, const SessionDetail& detail) {
  return hash_secret(previous.secret) == detail.secret_hash;
}

}  // namespace

SessionHandshake::SessionHandshake(const Common& common, History& history, Sessions& sessions)
    : Common(common), history_(history), sessions_(sessions) {}

void SessionHandshake::greet(Request<Welcome> request, Greeting greeting) {
  if (auto error = check(greeting)) return request.reply(*error);
  Client& client = request.client();
  const Peer& peer = client.principal.peer();
  client.author =
      make_author(greeting.name, peer.address.empty() ? settings_.host : peer.address, peer.uid, peer.pid, peer.user);
  if (const SessionPtr old = client.session; old && (!greeting.previous || greeting.previous->id != old->id)) {
    sessions_.detach(client);
    sessions_.release(*old);
  }
  if (!greeting.previous) return request.reply(open_session(client, greeting.timeout, greeting.zookeeper));

  client.resuming = true;
  std::ranges::sort(greeting.previous->kept);
  auto resumption = std::make_shared<Resumption>(
      Resumption{std::move(request), greeting.timeout, std::move(*greeting.previous), greeting.zookeeper});
  const SessionPtr local = sessions_.find(resumption->previous.id);
  if (local && local->open && knows_secret(resumption->previous, local->detail)) {
    // From here on the client's pings keep the session from expiring, however long the database takes.
    sessions_.attach(client, local);
    // A ZooKeeper client has no way to hear that what it saw was lost, other than to lose its session.
    resumption->trusted = local->welcomed && !greeting.zookeeper;
    move(resumption);
  } else {
    resumption->unchecked = {{resumption->previous.first_seen}, resumption->previous.seen};
    pipeline_.after_sync([this, resumption] { check_seen(resumption); });
  }
}

/// Finds out whether the log still has the positions that the client saw. Where it has been pruned, nothing speaks
/// against them.
void SessionHandshake::check_seen(const ResumptionPtr& resumption) {
  const PreviousSession& previous = resumption->previous;
  // Anyone can reach the ZooKeeper port, and a client that comes from another ZooKeeper has seen other zxids.
  const SessionDetail* detail = session_table_.find(previous.id);
  const bool is_stranger = resumption->zookeeper && (detail == nullptr || !knows_secret(previous, *detail));
  if (is_stranger) return move(resumption);
  const bool is_other_namespace = previous.registry != RegistryId{} && previous.registry != database_.registry;
  for (std::vector<Position>& unchecked = resumption->unchecked; !unchecked.empty(); unchecked.pop_back()) {
    const Position seen = unchecked.back();
    if (seen.revision <= 0) continue;
    if (is_other_namespace || seen.revision < replica_.rewound_at() || replica_.is_lost(seen.revision)) {
      resumption->rewound = true;
      break;
    }
    const EventRange* range = history_.from(seen.revision);
    if (range == nullptr && seen.revision < history_.oldest()) continue;
    if (range == nullptr) return history_.fetch(seen.revision, [this, resumption] { check_seen(resumption); });
    if (seen.revision <= replica_.revision() && range->has(seen)) continue;
    // The client may be mistaken or lying, so its word ends no session but its own.
    environment_.warn(
        "a client saw writes that the database no longer has; after a restore, run `muster-agent restored`");
    resumption->rewound = true;
    skip_revisions(resumption);
    break;
  }
  move(resumption);
}

/// Makes new revisions, and so new tokens, higher than those that the client saw.
void SessionHandshake::skip_revisions(const ResumptionPtr& resumption) {
  if (timers_.now() >= skip_limit_until_) {
    skip_limit_ = replica_.revision() + kMaxSkip;
    skip_limit_until_ = timers_.now() + kSkipPeriod;
  }
  const Revision seen = std::min(resumption->previous.seen.revision, skip_limit_);
  pipeline_.submit([this, seen, author = resumption->request.client().author](Draft& draft) {
    if (seen > replica_.revision()) plan_skip(draft, seen, author);
  });
}

void SessionHandshake::move(const ResumptionPtr& resumption) {
  pipeline_.submit([this, resumption](Draft& draft) { resumption->outcome = plan_move(draft, *resumption); },
                   [this, resumption] { finish(*resumption); });
}

SessionHandshake::Resumption::Outcome SessionHandshake::plan_move(Draft& draft, const Resumption& resumption) const {
  using enum Resumption::Outcome;
  const PreviousSession& previous = resumption.previous;
  // ZooKeeper's clients do not number their attempts. One that has hung up is trying elsewhere.
  if (resumption.zookeeper && !resumption.request.client().connected()) return kOvertaken;
  std::optional<SessionDetail> detail = read_session(draft, session_table_, previous.id);
  // A session that never owned anything has no record, and can go on anywhere.
  if (!detail) return !previous.owns && previous.id != SessionId{} ? kMoved : kRefused;
  if (detail->attempt > previous.attempt) return kOvertaken;
  if (!knows_secret(previous, *detail)) return kRefused;
  const AuthorPtr author = draft.peek(Kind::kSession, session_key(previous.id)).author();
  if (detail->evicted) {
    // A client that keeps locks acts on them until it reads the answer, so its session must wait out its timeout.
    if (!resumption.may_hold_locks()) end_session(draft, lock_table_, previous.id, author, detail->eviction);
    return kRefused;
  }
  if (detail->agent != settings_.agent || detail->attempt != previous.attempt) {
    detail->agent = settings_.agent;
    detail->attempt = previous.attempt;
    update_session(draft, previous.id, *detail);
  }
  sessions_.moving.emit(draft, {previous.id, draft.owned_by(previous.id), previous.kept, author});
  return kMoved;
}

/// The local session that this resumption has a right to, if any. Where the move committed a record, Sessions has
/// already made a local session for it. One with no record is made here, unless it has ended on this very connection.
SessionPtr SessionHandshake::resumed_session(const Resumption& resumption) {
  const Client& client = resumption.request.client();
  const PreviousSession& previous = resumption.previous;
  if (resumption.outcome == Resumption::Outcome::kOvertaken) return nullptr;
  if (const SessionPtr local = sessions_.find(previous.id))
    return knows_secret(previous, local->detail) ? local : nullptr;

  const bool ended_here = client.session && client.session->id == previous.id && !client.session->open;
  const bool has_record = static_cast<bool>(replica_.records().find(Kind::kSession, session_key(previous.id)));
  if (resumption.outcome != Resumption::Outcome::kMoved || resumption.rewound || ended_here || has_record)
    return nullptr;
  return sessions_.add(previous.id, {settings_.agent, resumption.timeout, hash_secret(previous.secret)}, client.author);
}

/// The move is committed or refused. Much may have happened meanwhile: the client may have gone, and the session may
/// have expired, been evicted, or been taken by another of the client's connections.
void SessionHandshake::finish(Resumption& resumption) {
  Client& client = resumption.request.client();
  const PreviousSession& previous = resumption.previous;
  client.resuming = false;
  // The database may have failed over since `check_seen`, or before this agent found the session in the log.
  const bool saw_lost_writes = replica_.is_lost(previous.seen.revision) || replica_.is_lost(previous.first_seen);
  if (!resumption.trusted && saw_lost_writes) resumption.rewound = true;
  const SessionPtr session = resumed_session(resumption);
  if (!client.connected()) {
    if (session && client.presence == Client::Presence::kLeft && session->client == nullptr)
      sessions_.release(*session);
    return;
  }

  if (resumption.outcome == Resumption::Outcome::kMoved && !resumption.rewound && session && session->open) {
    session->detail.attempt = previous.attempt;
    session->welcomed = true;
    sessions_.attach(client, session);
    Welcome welcome{session->id, previous.secret, session->detail.timeout, sessions_.lease(client), /*resumed=*/true};
    sessions_.resumed.emit(session, welcome.handles);
    return resumption.request.reply(std::move(welcome));
  }
  // The old session can end at once only if the client is not acting on any of its locks.
  sessions_.detach(client);
  if (session && session->client == nullptr && resumption.rewound) session->cause = Cause::kRewound;
  if (session && session->client == nullptr && !resumption.may_hold_locks()) sessions_.release(*session);
  Welcome welcome = open_session(client, resumption.timeout, resumption.zookeeper);
  welcome.rewound = resumption.rewound;
  resumption.request.reply(std::move(welcome));
}

Welcome SessionHandshake::open_session(Client& client, std::chrono::milliseconds timeout, bool zookeeper) {
  std::string secret = fmt::format("{:016x}{:016x}", environment_.random(), environment_.random());
  const auto id = environment_.make_id<SessionId>();
  SessionDetail detail{
      .agent = settings_.agent, .timeout = timeout, .secret_hash = hash_secret(secret), .zookeeper = zookeeper};
  sessions_.attach(client, sessions_.add(id, std::move(detail), client.author));
  client.session->welcomed = true;
  Lease lease = sessions_.lease(client);
  // The heartbeat has yet to quicken for a session with a short timeout. No lease is better than one about to end.
  if (lease.remaining_ms < timeout.count() / 2) lease.remaining_ms = 0;
  return {id, std::move(secret), timeout, lease};
}

}  // namespace muster::core
