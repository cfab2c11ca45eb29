// What a key's record holds besides its value. This is a stored format: add to it, and never change it.
//
// The detail is JSON with those members of KeyDetail that are not 0 or false, and is empty if there are none. A TTL is
// the members "ttl_ms", "from", "expires_ms" and "of_node". The marker `clocks` has "at", in the form of "from", and
// "readings", a list of [agent, ms].
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/core/model/record.h"

namespace muster::core {

/// What one agent's clock read. That clock never jumps, and has nothing to do with the time of day.
struct ClockReading {
  AgentId agent{};
  std::int64_t ms = 0;
  std::int64_t boot = 0;  ///< See Settings::boot.
};

struct Ttl {
  std::int64_t length_ms = 0;
  ClockReading from;
  std::int64_t expires_ms = 0;  ///< It is on the database's clock, and only for people to read.
  bool of_node = false;         ///< Whether it is that of a ZooKeeper node, which stays for as long as it has children.
};

struct KeyDetail {
  std::optional<Ttl> ttl;

  // Only ZooKeeper's clients write these.
  bool null = false;  ///< Whether the empty value stands for no data at all.
  /// How many events come before this one in its transaction, and the same for the key's add. They give all the nodes
  /// of a multi one zxid.
  std::int64_t step = 0;
  std::int64_t created_step = 0;
};

std::string detail_text(const KeyDetail& detail);
/// A null record has an empty detail. One that this agent cannot read is taken to say nothing, so the key stays.
KeyDetail key_detail(const Record& record);

/// What some agents' clocks had reached at least, when the writer's read `at`.
struct ClockReadings {
  ClockReading at;
  std::vector<std::pair<AgentId, std::int64_t>> readings;
};

Record make_clocks_marker(const ClockReadings& clocks, AuthorPtr author);
/// Gives no readings if the marker is null, or cannot be read.
ClockReadings clocks_of(const Record& marker);

}  // namespace muster::core
