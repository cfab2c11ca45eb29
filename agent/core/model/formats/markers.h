// The records that say something to every agent of the namespace. This is a stored format: add to it, and never change
// it.
//
//   key               detail               says
//   rewound                                history before this revision is void
//   skipped                                revisions jumped, because a client had seen higher ones
//   failover NUMBER   "after"              the revisions between `after` and this one may have been used and lost
//   pause             "duration_ms"        while this record exists, no lock is granted to a newer contender
//   longest_timeout   "timeout_ms"         a session has recently had this timeout, which is above the default
//   trees                                  which subtrees are served to ZooKeeper's clients; see formats/node_record.h
//   clocks            see key_record.h     how far the clocks have come that keys' TTLs are counted on
//   silent SESSION    "agent", "heard_ms"  that agent has not heard from the session's client since that time
#pragma once

#include <initializer_list>

#include "agent/core/model/record.h"

namespace muster::core {

inline constexpr std::string_view kRewoundKey = "rewound";
inline constexpr std::string_view kSkippedKey = "skipped";
inline constexpr std::string_view kFailoverPrefix = "failover ";  ///< The number follows in hex.
inline constexpr std::string_view kPauseKey = "pause";
inline constexpr std::string_view kLongestTimeoutKey = "longest_timeout";
inline constexpr std::string_view kClocksKey = "clocks";
inline constexpr std::string_view kSilentPrefix = "silent ";  ///< The session's key follows.

Record make_marker(std::string_view key, AuthorPtr author,
                   std::initializer_list<std::pair<const char*, std::int64_t>> numbers = {});
/// Gives 0 if the marker is null, or has no such number.
std::int64_t marker_number(const Record& marker, const char* name);

inline bool is_marker(const Record& record, std::string_view key) {
  return record.kind() == Kind::kMarker && record.key() == key;
}

}  // namespace muster::core
