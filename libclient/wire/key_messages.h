// Messages that read, write and watch keys. docs/protocol.md says what each field means.
#pragma once

#include <array>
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

  static void fields(auto& self, auto&& field) {
    field("entry", self.entry);
    base::Position::fields(self.at, field);
  }
};

struct Get {
  static constexpr std::string_view kMethod = "get";
  using Reply = GetReply;

  std::string key;
  bool cached = false;
  bool keys_only = false;
  std::optional<std::int64_t> timeout_ms;

  static void fields(auto& self, auto&& field) {
    field("key", self.key);
    field("cached", self.cached);
    field("keys_only", self.keys_only);
    field("timeout_ms", self.timeout_ms);
  }
};

struct Put {
  static constexpr std::string_view kMethod = "put";
  using Reply = base::Position;

  std::string key;
  std::string value;
  bool ephemeral = false;
  std::vector<base::Condition> conditions;
  std::optional<std::int64_t> timeout_ms;

  static void fields(auto& self, auto&& field) {
    field("key", self.key);
    field("value", base::binary(self.value));
    field("ephemeral", self.ephemeral);
    field("if", self.conditions);
    field("timeout_ms", self.timeout_ms);
  }
};

struct DeleteReply {
  std::int64_t deleted = 0;
  base::Position at;

  static void fields(auto& self, auto&& field) {
    field("deleted", self.deleted);
    base::Position::fields(self.at, field);
  }
};

struct Delete {
  static constexpr std::string_view kMethod = "delete";
  using Reply = DeleteReply;

  std::string key;
  bool recursive = false;
  bool all = false;
  std::vector<base::Condition> conditions;
  std::optional<std::int64_t> timeout_ms;

  static void fields(auto& self, auto&& field) {
    field("key", self.key);
    field("recursive", self.recursive);
    field("all", self.all);
    field("if", self.conditions);
    field("timeout_ms", self.timeout_ms);
  }
};

struct StepResult {
  std::optional<Entry> entry;   ///< What a get found.
  base::Revision revision = 0;  ///< Of a put.
  std::int64_t deleted = 0;

  static void fields(auto& self, auto&& field) {
    field("entry", self.entry);
    field("revision", self.revision);
    field("deleted", self.deleted);
  }
};

struct TxnReply {
  bool succeeded = false;
  std::vector<StepResult> results;
  base::Position at;

  static void fields(auto& self, auto&& field) {
    field("succeeded", self.succeeded);
    field("results", self.results);
    base::Position::fields(self.at, field);
  }
};

struct Txn {
  static constexpr std::string_view kMethod = "txn";
  using Reply = TxnReply;

  std::vector<base::Condition> conditions;
  std::vector<base::Step> then_steps;
  std::vector<base::Step> else_steps;
  std::optional<std::int64_t> timeout_ms;

  static void fields(auto& self, auto&& field) {
    field("if", self.conditions);
    field("then", self.then_steps);
    field("else", self.else_steps);
    field("timeout_ms", self.timeout_ms);
  }
};

struct Page {
  std::vector<Entry> entries;
  std::vector<std::string_view> children;
  base::CursorId cursor{};  ///< None on the last page.
  base::Position at;

  static void fields(auto& self, auto&& field) {
    field("entries", self.entries);
    field("children", self.children);
    field("cursor", self.cursor);
    base::Position::fields(self.at, field);
  }
};

struct List {
  static constexpr std::string_view kMethod = "list";
  using Reply = Page;

  std::string path = "/";
  bool children = false;
  bool keys_only = false;
  bool cached = false;
  std::optional<std::int64_t> timeout_ms;

  static void fields(auto& self, auto&& field) {
    field("path", self.path);
    field("children", self.children);
    field("keys_only", self.keys_only);
    field("cached", self.cached);
    field("timeout_ms", self.timeout_ms);
  }
};

struct More {
  static constexpr std::string_view kMethod = "more";
  using Reply = Page;

  base::CursorId cursor{};
  bool close = false;

  static void fields(auto& self, auto&& field) {
    field("cursor", self.cursor);
    field("close", self.close);
  }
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

  static void fields(auto& self, auto&& field) {
    field("watch", self.watch);
    field("path", self.path);
    field("exact", self.exact);
    field("from", self.from);
    field("snapshot", self.snapshot);
    field("resume", self.resume);
    field("reset", self.reset);
    field("history", self.history);
    field("timeout_ms", self.timeout_ms);
  }
};

struct Unwatch {
  static constexpr std::string_view kMethod = "unwatch";
  using Reply = Empty;

  base::WatchId watch{};

  static void fields(auto& self, auto&& field) { field("watch", self.watch); }
};

/// The oldest event that a history could look at, when older ones are no longer kept.
struct Horizon {
  base::Revision revision = 0;
  std::int64_t time_ms = 0;  ///< 0 if no event at all is kept.

  static void fields(auto& self, auto&& field) {
    field("revision", self.revision);
    field("time_ms", self.time_ms);
  }
};

struct Event {
  static constexpr std::string_view kMethod = "event";

  base::EventType type = base::EventType::kAdd;
  std::optional<Entry> entry;
  base::Position at;
  std::optional<base::Error> error;  ///< Why a watch ended early.
  std::optional<Horizon> horizon;    ///< Only at the end of a history.
  base::WatchId watch{};

  static void shared_fields(auto& self, auto&& field) {
    field("type", self.type);
    field("entry", self.entry);
    base::Position::fields(self.at, field);
    field("error", self.error);
    field("horizon", self.horizon);
  }
  static void fields(auto& self, auto&& field) {
    shared_fields(self, field);
    field("watch", self.watch);
  }
};

/// Writes the event's notification up to the id of its watch, which the caller appends. This much is the same for every
/// watcher, so it need be encoded only once.
inline void write_event_prefix(std::string& out, const Event& event) {
  base::Writer writer(out);
  begin_notification(writer, Event::kMethod);
  base::encode_fields(writer, [&](auto&& field) { Event::shared_fields(event, field); }, /*more=*/1);
  writer.text("watch");
}

}  // namespace muster::wire
