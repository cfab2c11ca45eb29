#include "agent/core/history.h"

#include <algorithm>

namespace muster::core {
namespace {

constexpr Duration kPageLifetime = 10s;

std::size_t memory_of(const Event& event) {
  constexpr std::size_t kOverheadBytes = 96;
  return event.record.bytes() + kOverheadBytes;
}

}  // namespace

std::deque<Event>::const_iterator Stretch::after(Revision revision) const {
  return std::ranges::upper_bound(events, revision, {}, [](const Event& event) { return event.record.revision(); });
}

bool Stretch::has(Position position) const {
  const auto next = after(position.revision);
  return position == (next == events.begin() ? start : std::prev(next)->position());
}

const Stretch* History::from(Revision revision) const {
  if (revision >= recent_.start.revision) return &recent_;
  if (page_ && revision >= page_->start.revision && revision < page_->end()) return &*page_;
  return nullptr;
}

std::optional<Read> History::wanted() const {
  if (waiting_.empty()) return std::nullopt;
  // The newest first: whoever resumes a session is usually close to the head, and must not wait for a long replay.
  // Stepping back a little lets one page serve many that are near each other.
  constexpr Revision kNear = 1000;
  const Revision newest = waiting_.rbegin()->first;
  return Read{waiting_.lower_bound(newest - kNear)->first};
}

void History::fetched(Revision after, LogPage tail) {
  if (after >= oldest()) {
    page_ = Stretch{{after, tail.start_batch}};
    std::ranges::move(tail.events, std::back_inserter(page_->events));
    page_expiry_.set(context_.now + kPageLifetime, [this] { page_.reset(); });
  }
  for (auto& [revision, ready] : std::exchange(waiting_, {})) {
    if (revision < oldest() || from(revision) != nullptr) {
      ready();
    } else {
      fetch(revision, std::move(ready));
    }
  }
}

void History::applied(const Event& event, const Record& /*previous*/) {
  recent_.events.push_back(event);
  recent_bytes_ += memory_of(event);
  while (recent_bytes_ > context_.settings.recent_event_bytes) {
    recent_.start = recent_.events.front().position();
    recent_bytes_ -= memory_of(recent_.events.front());
    recent_.events.pop_front();
  }
}

void History::reloaded() {
  recent_ = {context_.replica.position()};
  recent_bytes_ = 0;
  page_.reset();
}

}  // namespace muster::core
