#include "agent/core/watches/watches.h"

#include <fmt/format.h>

#include "libclient/base/path.h"

namespace muster::core {
namespace {

using base::EventType;

constexpr Duration kSnapshotRetry = 100ms;
constexpr Duration kKeptCheck = 100ms;
/// A watch that starts this near the head, as after an agent's restart, costs little to start.
constexpr Revision kShortReplay = 1000;

std::vector<Dependency> interests_of(const WatchQuery& query) {
  std::vector<Dependency> interests{{Dependency::On::kRecord, Kind::kData, query.path}};
  if (!query.exact)
    interests.push_back({Dependency::On::kPrefix, Kind::kData, query.path == "/" ? "/" : query.path + '/'});
  return interests;
}

Error history_gone(Revision from, Revision oldest) {
  return {Code::kHistoryGone,
          fmt::format("revision {} is no longer kept; the oldest to watch from is {}", from, oldest + 1)};
}

}  // namespace

/// Starts the watch once the replica is fresh. The client may have ended the watch by then.
class Watches::StartOperation final : public RequestOperation<Position> {
 public:
  StartOperation(Watches& watches, Request<Position> request, const WatchPtr& watch)
      : RequestOperation(std::move(request), Mode::kRead), watches_(watches), watch_(watch) {}

  void finish() override {
    const WatchPtr watch = watch_.lock();
    if (auto error = watch ? watches_.start(*watch) : std::nullopt) return fail(*error);
    request_.reply(watches_.replica_.position());
    if (watch) watches_.serve(watch);
  }

  void fail(const Error& error) override {
    if (const WatchPtr watch = watch_.lock()) watches_.unwatch(*watch->client, watch->query.id);
    request_.reply(error);
  }

