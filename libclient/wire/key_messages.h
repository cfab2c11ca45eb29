// Messages that read, write and watch keys. docs/protocol.md says what each field means.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "libclient/base/keys.h"
#include "libclient/base/result.h"
#include "libclient/wire/envelope.h"
#include "libclient/wire/types.h"

namespace muster::wire {

struct GetReply {
  std::optional<Entry> entry;
  base::Position at;

  MUSTER_FIELDS(entry, flat(at));
};

struct Get {
  static constexpr std::string_view kMethod = "get";
  using Reply = GetReply;

  std::string key;
  bool cached = false;
  bool keys_only = false;
  std::optional<std::int64_t> timeout_ms;

  MUSTER_FIELDS(key, cached, keys_only, timeout_ms);
};

struct Put {
  static constexpr std::string_view kMethod = "put";
  using Reply = base::Position;

  std::string key;
  std::string value;
  bool ephemeral = false;
  std::vector<base::Condition> conditions;
  std::optional<std::int64_t> timeout_ms;
  std::int64_t ttl_ms = 0;

  MUSTER_FIELDS(key, binary(value), ephemeral, named("if", conditions), timeout_ms, essential(ttl_ms));
};

struct AddReply {
  std::int64_t number = 0;
  std::int64_t expires_in_ms = 0;
  base::Position at;

  MUSTER_FIELDS(number, expires_in_ms, flat(at));
};

struct Add {
  static constexpr std::string_view kMethod = "add";
  using Reply = AddReply;

  std::string key;
  std::int64_t amount = 0;
  std::int64_t ttl_ms = 0;
  bool renew = false;
  std::vector<base::Condition> conditions;
  std::optional<std::int64_t> timeout_ms;

  MUSTER_FIELDS(key, amount, ttl_ms, renew, named("if", conditions), timeout_ms);
};

struct DeleteReply {
  std::int64_t deleted = 0;
  base::Position at;

  MUSTER_FIELDS(deleted, flat(at));
};

struct Delete {
  static constexpr std::string_view kMethod = "delete";
  using Reply = DeleteReply;

  std::string key;
  bool recursive = false;
  bool all = false;
  std::vector<base::Condition> conditions;
  std::optional<std::int64_t> timeout_ms;

  MUSTER_FIELDS(key, recursive, all, named("if", conditions), timeout_ms);
};

struct StepResult {
  std::optional<Entry> entry;   ///< What a get found.
  base::Revision revision = 0;  ///< Of a put or an add.
  std::int64_t deleted = 0;
  std::int64_t number = 0;  ///< This and the next are of an add.
  std::int64_t expires_in_ms = 0;

  MUSTER_FIELDS(entry, revision, deleted, number, expires_in_ms);
};

struct TxnReply {
  bool succeeded = false;
  std::vector<StepResult> results;
  base::Position at;

  MUSTER_FIELDS(succeeded, results, flat(at));
};

struct Txn {
  static constexpr std::string_view kMethod = "txn";
  using Reply = TxnReply;

  std::vector<base::Condition> conditions;
  std::vector<base::Step> then_steps;
  std::vector<base::Step> else_steps;
  std::optional<std::int64_t> timeout_ms;

  MUSTER_FIELDS(named("if", conditions), named("then", then_steps), named("else", else_steps), timeout_ms);
};

struct Page {
  std::vector<Entry> entries;
  std::vector<std::string_view> children;
  base::CursorId cursor{};  ///< None on the last page.
  base::Position at;

  MUSTER_FIELDS(entries, children, cursor, flat(at));
};

struct List {
  static constexpr std::string_view kMethod = "list";
  using Reply = Page;

  std::string path = "/";
  bool children = false;
  bool keys_only = false;
  bool cached = false;
  std::optional<std::int64_t> timeout_ms;

  MUSTER_FIELDS(path, children, keys_only, cached, timeout_ms);
};

struct More {
  static constexpr std::string_view kMethod = "more";
  using Reply = Page;

  base::CursorId cursor{};
  bool close = false;

  MUSTER_FIELDS(cursor, close);
};

struct Watch {
  static constexpr std::string_view kMethod = "watch";
  using Reply = base::Position;

  base::WatchId watch{};
  std::string path;
  bool exact = false;
  std::optional<base::Revision> from;
  bool snapshot = false;
  bool resume = false;
  bool reset = false;
  bool history = false;
  std::optional<std::int64_t> timeout_ms;
  bool locks = false;

  MUSTER_FIELDS(watch, path, exact, from, snapshot, resume, reset, history, timeout_ms, essential(locks));
};

struct Unwatch {
  static constexpr std::string_view kMethod = "unwatch";
  using Reply = Empty;

  base::WatchId watch{};

  MUSTER_FIELDS(watch);
};

/// The oldest event that a history could look at, when older ones are no longer kept.
struct Horizon {
  base::Revision revision = 0;
  std::int64_t time_ms = 0;  ///< 0 if no event at all is kept.

  MUSTER_FIELDS(revision, time_ms);
};

/// A contender's time in a lock's queue, which ended with the event that has it.
struct Tenure {
  base::Revision token = 0;
  std::int64_t joined_ms = 0;
  bool held = false;
  std::int64_t granted_ms = 0;

  MUSTER_FIELDS(token, joined_ms, held, granted_ms);
};

struct Event {
  static constexpr std::string_view kMethod = "event";

  base::EventType type = base::EventType::kAdd;
  std::optional<Entry> entry;
  base::Position at;
  std::optional<base::Error> error;       ///< Why a watch ended early.
  std::optional<Horizon> horizon;         ///< Only at the end of a history.
  std::optional<bool> value_omitted;      ///< Only in a history, for a delete whose last value is no longer known.
  std::optional<std::string_view> cause;  ///< Why a key went that no client deleted.
  std::optional<Author> by;               ///< Who asked for the eviction that was the cause.
  std::optional<Tenure> tenure;           ///< Only in a history of locks.
  base::WatchId watch{};

  MUSTER_FIELDS(type, entry, flat(at), error, horizon, value_omitted, cause, by, tenure, watch);
};

/// Writes the event's notification up to the id of its watch, which the caller appends. This much is the same for every
/// watcher, so it need be encoded only once.
inline void write_event_prefix(std::string& out, Event event) {
  // The id is the last field, and an id of 0 takes one byte.
  event.watch = {};
  write_notification(out, event);
  out.pop_back();
}

}  // namespace muster::wire
