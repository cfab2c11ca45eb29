// A connected client as the core sees it, whatever protocol it speaks.
#pragma once

#include <memory>
#include <optional>
#include <variant>

#include "agent/core/model/lock_table.h"
#include "agent/core/support/access.h"
#include "libclient/base/keys.h"

namespace muster::core {

enum class ClientId : std::uint64_t {};
class Client;
struct Session;

/// The session is over, or will be as soon as its client lets go of it.
struct SessionEnded {
  SessionId session{};
  std::string reason;
  bool rewound = false;
};
struct TouchChanged {
  bool in_touch = false;
};
struct WatchEvent {
  WatchId watch{};
  base::EventType type = base::EventType::kAdd;
  Record record;
  Position at;
  /// For a delete that was logged without its value, the version that has the value. In a history, it may be null.
  Record deleted;
  std::shared_ptr<const Cause> cause;  ///< It is null unless this is a delete that has one.
};
struct WatchEnded {
  WatchId watch{};
  std::optional<Error> error;
  /// For a history whose older events are gone, the revision and the time of the oldest event that was looked at.
  Revision horizon = 0;
  std::int64_t horizon_ms = 0;
};
struct Leadership {
  std::optional<Contender> leader;
  Position at;
};
struct LeaderChanged {
  WatchId watch{};
  Leadership now;
};
struct ClaimRevoked {
  LockHandle handle{};
};

/// What the core tells a client without being asked.
using Notice = std::variant<SessionEnded, TouchChanged, WatchEvent, WatchEnded, LeaderChanged, ClaimRevoked>;

/// What all the clients of an agent share.
struct Clients {
  AccessRules access;
  std::uint64_t last_id = 0;
  std::size_t connected = 0;
  /// The memory of unanswered requests, and of the work and the sessions that requests leave behind.
  std::size_t request_bytes = 0;

  /// The client has stopped being congested.
  Signal<Client&> drained;
  /// The client will make no more requests, and its watches and listings should go.
  Signal<Client&> departed;
};

/// A scan is a request whose work grows with the namespace. A client may begin only a few at a time, so that it cannot
/// keep the agent from the others.
enum class ScanCost : std::size_t {
  kReplay = 1,     ///< It goes through a page of events.
  kUnknown = 8,    ///< It waits in the pipeline, and may turn out to go through many records.
  kRecords = 128,  ///< It goes through more than kFewRecords.
  kBudget = 256,   ///< A client's scans may add up to this before it must wait.
};
inline constexpr std::size_t kFewRecords = 256;

/// A front end derives from this for each connection. Queued work may keep it alive long after its socket has gone.
class Client {
 public:
  enum class Presence {
    kConnected,
    kDismissed,  ///< The agent ended the connection, or it broke. The client may come back for its session.
    kLeft,       ///< The client closed the connection, which ends its session.
  };

  Client(Clients& all, Peer peer) : clients(all), id{++all.last_id}, principal(all.access, std::move(peer)) {}
  virtual ~Client() = default;

  /// Whether the client is behind in reading. Whatever can wait should then do so until `drained`.
  virtual bool congested() const = 0;
  virtual void notify(Notice notice) = 0;
  /// Takes no more requests, and closes the connection once those that were taken are answered.
  virtual void dismiss(std::string reason) = 0;
  /// One of its requests has ended or has been counted as a scan, which may change what the front end can do.
  virtual void load_changed() = 0;

  bool connected() const { return presence == Presence::kConnected; }
  void depart(Presence how) {
    if (!connected()) return;
    presence = how;
    clients.departed.emit(*this);
  }

  /// Work that has gone through many records uses up some of the client's share of the agent.
  void count_scan(std::size_t records) {
    if (records > kFewRecords) scan_cost += static_cast<std::size_t>(ScanCost::kRecords);
  }

  Clients& clients;
  const ClientId id;
  const Principal principal;
  Presence presence = Presence::kConnected;
  AuthorPtr author;                  ///< It is null before the first handshake begins.
  std::shared_ptr<Session> session;  ///< It is null until the first handshake has found one.
  bool resuming = false;

  // The client's load. The front end holds it to its limits.
  std::size_t requests = 0;  ///< Not yet answered.
  std::size_t request_bytes = 0;
  std::size_t queued_writes = 0;
  std::size_t scans = 0;      ///< Not yet answered.
  std::size_t scan_cost = 0;  ///< The sum for the scans that it has begun since the front end last reset this.
};

}  // namespace muster::core
