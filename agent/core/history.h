// Past events, for whoever is behind: the latest from memory, and older ones from the store.
#pragma once

#include <absl/container/btree_map.h>

#include <deque>
#include <functional>
#include <optional>

#include "agent/core/context.h"
#include "agent/core/model/store_calls.h"

namespace muster::core {

/// An unbroken stretch of the log.
struct Stretch {
  Position start;  ///< The entry just before the events.
  std::deque<Event> events;

  Revision end() const { return events.empty() ? start.revision : events.back().record.revision(); }
  std::deque<Event>::const_iterator after(Revision revision) const;
  /// Whether the log has this entry. It lies within the stretch.
  bool has(Position position) const;
};

class History final : public Observer {
 public:
  explicit History(Context& context) : context_(context), page_expiry_(context.timers) {}

  /// The stretch in memory that goes on from `revision`, if any. It may reach past the replica.
  const Stretch* from(Revision revision) const;

  /// The lowest revision that events are known to follow from. It can have risen since.
  Revision oldest() const { return std::max(oldest_, context_.replica.floor()); }

  /// Calls `ready` once `from(revision)` has a stretch, or `oldest()` is above `revision`.
  void fetch(Revision revision, std::function<void()> ready) { waiting_.emplace(revision, std::move(ready)); }

  std::optional<Read> wanted() const;
  void fetched(Revision after, LogPage tail);
  void pruned_below(Revision oldest) { oldest_ = oldest; }

  void applied(const Event& event, const Record& previous) override;
  void reloaded() override;

 private:
  Context& context_;
  Stretch recent_;
  std::size_t recent_bytes_ = 0;
  /// The last page fetched, which a slow reader goes through a little at a time.
  std::optional<Stretch> page_;
  Timer page_expiry_;
  Revision oldest_ = 0;
  absl::btree_multimap<Revision, std::function<void()>> waiting_;
};

}  // namespace muster::core
