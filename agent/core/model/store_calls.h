// The calls that the core makes on a database, and their answers. A store does one call at a time, in one namespace.
//
// A store keeps a counter row, a log of events, a row for each agent, and a checkpoint, which is the records as they
// stood at some revision. It does not know what a session, a lock or a job is. It holds no database lock between calls,
// so an agent that freezes blocks nobody.
//
// Each call is answered with its own `Answer` type, or with a Failure.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "agent/core/model/record.h"

namespace muster::core {

/// A page of events or records stops growing at either limit. It has at least one if there is any.
inline constexpr std::size_t kPageRows = 10'000;
inline constexpr std::size_t kPageBytes = std::size_t{4} << 20U;

/// The agent and the connection that make a call. An agent raises its epoch with each Join.
struct Caller {
  AgentId agent{};
  std::int64_t epoch = 0;
};

/// Something that a batch was computed from, or that an agent wants to hear of.
struct Dependency {
  enum class On : std::uint8_t {
    kExistence = 0,  ///< Broken by an add or a delete of the key.
    kRecord = 1,     ///< Broken by any event for the key.
    kPrefix = 2,     ///< Broken by any event for a key that starts with these bytes.
    kOwner = 3,      ///< Broken by any event, of any kind, whose record has this owner.
    kDelete = 4,     ///< Like kPrefix, but only for deletes. It is for interests, and a store may take it for kPrefix.
  };

  On on = On::kRecord;
  Kind kind = Kind::kData;
  std::string key;
  SessionId owner{};

  auto operator<=>(const Dependency&) const = default;
};

struct Joined {
  RegistryId registry{};
  Revision head = 0;
  Revision oldest = 0;
  std::int64_t now_ms = 0;
  /// The risks that this server has and that the operator has accepted, by name.
  std::vector<std::string> accepted_risks;
  /// How many times the namespace has come to a new server that may lack some of the old one's commits.
  std::int64_t failovers = 0;
};

/// Connects, and creates the namespace if it is new. While it holds the counter row, the store durably writes the
/// caller's epoch to the agent's row, so that no earlier Append of this agent can commit afterwards. It never lowers
/// the epoch or the heartbeat count. It also drops what the agent has spooled.
///
/// The store remembers which server last wrote the namespace, and whether that one waited for a standby. If this is
/// another server, the Join records it, counts a failover unless the old one did wait, and clears every agent's
/// recorded silence. A later call fails if it reaches any other server than the Join did.
struct Join {
  using Answer = Joined;

  RegistryId registry{};  ///< The id that the namespace gets if it is new.
  std::int64_t heartbeat_count = 0;
  std::string host;
  std::int64_t pid = 0;
  std::string version;
  std::int64_t capacity_bytes = 0;  ///< How much memory the agent has for records.
};

/// The log after some revision, from one snapshot that a writable primary took after the call began. Everything in it
/// is durable.
struct LogPage {
  Revision head = 0;
  Revision oldest = 0;  ///< The entries below this are pruned. It is 0 if none ever was.
  /// The batch of the entry at the revision that the page starts after. It is none if the log has no such entry.
  BatchId start_batch{};
  std::vector<Event> events;   ///< They are in order, with none left out, and may end inside a transaction.
  bool more = false;           ///< Whether the page was cut short.
  std::int64_t now_ms = 0;     ///< The database's clock.
  bool notifications = false;  ///< Whether notifications arrive, or if there are no interests, are expected to.
  bool skipped = false;        ///< The Read was `only_if_woken`, and the agent was not woken. Nothing else is set.
};

struct Read {
  using Answer = LogPage;

  Revision after = 0;
  /// The page may stop at the end of the first commit, or of the first stored piece of one, that takes it past this.
  std::size_t max_events = kPageRows;
  /// Whether the store may skip the read if no event after `after` breaks one of the call's interests. An agent that
  /// gets no notifications polls with this, so it must cost next to nothing.
  bool only_if_woken = false;
};

/// How long an agent's heartbeat count has been seen to stand still. It is kept in that agent's row until the count
/// moves, so that the next reaper need not start from zero.
struct Silence {
  std::int64_t duration_ms = 0;
  Revision as_of = 0;  ///< It takes account of the sessions that had moved to the agent by this revision.
};

struct AgentRow {
  AgentId agent{};
  std::int64_t heartbeat_count = 0;
  Revision applied = 0;
  std::string host;
  std::int64_t pid = 0;
  std::string version;
  std::int64_t started_ms = 0;
  std::int64_t heartbeat_ms = 0;  ///< It is on the database's clock, and only for people to read.
  Silence silence;
};

struct HeartbeatResult {
  bool fenced = false;  ///< Whether the agent's row is missing or has another epoch, so that nothing was written.
  std::vector<AgentRow> agents;
  LogPage log;
  /// The space that the namespace's log took at most a few seconds ago, with pruned rows that cannot yet be reused.
  std::int64_t log_bytes = 0;
  /// The least `capacity_bytes` among the agents that have sent a heartbeat in the last minute, or 0 if none is known.
  std::int64_t least_capacity_bytes = 0;
};

/// Durably sets `heartbeat_count` and `applied` in the agent's row. It never waits for the counter row. The store reads
/// the agents and the log only after that commit.
struct Heartbeat {
  using Answer = HeartbeatResult;