 private:
  Watches& watches_;
  std::weak_ptr<Watch> watch_;
};

bool Watches::Watch::covers(const Event& event) const {
  const Record& record = event.record;
  if (query.locks ? record.kind() != Kind::kLock || event.action != Action::kDelete : record.kind() != Kind::kData) {
    return false;
  }
  const std::string_view key = query.locks ? lock_of(record) : record.key();
  return query.exact ? key == query.path : base::within(key, query.path);
}

Watches::Watches(const Common& common, Poller& poller, History& history, Snapshots& snapshots, const Clients& clients)
    : Common(common),
      poller_(poller),
      history_(history),
      snapshots_(snapshots),
      subscriptions_{replica_.committed.subscribe(std::bind_front(&Watches::committed, this)),
                     replica_.reloaded.subscribe([this] { reloaded(); }),
                     clients.drained.subscribe(std::bind_front(&Watches::drained, this)),
                     clients.departed.subscribe(std::bind_front(&Watches::departed, this)),
                     clients.access.changed.subscribe([this] { check_access(); })} {}

void Watches::watch(Request<Position> request, WatchQuery query) {
  if (auto error = request.principal().authorize(Right::kRead, query.path)) return request.reply(*error);
  if (query.snapshot && (query.from || query.history)) {
    return request.reply(Error{Code::kInvalid, "a watch starts with a snapshot or from a revision, not both"});
  }
  if (query.locks && (!query.history || query.reset || query.resume)) {
    return request.reply(Error{Code::kInvalid, "locks have a history, but cannot be watched"});
  }
  Client& client = request.client();
  unwatch(client, query.id);
  ClientWatches& owned = clients_[client.id];
  if (owned.all.size() >= settings_.max_watches) {
    return request.reply(
        Error{Code::kLimit, fmt::format("a client is limited to {} watches (max-watches)", settings_.max_watches)});
  }

  count_scan(request, query);
  const auto added = std::make_shared<Watch>(timers_);
  added->client = &client;
  added->ending.watch = query.id;
  added->counted = ScopedCount(count_);
  if (!query.history) added->interest = poller_.declare(interests_of(query));
  owned.all[query.id] = added;
  owned.lagging.insert(query.id);
  by_path_[query.path][{client.id, query.id}] = added.get();
  added->query = std::move(query);
  pipeline_.submit(std::make_unique<StartOperation>(*this, std::move(request), added));
}

void Watches::count_scan(Request<Position>& request, const WatchQuery& query) const {
  if ((query.snapshot || query.reset) && !query.exact && replica_.records().has_more_below(query.path, kFewRecords)) {
    request.count_scan(ScanCost::kRecords);
  } else if (query.history || (query.from && *query.from < replica_.revision() - kShortReplay)) {
    request.count_scan(ScanCost::kReplay);
  }
}

std::optional<Error> Watches::start(Watch& watch) {
  const WatchQuery& query = watch.query;
  const Revision head = replica_.revision();
  watch.cursor = query.history ? history_.oldest() : head;
  if (query.from) watch.cursor = std::max<Revision>(*query.from, 1) - 1;
  if (query.history) watch.until = head;
  if (query.history && !query.from && watch.cursor > 0) watch.ending.horizon = watch.cursor + 1;

  if (replica_.is_lost(watch.cursor) && !query.resume && !query.reset) {
    return Error{Code::kHistoryGone, fmt::format("revision {} was lost in a failover of the database", watch.cursor)};
  }
  const bool gone = watch.cursor < history_.oldest();
  if (gone && !query.resume && !query.reset) return history_gone(watch.cursor + 1, history_.oldest());
  if (query.reset || (query.resume && watch.cursor > head)) {
    set_state(watch, State::kResetting);
  } else if (watch.cursor > head) {
    return Error{Code::kInvalid, fmt::format("revision {} is in the future; the latest is {}", watch.cursor + 1, head)};
  } else {
    set_state(watch, query.snapshot ? State::kSnapshotting : State::kReplaying);
  }
  return std::nullopt;
}

void Watches::unwatch(const Client& client, WatchId id) {
  const auto owned = clients_.find(client.id);
  if (owned == clients_.end()) return;
  const auto removed = owned->second.all.extract(id);
  if (!removed) return;
  owned->second.lagging.erase(id);
  const auto at_path = by_path_.find(removed.mapped()->query.path);
  at_path->second.erase({client.id, id});
  if (at_path->second.empty()) by_path_.erase(at_path);
}

std::vector<Watches::WatchPtr> Watches::all() const {
  std::vector<WatchPtr> found;
  for (const auto& [client, owned] : clients_) {
    for (const auto& [id, watch] : owned.all) found.push_back(watch);
  }
  return found;
}

void Watches::end(Watch& watch, std::optional<Error> error) {
  watch.ending.error = std::move(error);
  watch.client->notify(watch.ending);
  unwatch(*watch.client, watch.query.id);
}

void Watches::set_state(Watch& watch, State state) {
  if (watch.state == State::kLive) watch.cursor = live_at_.revision;
  watch.state = state;
  watch.snapshot.reset();
  watch.timer.cancel();
  auto& lagging = clients_.at(watch.client->id).lagging;
  if (state == State::kLive) {
    lagging.erase(watch.query.id);
  } else {
    lagging.insert(watch.query.id);
  }
}

WatchEvent Watches::watch_event(WatchId watch, const Event& event) {
  constexpr std::array kTypes{EventType::kAdd, EventType::kUpdate, EventType::kDelete};
  WatchEvent shown{watch, kTypes.at(static_cast<std::size_t>(event.action)), event.record, event.position(),
                   event.deleted};
  if (event.action != Action::kDelete || event.record.detail().empty()) return shown;
  if (event.record.detail() != last_detail_) {
    last_detail_ = event.record.detail();
    last_cause_ = std::make_shared<const Cause>(cause_of(event.record));
  }
  if (!last_cause_->name.empty()) shown.cause = last_cause_;
  return shown;
}

/// Sends a lagging watch as much as its client has room for. Each step says whether there may be another.
void Watches::serve(const WatchPtr& watch) {
  for (bool more = true; more && !watch->client->congested() && replica_.usable();) {
    if (watch->state == State::kResetting) {
      watch->client->notify(WatchEvent{watch->query.id, EventType::kReset, {}, replica_.position()});
      set_state(*watch, State::kSnapshotting);
    } else if (watch->state == State::kSnapshotting) {
      more = send_snapshot(watch);
    } else {
      more = watch->state == State::kReplaying && replay(watch);
    }
  }
}

bool Watches::replay(const WatchPtr& watch) {
  const Revision goal = watch->until.value_or(replica_.revision());
  if (std::max(watch->cursor, goal) > replica_.revision() || replica_.is_lost(watch->cursor)) {
    if (watch->until) end(*watch, Error{Code::kHistoryGone, "the database lost writes in a failover"});
    if (!watch->until) set_state(*watch, State::kResetting);
    return !watch->until;
  }
  if (watch->cursor >= goal) {
    if (watch->until) end(*watch, std::nullopt);
    if (!watch->until) set_state(*watch, State::kLive);
    return false;
  }
  const EventRange* range = history_.from(watch->cursor);
  if (is_kept(watch->cursor)) range = &*kept_;
  if (watch->cursor < replica_.rewound_at()) range = nullptr;
  if (range != nullptr) {
    auto event = range->after(watch->cursor);
    if (watch->ending.horizon_ms == 0) watch->ending.horizon_ms = event->record.time_ms();
    for (; event != range->events.end() && watch->cursor < goal && !watch->client->congested(); ++event) {
      const bool covered = watch->covers(*event);
      if (covered && event->value_omitted() && !event->deleted && !watch->until) {
        // The event was read from the log, so its value is known only if the transaction is still kept.
        if (!is_kept(watch->cursor) || range == &*kept_) set_state(*watch, State::kResetting);
        break;
      }
      watch->cursor = event->record.revision();
      if (covered) watch->client->notify(watch_event(watch->query.id, *event));
    }
  } else if (watch->cursor >= history_.oldest()) {
    set_state(*watch, State::kFetching);
    history_.fetch(watch->cursor, [this, weak = std::weak_ptr(watch)] {
      const WatchPtr fetching = weak.lock();
      if (!fetching || fetching->state != State::kFetching) return;
      set_state(*fetching, State::kReplaying);
      serve(fetching);
    });
  } else if (watch->until) {
    end(*watch, history_gone(watch->cursor + 1, history_.oldest()));
    return false;
  } else {
    set_state(*watch, State::kResetting);
  }
  return true;
}

bool Watches::send_snapshot(const WatchPtr& watch) {
  const WatchQuery& query = watch->query;
  if (!watch->snapshot) {
    watch->snapshot = snapshots_.take(query.path, query.exact ? Snapshots::Of::kKey : Snapshots::Of::kSubtree);
    watch->snapshot_next = 0;
  }
  if (!watch->snapshot) {
    watch->timer.set(timers_.now() + kSnapshotRetry, [this, weak = std::weak_ptr(watch)] { serve(weak.lock()); });
    return false;
  }
  const Snapshot& snapshot = *watch->snapshot;
  while (watch->snapshot_next < snapshot.records.size()) {
    if (watch->client->congested()) {
      watch->timer.set(timers_.now() + kSnapshotTimeout,
                       [this, &unread = *watch] { set_state(unread, State::kResetting); });
      return false;
    }
    const Record& record = snapshot.records[watch->snapshot_next++];
    watch->client->notify(WatchEvent{query.id, EventType::kSnapshot, record, snapshot.at});
  }
  watch->client->notify(WatchEvent{query.id, EventType::kSynced, {}, snapshot.at});
  watch->cursor = snapshot.at.revision;
  set_state(*watch, State::kReplaying);
  return true;
}

/// Gives a key's event to the live watches of the key and of each path above it. A watch whose client is behind starts
/// to lag, and will replay from this event.
void Watches::send_live(const Event& event) {
  const std::string_view key = event.record.key();
  for (std::string_view path = key;; path = base::parent(path)) {
    if (const auto found = by_path_.find(path); found != by_path_.end()) {
      for (const auto& [name, watch] : found->second) {
        if (watch->state != State::kLive || (watch->query.exact && path.size() != key.size())) continue;
        if (watch->client->congested() || !replica_.usable()) {
          set_state(*watch, State::kReplaying);
        } else {
          watch->client->notify(watch_event(name.second, event));
        }
      }
    }
    if (path.size() <= 1) break;
  }
}

/// A watcher cannot read a large delete as fast as it is applied, and the log does not have its values. So the deleted
/// records stay in memory until the watchers have read them, unless that takes too long or the memory is needed.
void Watches::keep_for_lagging(std::span<const Event> transaction, Position start) {
  kept_ = EventRange{start, {transaction.begin(), transaction.end()}};
  kept_until_ = timers_.now() + kSnapshotTimeout;
  Usage usage;
  for (const Event& event : transaction) usage.replace({}, event.deleted);
  kept_bytes_ = usage.memory;
  kept_timer_.set(timers_.now() + kKeptCheck, [this] { release_kept(); });
}

void Watches::release_kept() {
  const bool needed = live_at_.revision - lag() < kept_->end();
  const bool fits = replica_.records().usage().memory + kept_bytes_ <= quota_.capacity_bytes() / 4 * 5;
  if (!needed || !fits || timers_.now() >= kept_until_) return kept_.reset();
  kept_timer_.set(timers_.now() + kKeptCheck, [this] { release_kept(); });
}

void Watches::committed(std::span<const Event> transaction) {
  const Position start = live_at_;
  bool rewound = false;
  for (const Event& event : transaction) {
    if (event.record.kind() == Kind::kData && !by_path_.empty()) send_live(event);
    if (is_marker(event.record, kRewoundKey)) rewound = true;
    live_at_ = event.position();
  }
  if (std::ranges::any_of(transaction, &Event::value_omitted) && lag() > 0) keep_for_lagging(transaction, start);
  if (!rewound) return;
  for (const WatchPtr& watch : all()) {
    if (watch->state == State::kStarting) continue;
    if (!watch->until) set_state(*watch, State::kResetting);
    serve(watch);
  }
}

void Watches::reloaded() {
  for (const WatchPtr& watch : all()) {
    if (watch->state == State::kLive) set_state(*watch, State::kReplaying);
  }
  live_at_ = replica_.position();
  kept_.reset();
  kept_timer_.cancel();
  // If this reload is part of a rewind, the replica becomes usable only once the marker is committed, which comes
  // first.
  pipeline_.after_sync([this] {
    for (const WatchPtr& watch : all()) serve(watch);
  });
}

void Watches::drained(const Client& client) {
  const auto owned = clients_.find(client.id);
  if (owned == clients_.end()) return;
  // Serving a watch changes the set, so this loop steps by id.
  const auto& lagging = owned->second.lagging;
  for (auto next = lagging.begin(); next != lagging.end() && !client.congested();) {
    const WatchPtr watch = owned->second.all.at(*next);
    serve(watch);
    next = lagging.upper_bound(watch->query.id);
  }
}

void Watches::departed(const Client& client) {
  const auto owned = clients_.find(client.id);
  if (owned == clients_.end()) return;
  while (!owned->second.all.empty()) unwatch(client, owned->second.all.begin()->first);
  clients_.erase(owned);
}

void Watches::check_access() {
  for (const WatchPtr& watch : all()) {
    if (auto error = watch->client->principal.authorize(Right::kRead, watch->query.path)) end(*watch, error);
  }
}

Revision Watches::progress(const Client& client) const {
  if (client.resuming || !replica_.usable()) return 0;
  const auto owned = clients_.find(client.id);
  return owned == clients_.end() || owned->second.lagging.empty() ? live_at_.revision : 0;
}

Revision Watches::lag() const {
  Revision slowest = live_at_.revision;
  for (const WatchPtr& watch : all()) {
    const bool replaying = watch->state == State::kReplaying || watch->state == State::kFetching;
    if (replaying && !watch->until) slowest = std::min(slowest, watch->cursor);
  }
  return live_at_.revision - slowest;
}

}  // namespace muster::core
