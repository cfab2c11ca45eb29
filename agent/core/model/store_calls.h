// All that the core asks of a database, as data. A store carries out one call at a time, in one namespace.
//
// A store keeps a counter row, a log of events, a row for each agent, and a checkpoint: the records as they stood at
// some revision. It does not know what a session, a lock or a job is. Nothing is held between calls, so an agent that
// freezes holds no database lock.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "agent/core/model/record.h"

namespace muster::core {

/// A page of events or records stops growing at either of these, but has at least one if there is any.
inline constexpr std::size_t kPageRows = 10'000;
inline constexpr std::size_t kPageBytes = std::size_t{4} << 20U;

/// Which connection of which agent speaks. An agent raises its epoch with each Join.
struct Caller {
  AgentId agent{};
  std::int64_t epoch = 0;
};

/// Connects if need be, and creates the namespace if it is new. Then, holding the counter row, writes the agent's row
/// with this epoch (never lowering epoch or beat), so that no earlier Append of this agent can land any more, and drops
/// what the agent has spooled. Durable. Gives a Tail with no events, and only `head`, `oldest`, `checkpoint`,
/// `registry` and `now_ms` set.
struct Join {
  RegistryId registry{};  ///< For a new namespace.
  std::int64_t beat = 0;
  std::string host;
  std::int64_t pid = 0;
  std::string version;
};

/// Gives the Tail after a revision.
struct Read {
  Revision after = 0;
};

/// Durably sets `beat` and `applied` in the agent's row, if that has the caller's epoch; if not, the outcome is
/// kFenced. It never waits for the counter row. *After* that commit it reads the Tail, with the agents asked for.
struct Heartbeat {
  Revision after = 0;
  std::int64_t beat = 0;
  Revision applied = 0;
  AgentId only{};  ///< Whose row to give; with none, everybody's.
};

/// Something that a batch was computed from.
struct Dependency {
  enum class On : std::uint8_t {
    kExistence = 0,  ///< Broken by an add or a delete of the key.
    kRecord = 1,     ///< Broken by any event for the key.
    kPrefix = 2,     ///< Broken by any event for a key that starts with these bytes.
    kOwner = 3,      ///< Broken by any event, of any kind, whose record has this owner.
  };

  On on = On::kRecord;
  Kind kind = Kind::kData;
  std::string key;
  SessionId owner{};
};

/// The heartbeat count that a reaper saw. An agent with no row has count 0.
struct ExpectedHeartbeat {
  AgentId agent{};
  std::int64_t beat = 0;
};

/// Uploads part of a batch that is too large for one call, where nobody sees it. Need not be durable. Gives a Tail with
/// nothing set.
struct Spool {
  BatchId batch{};
  std::size_t offset = 0;  ///< How many of the batch's changes come before these. At 0, older spools are dropped.
  std::vector<Event> changes;
};

/// Takes the counter row, and in the same transaction finds the first outcome that applies:
///
///   kBusy       the row was not to be had within half a second, or another agent has the turn
///   kFenced     the caller's row has another epoch; or it is missing, which may be overlooked while the head is the
///               caller's own commit; or not all `spooled` changes are there
///   kConflict   the log has no entry `base` with that batch id (revision 0 needs none, but nothing may be pruned);
///               or an event after `base` breaks a dependency; or a silent agent's count has moved (its row stays
///               locked until the commit, so that its heartbeat and this cannot both win)
///   kCommitted  the spooled changes and then `changes` are numbered from max(head, floor) + 1, given the database's
///               time, and made durable
///
/// A conflict gives the caller the turn for `turn`, so that its next try is not beaten again; its commit gives the turn
/// back. The turn is only for fairness: it need not be durable, and lapses at once if the clock has jumped. After the
/// transaction, the store reads the Tail after `base`. On kCommitted that stops short of the batch's own events.
struct Append {
  Position base;
  BatchId batch{};
  std::vector<Dependency> dependencies;
  std::vector<ExpectedHeartbeat> expected_heartbeats;
  std::size_t spooled = 0;
  std::vector<Event> changes;  ///< With the spooled ones, at least one.
  Revision floor = 0;
  std::chrono::milliseconds turn{0};
};

/// Gives a RecordPage of the checkpoint: the records that sort after this kind and key. The checkpoint may move on
/// between pages; replaying the log from where it stood before the first page puts that right.
struct Scan {
  Kind kind = Kind::kData;
  std::string key;
};

/// A bounded share of housekeeping, safe when several agents do it at once, and never holding the counter row. It moves
/// the checkpoint towards the head. It prunes the log from its old end, up to the first event that is from `cutoff_ms`
/// or later or is past the checkpoint, and keeps the entry just before that one, which becomes `oldest`. It removes the
/// rows and spools of the `forget` agents whose counts are unmoved. Gives a Tail with only `more` set: whether there is
/// another full share to do.
struct Compact {
  std::int64_t cutoff_ms = 0;
  std::vector<ExpectedHeartbeat> forget;
};

struct Call {
  Caller caller;
  /// Whether the core wants hints of other agents' commits. A store starts listening before it does the call.
  bool listen = false;
  std::variant<Join, Read, Heartbeat, Spool, Append, Scan, Compact> what;
};

struct AgentRow {
  AgentId agent{};
  std::int64_t beat = 0;
  Revision applied = 0;
  std::string host;
  std::int64_t pid = 0;
  std::string version;
  std::int64_t started_ms = 0;
  std::int64_t beat_ms = 0;  ///< On the database's clock, and only for people to read.
};

enum class Outcome : std::uint8_t { kNone = 0, kCommitted = 1, kConflict = 2, kBusy = 3, kFenced = 4 };

/// The end of the log, as one snapshot of a writable primary saw it after the call began.
struct Tail {
  Revision head = 0;
  Revision oldest = 0;        ///< Entries below it are pruned; 0 if none ever was.
  BatchId anchor{};           ///< The batch of the entry at the revision asked after; none if there is no such entry.
  std::vector<Event> events;  ///< The entries that follow, in order, with no hole. May end inside a transaction.
  bool more = false;          ///< Whether the page was cut short.
  std::int64_t now_ms = 0;    ///< The database's clock.
  bool hints = false;         ///< Whether hints are known to arrive.

  Outcome outcome = Outcome::kNone;
  Revision first = 0;            ///< On kCommitted: the revision of the batch's first change.
  std::int64_t commit_ms = 0;    ///< On kCommitted: the time that its changes were given.
  std::vector<AgentRow> agents;  ///< From a Heartbeat.
  RegistryId registry{};         ///< From a Join.
  Revision checkpoint = 0;       ///< From a Join.
};

struct RecordPage {
  std::vector<Record> records;
  bool more = false;
};

/// The call failed or passed its deadline, and may or may not have taken effect. The store has dropped its connection,
/// and the next call is a Join.
struct Failure {
  std::string message;  ///< For people, with no secret in it.
  bool fatal = false;   ///< Whether the settings can never work.
};

using Answer = std::variant<Tail, RecordPage, Failure>;

}  // namespace muster::core