  Revision after = 0;
  std::int64_t heartbeat_count = 0;
  Revision applied = 0;
  AgentId only{};  ///< The agent whose row is wanted. With none, every row is.
  /// The store records each silence in its agent's row, unless the count has moved or the row is locked. A row with a
  /// recorded silence is part of every heartbeat's answer, whatever `only` says.
  struct SilentAgent {
    AgentId agent{};
    std::int64_t heartbeat_count = 0;
    Silence silence;
  };
  std::vector<SilentAgent> silent;
};

struct Spooled {};

/// Uploads part of a batch that is too large for one call. Nobody sees it yet, and it need not be durable. The caller
/// may commit other batches in between. A store may drop the spool for one of those only if that is large too.
struct Spool {
  using Answer = Spooled;

  BatchId batch{};
  std::size_t offset = 0;  ///< How many of the batch's changes come before these. At 0, older spools are dropped.
  std::vector<Event> changes;
};

/// The heartbeat count that the caller last saw of a silent agent. An agent with no row has count 0.
struct ExpectedHeartbeat {
  AgentId agent{};
  std::int64_t heartbeat_count = 0;
};

/// How an Append ends. The store tests for busy, fenced and conflict in that order, and otherwise commits.
enum class Outcome : std::uint8_t {
  /// The spooled changes and then `changes` are durable, numbered from max(head, floor) + 1.
  kCommitted = 1,
  /// The log has no entry at `base` with that batch id (revision 0 needs none, unless the log has been pruned), or an
  /// event after `base` breaks a dependency, or an expected heartbeat count has moved. The rows of those agents stay
  /// locked until the commit, so that a heartbeat and this batch cannot both win.
  kConflict = 2,
  /// The counter row stayed locked for too long, or another agent has a reservation.
  kBusy = 3,
  /// The caller's row is missing or has another epoch, or some of the spooled changes are missing.
  kFenced = 4,
  /// The database has no space for the batch, and has written none of it. Smaller writes may still succeed.
  kNoSpace = 5,
};

struct AppendResult {
  Outcome outcome = Outcome::kBusy;
  Revision first = 0;          ///< After a commit, the revision of the batch's first change.
  std::int64_t commit_ms = 0;  ///< After a commit, the time that the database gave to its changes.
  LogPage log;                 ///< It starts after `base`. After a commit, it stops before the batch's own events.
};

/// Locks the counter row, decides the outcome and writes the batch, in one transaction. Then the store reads the log.
///
/// A conflict reserves the next commit for the caller, so that its next try is not beaten again. The reservation ends
/// with that commit, or after the time `reservation`, or at once if the clock jumps. It is only for fairness, so it
/// need not be durable.
struct Append {
  using Answer = AppendResult;

  Position base;
  BatchId batch{};
  std::vector<Dependency> dependencies;
  std::vector<ExpectedHeartbeat> expected_heartbeats;
  std::size_t spooled = 0;
  std::vector<Event> changes;  ///< There is at least one, counting the spooled ones.
  Revision floor = 0;
  std::chrono::milliseconds reservation{0};
};

struct RecordPage {
  Position checkpoint;  ///< Where the checkpoint stood in the snapshot that these records come from.
  std::vector<Record> records;
  bool more = false;
};

/// Reads the checkpoint's records that sort after this kind and key. The checkpoint may move between pages. A replay of
/// the log puts that right, provided that it passes through the position of every page.
struct Scan {
  using Answer = RecordPage;

  Kind kind = Kind::kData;
  std::string key;
};

struct Compacted {
  bool more = false;  ///< Whether another full step is waiting.
};

/// Does one bounded step of housekeeping. Several agents may do so at once, and none holds the counter row for it.
///
/// The store moves the checkpoint towards the head. It prunes the log from its old end, up to the first event that is
/// past the checkpoint or is from `cutoff_ms` or later. While the log has more than `keep_bytes`, it prunes whatever
/// the events' age. It keeps the entry just before that one, which becomes
/// `oldest`. It removes the rows and spools of those agents in `forget` whose counts have not moved.
struct Compact {
  using Answer = Compacted;

  std::int64_t cutoff_ms = 0;
  std::vector<ExpectedHeartbeat> forget;
  std::int64_t keep_bytes = INT64_MAX;
  /// Each of the two stops at the end of the stored piece of the log that takes it past this many events, or sooner.
  std::int64_t max_events = INT64_MAX;
};

using CallBody = std::variant<Join, Read, Heartbeat, Spool, Append, Scan, Compact>;

inline bool can_write(const CallBody& call) {
  return !std::holds_alternative<Read>(call) && !std::holds_alternative<Scan>(call);
}

struct Call {
  Caller caller;
  CallBody what;
  /// The agent is to be woken by other agents' commits that break any of these, and should not be by others. There are
  /// at most 64, on records, prefixes or deletes. A new pointer means a new set, which the store declares before it
  /// does the call. So each commit that breaks one is either in the log that the call reads, or wakes the agent.
  std::shared_ptr<const std::vector<Dependency>> interests;
};

/// The call failed or passed its deadline, and may or may not have taken effect. The store has dropped its connection,
/// so the next call must be a Join.
struct Failure {
  std::string message;   ///< It is for people, and has no secret in it.
  bool fatal = false;    ///< Whether the settings can never work.
  bool lasting = false;  ///< Whether it takes an operator to mend it, as a refused password does.
};

using Answer = std::variant<Joined, LogPage, HeartbeatResult, Spooled, AppendResult, RecordPage, Compacted, Failure>;

}  // namespace muster::core
