// The keys that have a TTL, in the order in which they are due.
#pragma once

#include <absl/container/btree_map.h>

#include "agent/core/commit/common.h"
#include "agent/core/model/formats/key_record.h"

namespace muster::core {

/// A TTL is counted on the clock of the agent that began it, since a wall clock can jump. For each such clock the table
/// keeps how far it must have come at least. That is known from any record with a reading of it, which was taken before
/// the record arrived here. So a key is never due early, and a better reading only makes it less late.
class ExpiryTable : private Common {
 public:
  struct Clock {
    /// When it is sure to have reached `ms`, on this agent's own clock.
    Instant reaches(std::int64_t ms) const { return Instant(std::chrono::milliseconds(ms)) - ahead; }

    Duration ahead = Duration::min();  ///< It reads at least this much more than this agent's own.
    /// By the reading at which they are due, and then by revision. There is at least one.
    absl::btree_map<std::pair<std::int64_t, Revision>, Record> keys;
  };

  explicit ExpiryTable(const Common& common);

  /// It is 0 for a key with no TTL, and otherwise at least 1.
  std::int64_t time_left_ms(const Record& key) const;

  const absl::btree_map<AgentId, Clock>& clocks() const { return clocks_; }
  /// What this agent knows now of the clocks that have keys.
  ClockReadings readings() const;

  /// The first key on this clock may be due sooner than it was.
  Signal<AgentId, const Clock&> advanced;

 private:
  Duration least_age(const ClockReading& reading, const Record& record) const;
  void learn(AgentId agent, Clock& clock, Duration reading);
  void learn_from(const Record& marker);
  void add(const Record& key);
  void remove(const Record& key);
  void children_changed(std::string_view path);
  bool is_spared(const Record& key, const Ttl& ttl) const;
  void rebuild();

  absl::btree_map<AgentId, Clock> clocks_;
  Subscriptions subscriptions_;
};

}  // namespace muster::core
