#include "agent/core/history/history.h"

#include <algorithm>

namespace muster::core {
namespace {

constexpr Duration kPageLifetime = 10s;
/// Every other call waits while a page is read, so pages are small.
constexpr std::size_t kHistoryPageEvents = 1000;

std::size_t memory_of(const Event& event) {
  constexpr std::size_t kOverheadBytes = 96;
  return event.record.bytes() + (event.deleted ? event.deleted.bytes() : 0) + kOverheadBytes;
}

}  // namespace

std::deque<Event>::const_iterator EventRange::after(Revision revision) const {
  return std::ranges::upper_bound(events, revision, {}, [](const Event& event) { return event.record.revision(); });
}

bool EventRange::has(Position position) const {
  const auto next = after(position.revision);
  const Position found = next == events.begin() ? start : std::prev(next)->position();
  return found.revision == position.revision && found.batch != BatchId{} &&
         (position.batch == BatchId{} || position.batch == found.batch);
}

History::History(const Common& common, LogFollower& follower)
    : Common(common),
      follower_(follower),
      page_expiry_(timers_),
      subscriptions_{replica_.updated.subscribe([this](const Event& event, const Record&) { remember(event); }),
                     replica_.replaced.subscribe([this] { forget_all(); })} {}

const EventRange* History::from(Revision revision) const {
  if (revision >= recent_.start.revision) return &recent_;
  if (page_ && revision >= page_->start.revision && revision < page_->end()) return &*page_;
  return nullptr;
}

CallBody History::start() {
  // The newest goes first, since a client that resumes its session is usually close to the head and must not wait for
  // a long replay. Starting a little further back lets one page serve many that are near each other.
  constexpr Revision kNear = 1000;
  const Revision newest = waiting_.rbegin()->first;
  return Read{waiting_.lower_bound(newest - kNear)->first, kHistoryPageEvents};
}

void History::answered(const CallBody& call, Answer answer) {
  auto& page = std::get<LogPage>(answer);
  follower_.note(page);
  // A log that ends before the replica has been rewound, which the follower's next read will find.
  if (page.head < replica_.revision()) return follower_.catch_up();

  if (const Revision after = std::get<Read>(call).after; after >= oldest()) {
    page_ = EventRange{{after, page.start_batch}};
    std::ranges::move(page.events, std::back_inserter(page_->events));
    page_expiry_.set(timers_.now() + kPageLifetime, [this] { page_.reset(); });
  }
  decltype(waiting_) waiting;
  waiting.swap(waiting_);
  for (auto& [revision, ready] : waiting) {
    if (revision < oldest() || from(revision) != nullptr) {
      ready();
    } else {
      fetch(revision, std::move(ready));
    }
  }
}

void History::remember(const Event& event) {
  recent_.events.push_back(event);
  recent_bytes_ += memory_of(event);
  while (recent_bytes_ > settings_.recent_event_bytes) {
    recent_.start = recent_.events.front().position();
    recent_bytes_ -= memory_of(recent_.events.front());
    recent_.events.pop_front();
  }
}

void History::forget_all() {
  recent_ = {replica_.position()};
  recent_bytes_ = 0;
  page_.reset();
}

}  // namespace muster::core
