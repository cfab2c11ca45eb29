// What clients did and saw under faults, one fact to a line, so that it outlives a process that is killed.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <limits>
#include <string>
#include <vector>

#include "tests/support/socket.h"

namespace muster::test {

/// CLOCK_BOOTTIME, which all processes share and leases are counted on.
std::int64_t now_us();

inline constexpr std::int64_t kOpenEnded = std::numeric_limits<std::int64_t>::max();
/// In place of the value of a key that does not exist, and of a text that does not apply.
inline constexpr const char* kNone = "-";

/// Texts hold no space. No two writes have the same value, and no two holds of a lock have the same token: a later
/// fact with that value or token replaces the earlier one.
struct Fact {
  enum class Kind : char {
    kDone = 'w',        ///< A write that was acknowledged, at `revision`.
    kRefused = 'x',     ///< A write that was said not to have happened.
    kUnknown = '?',     ///< A write that is under way, or whose outcome is unknown.
    kRead = 'r',        ///< `key` had `value` at `revision`.
    kCachedRead = 'c',  ///< The same, but it may be stale.
    kHold = 'h',        ///< `session` was promised the lock `key`, with `token`, from start to end.
    kPutEvent = 'p',    ///< A watcher of everything was told of a change, at `end_us`.
    kDeleteEvent = 'd',
  };

  Kind kind = Kind::kUnknown;
  std::string client = kNone;
  std::int64_t start_us = 0;
  std::int64_t end_us = kOpenEnded;
  std::string key = kNone;
  std::string value = kNone;
  std::int64_t revision = 0;
  std::string expected = kNone;  ///< The value that a write was conditional on. For a read: one that it did not find.
  std::int64_t token = 0;        ///< For a write: the token that it was conditional on.
  std::int64_t limit = 1;
  std::int64_t session = 0;
};

std::ostream& operator<<(std::ostream& out, const Fact& fact);

/// Appends to a history file. Any number of threads and processes may do so at once.
class Recorder {
 public:
  explicit Recorder(const std::string& path);
  void record(const Fact& fact) const;

 private:
  Descriptor file_;
};

/// Each client's facts are in the order that it recorded them.
std::vector<Fact> read_history(const std::string& path);

}  // namespace muster::test
