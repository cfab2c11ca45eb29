// A client's first request, which opens a session or resumes one.
#pragma once

#include <memory>

#include "agent/core/history/history.h"
#include "agent/core/sessions/sessions.h"

namespace muster::core {

/// What a client knows of the session that it wants back.
struct PreviousSession {
  SessionId id{};
  std::string secret;
  bool owns = false;             ///< Whether the session was ever given a key, a lock or a task.
  std::vector<LockHandle> kept;  ///< The locks and claims that the client still wants. The others are given up.
  RegistryId registry{};
  Position seen;             ///< The furthest point in the log that the client has been shown.
  std::int64_t attempt = 0;  ///< It rises with each try, so that a try which is stuck cannot take the session back.
  Revision first_seen = 0;   ///< How far the client had got at its first try, if it has been shown more since.
};

struct Greeting {
  std::string name;
  std::chrono::milliseconds timeout{};
  std::optional<PreviousSession> previous;
  bool zookeeper = false;  ///< Whether the client speaks ZooKeeper's protocol.
};

struct Welcome {
  SessionId session{};
  std::string secret;
  std::chrono::milliseconds timeout{};
  Lease lease;
  bool resumed = false;
  bool rewound = false;             ///< Whether the client saw writes that this log does not have.
  std::vector<LockHandle> handles;  ///< The locks and claims that the session still has.
};

/// Resuming has three steps: catch up with the log, check that it still has what the client saw, and move the session
/// to this agent. A session that this agent already serves skips to the last, since the agent notices rewinds by
/// itself.
class SessionHandshake : private Common {
 public:
  SessionHandshake(const Common& common, History& history, Sessions& sessions);

  void greet(Request<Welcome> request, Greeting greeting);

 private:
  struct Resumption {
    enum class Outcome {
      kRefused,
      kMoved,
      kOvertaken,  ///< The client has given up on this attempt, and a later one has succeeded.
    };

    /// Whether the client may be acting on a lock until it reads the answer. Any ephemeral node may be ZooKeeper's
    /// lock.
    bool may_hold_locks() const { return zookeeper || !previous.kept.empty(); }

    Request<Welcome> request;
    std::chrono::milliseconds timeout;
    PreviousSession previous;
    bool zookeeper = false;
    std::vector<Position> unchecked;  ///< What the client saw, and has yet to be found in the log.
    bool trusted = false;  ///< Whether this agent has served the client, and so knows what its session has lost.
    bool rewound = false;
    Outcome outcome = Outcome::kRefused;
  };
  using ResumptionPtr = std::shared_ptr<Resumption>;

  void check_seen(const ResumptionPtr& resumption);
  void skip_revisions(const ResumptionPtr& resumption);
  void move(const ResumptionPtr& resumption);
  Resumption::Outcome plan_move(Draft& draft, const Resumption& resumption) const;
  void finish(Resumption& resumption);
  SessionPtr resumed_session(const Resumption& resumption);
  Welcome open_session(Client& client, std::chrono::milliseconds timeout, bool zookeeper);

  History& history_;
  Sessions& sessions_;
  /// Until that time, no client's word moves revisions much past this.
  Revision skip_limit_ = 0;
  Instant skip_limit_until_;
};

}  // namespace muster::core
