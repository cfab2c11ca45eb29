// The sessions that this agent serves: their leases, their ends, and their right to write.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <memory>

#include "agent/core/link.h"
#include "agent/core/router.h"
#include "agent/core/session_table.h"
#include "libclient/wire/session_messages.h"

namespace muster::core {

struct Session {
  explicit Session(Timers& timers) : expiry(timers) {}

  SessionId id{};
  SessionDetail detail;
  AuthorPtr author;
  Connection* connection = nullptr;  ///< Null while the session waits for its client to come back.
  Instant heard_at;
  Timer expiry;
  Share memory;  ///< It can outlive its connection, so it counts as a request does.

  bool open = true;       ///< Whether it is still renewed, and may come to own more.
  bool may_own = false;   ///< Whether anything was submitted that could give it a record.
  bool closing = false;   ///< Whether its client has said that it is about to end it.
  bool recorded = false;  ///< Whether it has had a record. If that is gone, the session is over.
};

/// Keeps something for each local session.
class SessionObserver {
 public:
  virtual ~SessionObserver() = default;

  /// The session has been resumed on this agent, with the records that it now has.
  virtual void resumed(const std::shared_ptr<Session>& /*session*/) {}
  /// Its connection will take no more replies.
  virtual void detached(Session& /*session*/) {}
  /// It is no longer open here.
  virtual void closed(Session& /*session*/) {}
};

/// A session has no record, and costs the database nothing, until it first owns something.
class Sessions final : public Observer, public ConnectionObserver {
 public:
  using Dismiss = std::function<void(Connection&, std::string reason)>;

  Sessions(Context& context, Router& router, Pipeline& pipeline, Link& link, const SessionTable& table,
           Dismiss dismiss);

  void observe(SessionObserver& observer) { observers_.push_back(&observer); }
  /// `progress` says how far a connection's watches have been served.
  void report_progress(std::function<Revision(const Connection&)> progress) { progress_ = std::move(progress); }

  /// The connection's session, for a request that may make it an owner.
  static base::Result<std::shared_ptr<Session>> owner(const Connection& connection);

  /// Makes the open transaction depend on the session still being this agent's, or says why it is not.
  std::optional<Error> fence(Draft& draft, const Session& session) const;
  /// The same, and gives the session a record if it has none.
  std::optional<Error> enrol(Draft& draft, const Session& session) const;
  /// Whether the session has a record that names this agent. It may have been evicted.
  bool serves(Draft& draft, SessionId session) const;

  std::shared_ptr<Session> find(SessionId session) const;
  Duration heartbeat_interval() const;
  /// How long an agent that is told to stop should go on serving the sessions that it has now.
  Duration stop_delay() const;
  void touch_changed();
  void rewound();

  // For Resumer.
  std::shared_ptr<Session> add(SessionId id, SessionDetail detail, AuthorPtr author);
  std::shared_ptr<Session> add_fresh(std::chrono::milliseconds timeout, AuthorPtr author);
  void attach(Connection& connection, const std::shared_ptr<Session>& session);
  void detach(Connection& connection);
  void announce_resumed(const std::shared_ptr<Session>& session);
  /// The client has let go of the session, or its timeout has passed.
  void release(Session& session);
  wire::PingReply lease(const Connection& connection) const;

  void applied(const Event& event, const Record& previous) override;
  void reloaded() override;
  void leaving(Connection& connection) override;

 private:
  void ping(Request request, wire::Ping message);
  void closing(Request request, wire::Closing message);
  void end(Request request, wire::End message);

  void reconcile(SessionId id);
  void close(Session& session, std::string_view reason, bool rewound = false);
  void forget(Session& session);
  void await_expiry(Session& session, Instant due, bool overdue);
  void end_record(Draft& draft, const Session& session) const;

  Context& context_;
  Pipeline& pipeline_;
  Link& link_;
  const SessionTable& table_;
  Dismiss dismiss_;
  std::vector<SessionObserver*> observers_;
  std::function<Revision(const Connection&)> progress_;

  absl::btree_map<SessionId, std::shared_ptr<Session>> local_;
  absl::btree_multiset<Duration> timeouts_;
  /// Released sessions whose end is not yet committed, and which must not be adopted again.
  absl::btree_set<SessionId> ending_;
};

}  // namespace muster::core
