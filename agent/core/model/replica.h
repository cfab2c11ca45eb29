// A namespace's records in memory, at one revision.
#pragma once

#include <absl/container/btree_set.h>

#include <span>

#include "agent/core/model/formats/markers.h"
#include "agent/core/model/records.h"
#include "agent/core/support/settings.h"
#include "agent/core/support/signal.h"

namespace muster::core {

/// The replica holds only what is committed, and moves a whole transaction at a time. Each move has two phases. First
/// the tables that are derived from the records are updated, and tell nobody. Then the services are notified, and so
/// they see everything in a consistent state.
class Replica {
 public:
  explicit Replica(const Environment& environment) : environment_(environment) {}

  const Records& records() const { return records_; }
  Position position() const { return position_; }
  Revision revision() const { return position_.revision; }
  /// Whether clients may be answered from it. They may not before the first load, nor during a rewind.
  bool usable() const { return usable_; }
  /// The revision of the latest rewind's marker, or 0. What a client saw below it may never have happened.
  Revision rewound_at() const;
  struct Failover {
    std::int64_t number = 0;
    Revision after = 0;  ///< The last revision that the new server had.
    Revision marked_at = 0;
  };
  /// It is all zeros if there has been none.
  Failover latest_failover() const { return failovers_.empty() ? Failover{} : failovers_.back(); }
  /// Whether the revision lies in a gap that a failover left. Whoever saw it saw commits that were lost.
  bool is_lost(Revision revision) const;

  void apply(std::span<Event> transaction);
  /// Frees the value of a record that a committed transaction, which is still being read, is about to delete.
  void discard_value(Kind kind, std::string_view key);
  void replace(Records records, Position position);
  void set_usable(bool usable) { usable_ = usable; }

  /// Warns, once for each record, that this agent cannot read it. A later release may have written it.
  void report_unreadable(const Record& record) const;

  /// For tables: one event has been applied. The record is the version that it displaced, if any.
  Signal<const Event&, const Record&> updated;
  /// For tables: all the records were replaced, with no events for the difference.
  Signal<> replaced;
  /// For services: a transaction has been applied.
  Signal<std::span<const Event>> committed;
  /// For services: all the records were replaced.
  Signal<> reloaded;

 private:
  void read_failovers();

  const Environment& environment_;
  Records records_;
  Position position_;
  bool usable_ = false;
  std::vector<Failover> failovers_;
  mutable absl::btree_set<std::pair<Kind, std::string>> reported_;
};

}  // namespace muster::core
