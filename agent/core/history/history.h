// Past events, for whoever is behind: the latest come from memory, and older ones from the store.
#pragma once

#include <absl/container/btree_map.h>

#include <deque>
#include <functional>
#include <optional>

#include "agent/core/commit/common.h"
#include "agent/core/sync/log_follower.h"

namespace muster::core {

/// A part of the log, with nothing left out.
struct EventRange {
  Position start;  ///< The entry just before the events.
  std::deque<Event> events;

  Revision end() const { return events.empty() ? start.revision : events.back().record.revision(); }
  std::deque<Event>::const_iterator after(Revision revision) const;
  /// Whether the log has this entry, given that its revision lies within the range. With no batch id, any will do.
  bool has(Position position) const;
};

class History final : public CallSource, private Common {
 public:
  History(const Common& common, LogFollower& follower);

  /// The range in memory that goes on from `revision`, if there is one. It may reach past the replica.
  const EventRange* from(Revision revision) const;
  Revision oldest() const { return follower_.oldest(); }
  /// Calls `ready` once `from(revision)` has a range, or `oldest()` is above `revision`.
  void fetch(Revision revision, std::function<void()> ready) { waiting_.emplace(revision, std::move(ready)); }

  Instant due() const override { return waiting_.empty() || !replica_.usable() ? kNever : kAtOnce; }
  /// A long replay must not hold up the agent's other clients.
  bool yields() const override { return true; }
  CallBody start() override;
  void answered(const CallBody& call, Answer answer) override;

 private:
  void remember(const Event& event);
  void forget_all();

  LogFollower& follower_;
  EventRange recent_;
  std::size_t recent_bytes_ = 0;
  /// The last page that was fetched, which a slow reader goes through a little at a time.
  std::optional<EventRange> page_;
  Timer page_expiry_;
  absl::btree_multimap<Revision, std::function<void()>> waiting_;
  Subscriptions subscriptions_;
};

}  // namespace muster::core
