// What a transaction on keys is made of, and the kinds of event that a watch of keys gives.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "libclient/base/ids.h"
#include "libclient/base/msgpack.h"

namespace muster::base {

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

  MUSTER_FIELDS(test, key, binary(value), revision, token);
};

enum class Verb { kGet, kPut, kDelete, kAdd };
constexpr auto names(Verb /*tag*/) { return std::to_array<std::string_view>({"get", "put", "delete", "add"}); }

struct Step {
  Verb op = Verb::kGet;
  std::string key;
  std::string value;
  bool ephemeral = false;
  bool recursive = false;
  bool all = false;
  std::int64_t ttl_ms = 0;
  std::int64_t amount = 0;
  bool renew = false;

  MUSTER_FIELDS(op, key, binary(value), ephemeral, recursive, all, essential(ttl_ms), essential(amount),
                essential(renew));
};

enum class EventType { kAdd, kUpdate, kDelete, kSnapshot, kSynced, kReset, kEnd };
constexpr auto names(EventType /*tag*/) {
  return std::to_array<std::string_view>({"add", "update", "delete", "snapshot", "synced", "reset", "end"});
}

}  // namespace muster::base
