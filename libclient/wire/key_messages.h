// Messages that read, write and watch keys. docs/protocol.md says what each field means.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "libclient/wire/error.h"
#include "libclient/wire/types.h"

namespace muster::wire {

enum class Test { kExists, kAbsent, kValue, kRevision, kLock };
constexpr auto names(Test /*tag*/) {
  return std::to_array<std::string_view>({"exists", "absent", "value", "revision", "lock"});
}

struct Condition {
  Test test = Test::kExists;
  std::string key;
  std::string value;
  Revision revision = 0;
  Revision token = 0;

  static void fields(auto& self, auto&& field) {
    field("test", self.test);
    field("key", self.key);
    field("value", binary(self.value));
    field("revision", self.revision);
    field("token", self.token);
  }
};

struct GetReply {
  std::optional<Entry> entry;
  Position at;

  static void fields(auto& self, auto&& field) {
    field("entry", self.entry);
    Position::fields(self.at, field);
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
  using Reply = Position;

  std::string key;
  std::string value;
  bool ephemeral = false;
  std::vector<Condition> conditions;
  std::optional<std::int64_t> timeout_ms;

  static void fields(auto& self, auto&& field) {
    field("key", self.key);
    field("value", binary(self.value));
    field("ephemeral", self.ephemeral);
    field("if", self.conditions);
    field("timeout_ms", self.timeout_ms);
  }
};

struct DeleteReply {
  std::int64_t deleted = 0;
  Position at;

  static void fields(auto& self, auto&& field) {
    field("deleted", self.deleted);
    Position::fields(self.at, field);
  }
};

struct Delete {
  static constexpr std::string_view kMethod = "delete";
  using Reply = DeleteReply;

  std::string key;
  bool recursive = false;
  bool all = false;
  std::vector<Condition> conditions;
  std::optional<std::int64_t> timeout_ms;

  static void fields(auto& self, auto&& field) {
    field("key", self.key);
    field("recursive", self.recursive);
    field("all", self.all);
    field("if", self.conditions);
    field("timeout_ms", self.timeout_ms);
  }
};

enum class Verb { kGet, kPut, kDelete };
constexpr auto names(Verb /*tag*/) { return std::to_array<std::string_view>({"get", "put", "delete"}); }

struct Step {
  Verb op = Verb::kGet;
  std::string key;
  std::string value;
  bool ephemeral = false;
  bool recursive = false;
  bool all = false;

  static void fields(auto& self, auto&& field) {
    field("op", self.op);
    field("key", self.key);
    field("value", binary(self.value));
    field("ephemeral", self.ephemeral);
    field("recursive", self.recursive);
    field("all", self.all);
  }
};

struct StepResult {
  std::optional<Entry> entry;  ///< What a get found.
  Revision revision = 0;       ///< Of a put.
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
  Position at;

  static void fields(auto& self, auto&& field) {
    field("succeeded", self.succeeded);
    field("results", self.results);
    Position::fields(self.at, field);
  }
};

struct Txn {
  static constexpr std::string_view kMethod = "txn";
  using Reply = TxnReply;

  std::vector<Condition> conditions;
  std::vector<Step> then_steps;
  std::vector<Step> else_steps;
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
  CursorId cursor{};  ///< None on the last page.
  Position at;

  static void fields(auto& self, auto&& field) {
    field("entries", self.entries);
    field("children", self.children);
    field("cursor", self.cursor);
    Position::fields(self.at, field);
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

  CursorId cursor{};
  bool close = false;

  static void fields(auto& self, auto&& field) {
    field("cursor", self.cursor);
    field("close", self.close);
  }
};

struct Watch {
  static constexpr std::string_view kMethod = "watch";
  using Reply = Position;

  WatchId watch{};
  std::string path;
  bool exact = false;
  std::optional<Revision> from;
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

  WatchId watch{};

  static void fields(auto& self, auto&& field) { field("watch", self.watch); }
};

enum class EventType { kAdd, kUpdate, kDelete, kSnapshot, kSynced, kReset, kEnd };
constexpr auto names(EventType /*tag*/) {
  return std::to_array<std::string_view>({"add", "update", "delete", "snapshot", "synced", "reset", "end"});
}

struct Event {
  static constexpr std::string_view kMethod = "event";

  EventType type = EventType::kAdd;
  std::optional<Entry> entry;
  Position at;
  std::optional<Error> error;  ///< Why a watch ended early.
  WatchId watch{};             ///< Last, so that all before it can be encoded once for every watcher.

  static void fields(auto& self, auto&& field) {
    field("type", self.type);
    field("entry", self.entry);
    Position::fields(self.at, field);
    field("error", self.error);
    field("watch", self.watch);
  }
};

}  // namespace muster::wire
