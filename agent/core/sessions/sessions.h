// The sessions that this agent serves: their leases, their ends, and their right to write.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <memory>

#include "agent/core/sessions/failover_guard.h"
#include "agent/core/sessions/request.h"
#include "agent/core/sessions/session_changes.h"
#include "agent/core/sync/heartbeats.h"

namespace muster::core {

struct Session {
  /// A session has no record, and costs the database nothing, until it first owns something.
  enum class Stored {
    kNo,
    kMaybe,  ///< An operation was submitted that could give it a record.
    kYes,    ///< It has had a record. If that is gone, the session is over.
  };

  explicit Session(Timers& timers) : expiry(timers) {}

  SessionId id{};
  SessionDetail detail;
  AuthorPtr author;
  Client* client = nullptr;  ///< It is null while the session waits for its client to come back.
  Stored stored = Stored::kNo;
  bool open = true;       ///< Whether it is still renewed, and may come to own more.
  bool welcomed = false;  ///< Whether a handshake here gave it to a client. Otherwise it was only found in the log.
  bool closing = false;   ///< Whether its client has said that it is about to end it.
  Instant heard_at;       ///< When its client last sent anything.
  Cause cause;            ///< Why it was closed or given up, unless that was its client's wish.
  Timer expiry;
  ScopedCount memory;  ///< A session can outlive its connection, so it counts as a request does.
};
using SessionPtr = std::shared_ptr<Session>;

/// What a client may rely on, as of now.
struct Lease {
  std::int64_t remaining_ms = 0;
  bool in_touch = false;
  RegistryId registry{};  ///< It is none, and so is `at`, while the replica is not usable.
  Position at;
};

/// A resumption that is being planned. Each service gives up what the session owns under any other handle than `kept`.
struct SessionMove {
  SessionId session{};
  std::vector<Record> owned;
  const std::vector<LockHandle>& kept;  ///< Sorted.
  AuthorPtr author;
};

class Sessions : private Common {
 public:
  Sessions(const Common& common, const Connector& connector, const LogFollower& follower, const FailoverGuard& guard,
           const Heartbeats& heartbeats, HeartbeatInterval& interval, Clients& clients);

  // Front ends use these.

  /// The client has sent something, which keeps its session from expiring.
  void heard_from(const Client& client) const;
  Lease lease(const Client& client) const;
  /// Whether a ZooKeeper client may be sent anything. It takes each byte to mean that its session will last for two
  /// thirds of its timeout.
  bool may_answer(const Session& session) const { return session.open && lease_covers_an_answer(session); }
  /// Ends the client's session, and answers once that is committed.
  void end(Request<Done> request);

  // The other services use these.

  /// The client's session, for a request that may make it own something.
  static Result<SessionPtr> owner(const Client& client);
  /// Makes the open transaction depend on the session still being this agent's. Gives an error if it is not.
  std::optional<Error> require_current(Draft& draft, const Session& session) const;
  /// The same, and gives the session a record if it has none.
  std::optional<Error> ensure_stored(Draft& draft, const Session& session) const;
  /// Whether the session has a record that names this agent. It may have been evicted.
  bool serves(Draft& draft, SessionId session) const;
  SessionPtr find(SessionId session) const;
  const absl::btree_map<SessionId, SessionPtr>& all() const { return local_; }
  /// How long an agent that is told to stop should go on serving the clients that it has now.
  Duration stop_delay() const;

  // The handshake uses these.

  SessionPtr add(SessionId id, SessionDetail detail, AuthorPtr author);
  void attach(Client& client, const SessionPtr& session);
  void detach(Client& client);
  /// Ends the session, because its client has let go of it or its timeout has passed.
  void release(Session& session);

  // A service whose records a session can own subscribes to these.

  Signal<Draft&, const SessionMove&> moving;
  /// The session has been resumed on this agent. Each service adds the handles that the session still has.
  Signal<const SessionPtr&, std::vector<LockHandle>&> resumed;
  /// The session's client will take no more answers.
  Signal<const Session&> detached;
  /// The session is no longer open here.
  Signal<const Session&> closed;

 private:
  struct Possession {
    Record record;
    bool waiting = false;  ///< Whether it is a place in a lock's queue that is not yet granted.
  };

  std::vector<Possession> possessions(SessionId session) const;
  void client_departed(Client& client);
  void committed(std::span<const Event> transaction);
  void close_lapsed_holders();
  void remember_possessions();
  void check_possessions(Session& session, const std::vector<Possession>& before);
  void reloaded();
  void reconcile(SessionId id);
  void close(Session& session, const Cause& cause = {}, std::string reason = {});
  void forget(Session& session);
  bool lease_covers_an_answer(const Session& session) const;
  void excuse_silence(Session& session) const;
  void await_expiry(Session& session, Instant due, bool overdue);

  const FailoverGuard& guard_;
  const Heartbeats& heartbeats_;
  HeartbeatInterval& interval_;
  Clients& clients_;

  absl::btree_map<SessionId, SessionPtr> local_;
  /// Released sessions whose end is not yet committed. Their records must not make this agent adopt them again.
  absl::btree_set<SessionId> ending_;
  /// What each session owned when a failover was found to have lost writes, until the replica has been reloaded.
  absl::btree_map<SessionId, std::vector<Possession>> before_failover_;
  Subscriptions subscriptions_;
};

}  // namespace muster::core
