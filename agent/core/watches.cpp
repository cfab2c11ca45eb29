#include "agent/core/watches.h"

#include <fmt/format.h>

#include "agent/core/layout.h"
#include "libclient/base/path.h"

namespace muster::core {
namespace {

using base::EventType;

/// An event of this size is shared among its watchers' connections. A smaller one is cheaper to copy.
constexpr std::size_t kSharedEventBytes = 8 * base::kKiB;
constexpr Duration kSnapshotRetry = 100ms;
/// A watch that starts this near the head, as after an agent's restart, costs little to start.
constexpr Revision kShortReplay = 1000;

EventType type_of(const Event& event) {
  if (event.action == Action::kDelete) return EventType::kDelete;
  return event.action == Action::kAdd ? EventType::kAdd : EventType::kUpdate;
}

Error history_gone(Revision from, Revision oldest) {
  return {Code::kHistoryGone,
          fmt::format("revision {} is no longer kept; the oldest to watch from is {}", from, oldest + 1)};
}

}  // namespace

class Watches::StartOperation final : public RequestOperation {
 public:
  StartOperation(Watches& watches, Request request, wire::Watch message, const WatchPtr& watch)
      : RequestOperation(std::move(request), Mode::kRead, watches.context_.deadline(message.timeout_ms)),
        watches_(watches),
        message_(std::move(message)),
        watch_(watch) {}

  void finish() override {
    const WatchPtr watch = watch_.lock();
    if (auto error = watch ? watches_.start(*watch, message_) : std::nullopt) return fail(*error);
    request_.reply(watches_.context_.replica.position());
    if (watch) watches_.pump(watch);
  }

  void fail(const Error& error) override {
    if (const WatchPtr watch = watch_.lock()) watches_.remove(*watch);
    request_.fail(error);
  }

 private:
  Watches& watches_;
  wire::Watch message_;
  std::weak_ptr<Watch> watch_;
};

bool Watches::Watch::covers(const Record& record) const {
  return record.kind() == Kind::kData && (exact ? record.key() == path : base::within(record.key(), path));
}

Watches::Watches(Context& context, Router& router, Pipeline& pipeline, History& history, Snapshots& snapshots,
                 Leaders& leaders)
    : context_(context), pipeline_(pipeline), history_(history), snapshots_(snapshots), leaders_(leaders) {
  router.on(*this, &Watches::watch);
  router.on(*this, &Watches::unwatch);
}

void Watches::watch(Request request, wire::Watch message) {
  if (auto error = context_.access.admit(request.peer(), Right::kRead, message.path)) return request.fail(*error);
  if (message.snapshot && (message.from || message.history)) {
    return request.fail({Code::kInvalid, "a watch starts with a snapshot or from a revision, not both"});
  }
  Connection& connection = request.connection();
  if (const WatchPtr old = find({connection.id, message.watch})) remove(*old);
  Client& client = clients_[connection.id];
  if (client.watches.size() >= context_.settings.max_watches) {
    return request.fail(
        {Code::kLimit, fmt::format("a client is limited to {} watches (max-watches)", context_.settings.max_watches)});
  }

  count_scan(request, message);
  const auto added = std::make_shared<Watch>(context_.timers);
  added->id = message.watch;
  added->connection = &connection;
  added->path = message.path;
  added->exact = message.exact;
  added->interest = message.history ? Share() : Share(context_.interest);
  added->counted = Share(count_);
  client.watches[added->id] = added;
  client.lagging.insert(added->id);
  by_path_[added->path][{connection.id, added->id}] = added.get();
  pipeline_.submit(std::make_unique<StartOperation>(*this, std::move(request), std::move(message), added));
}

void Watches::count_scan(Request& request, const wire::Watch& message) const {
  const Replica& replica = context_.replica;
  if ((message.snapshot || message.reset) && !message.exact &&
      replica.records().has_more_below(message.path, kFewRecords)) {
    request.count_as(ScanLoad::kRecords);
  } else if (message.history || (message.from && *message.from < replica.revision() - kShortReplay)) {
    request.count_as(ScanLoad::kReplay);
  }
}

std::optional<Error> Watches::start(Watch& watch, const wire::Watch& message) {
  const Revision head = context_.replica.revision();
  watch.cursor = message.history ? history_.oldest() : head;
  if (message.from) watch.cursor = std::max<Revision>(*message.from, 1) - 1;
  if (message.history) watch.until = head;
  if (message.history && !message.from && watch.cursor > 0) watch.horizon = {watch.cursor + 1};

  const bool gone = watch.cursor < history_.oldest();
  if (gone && !message.resume && !message.reset) return history_gone(watch.cursor + 1, history_.oldest());
  if (message.reset || (message.resume && watch.cursor > head)) {
    set_state(watch, State::kResetting);
  } else if (watch.cursor > head) {
    return Error{Code::kInvalid, fmt::format("revision {} is in the future; the latest is {}", watch.cursor + 1, head)};
  } else {
    set_state(watch, message.snapshot ? State::kSnapshotting : State::kReplaying);
  }
  return std::nullopt;
}

void Watches::unwatch(Request request, wire::Unwatch message) {
  if (const WatchPtr found = find({request.connection().id, message.watch})) remove(*found);
  leaders_.unfollow(request.connection(), message.watch);
  request.reply(wire::Empty{});
}

Watches::WatchPtr Watches::find(const Name& name) const {
  const auto client = clients_.find(name.first);
  if (client == clients_.end()) return nullptr;
  const auto found = client->second.watches.find(name.second);
  return found == client->second.watches.end() ? nullptr : found->second;
}

std::vector<Watches::WatchPtr> Watches::all() const {
  std::vector<WatchPtr> found;
  for (const auto& [connection, client] : clients_) {
    for (const auto& [id, watch] : client.watches) found.push_back(watch);
  }
  return found;
}

/// The caller holds a reference to the watch.
void Watches::remove(Watch& watch) {
  const auto at_path = by_path_.find(watch.path);
  at_path->second.erase({watch.connection->id, watch.id});
  if (at_path->second.empty()) by_path_.erase(at_path);
  Client& client = clients_.at(watch.connection->id);
  client.lagging.erase(watch.id);
  client.watches.erase(watch.id);
}

void Watches::end(Watch& watch, std::optional<Error> error) {
  wire::Event last{.type = EventType::kEnd, .error = std::move(error), .horizon = watch.horizon, .watch = watch.id};
  watch.connection->send([last = std::move(last)](std::string& out) { wire::write_notification(out, last); });
  remove(watch);
}

void Watches::set_state(Watch& watch, State state) {
  if (watch.state == State::kLive) watch.cursor = live_at_;
  watch.state = state;
  watch.snapshot.reset();
  watch.timer.cancel();
  auto& lagging = clients_.at(watch.connection->id).lagging;
  if (state == State::kLive) {
    lagging.erase(watch.id);
  } else {
    lagging.insert(watch.id);
  }
}

void Watches::send(Watch& watch, EventType type, const Record& record, Position at) {
  wire::write_notification(
      watch.connection->out().tail(),
      wire::Event{
          .type = type, .entry = record ? std::optional(record.entry()) : std::nullopt, .at = at, .watch = watch.id});
}

void Watches::pump(const WatchPtr& watch) {
  for (bool more = true; more && !watch->connection->congested() && pipeline_.replica_usable();) {
    if (watch->state == State::kResetting) {
      send(*watch, EventType::kReset, {}, context_.replica.position());
      set_state(*watch, State::kSnapshotting);
    } else if (watch->state == State::kSnapshotting) {
      more = send_snapshot(watch);
    } else {
      more = watch->state == State::kReplaying && replay(watch);
    }
  }
}

bool Watches::replay(const WatchPtr& watch) {
  const Revision goal = watch->until.value_or(context_.replica.revision());
  if (watch->cursor >= goal) {
    watch->until ? end(*watch, std::nullopt) : set_state(*watch, State::kLive);
    return false;
  }
  const Stretch* stretch = watch->cursor < context_.replica.floor() ? nullptr : history_.from(watch->cursor);
  if (stretch != nullptr) {
    for (auto event = stretch->after(watch->cursor);
         event != stretch->events.end() && watch->cursor < goal && !watch->connection->congested(); ++event) {
      watch->cursor = event->record.revision();
      if (watch->horizon && watch->horizon->time_ms == 0) watch->horizon->time_ms = event->record.time_ms();
      if (watch->covers(event->record)) send(*watch, type_of(*event), event->record, event->position());
    }
  } else if (watch->cursor >= history_.oldest()) {
    set_state(*watch, State::kFetching);
    history_.fetch(watch->cursor, [this, weak = std::weak_ptr(watch)] {
      const WatchPtr fetching = weak.lock();
      if (!fetching || fetching->state != State::kFetching) return;
      set_state(*fetching, State::kReplaying);
      pump(fetching);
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
  if (!watch->snapshot) {
    watch->snapshot = snapshots_.take(watch->path, watch->exact ? Snapshots::Of::kKey : Snapshots::Of::kSubtree);
    watch->snapshot_next = 0;
  }
  if (!watch->snapshot) {
    watch->timer.set(context_.now + kSnapshotRetry, [this, weak = std::weak_ptr(watch)] { pump(weak.lock()); });
    return false;
  }
  const Snapshot& snapshot = *watch->snapshot;
  while (watch->snapshot_next < snapshot.records.size()) {
    if (watch->connection->congested()) {
      watch->timer.set(context_.now + kSnapshotPatience,
                       [this, &unread = *watch] { set_state(unread, State::kResetting); });
      return false;
    }
    send(*watch, EventType::kSnapshot, snapshot.records[watch->snapshot_next++], snapshot.at);
  }
  send(*watch, EventType::kSynced, {}, snapshot.at);
  watch->cursor = snapshot.at.revision;
  set_state(*watch, State::kReplaying);
  return true;
}

void Watches::applied(const Event& event, const Record& /*previous*/) {
  rewound_ = rewound_ || (event.record.kind() == Kind::kMarker && event.record.key() == kRewoundKey);
  if (event.record.kind() == Kind::kData && !by_path_.empty()) {
    encoded_.clear();
    std::shared_ptr<const std::string> shared;
    const auto deliver = [&](Watch& watch) {
      if (encoded_.empty()) {
        // All but the last byte, which is a watch id of 0.
        wire::write_notification(encoded_, wire::Event{type_of(event), event.record.entry(), event.position()});
        encoded_.pop_back();
        if (encoded_.size() >= kSharedEventBytes) shared = std::make_shared<const std::string>(encoded_);
      }
      Outbox& out = watch.connection->out();
      shared ? out.share(shared) : void(out.tail() += encoded_);
      base::Writer(out.tail()).integer(static_cast<std::int64_t>(watch.id));
    };
    for (std::string_view path = event.record.key();; path = base::parent(path)) {
      if (const auto found = by_path_.find(path); found != by_path_.end()) {
        for (const auto& [name, watch] : found->second) {
          if (watch->state != State::kLive || (watch->exact && path.size() != event.record.key().size())) continue;
          watch->connection->congested() || !pipeline_.replica_usable() ? set_state(*watch, State::kReplaying)
                                                                        : deliver(*watch);
        }
      }
      if (path == "/") break;
    }
  }
  live_at_ = event.record.revision();
}

void Watches::settled() {
  if (!std::exchange(rewound_, false)) return;
  for (const WatchPtr& watch : all()) {
    if (watch->state == State::kStarting) continue;
    if (!watch->until) set_state(*watch, State::kResetting);
    pump(watch);
  }
}

void Watches::reloaded() {
  for (const WatchPtr& watch : all()) {
    if (watch->state == State::kLive) set_state(*watch, State::kReplaying);
  }
  live_at_ = context_.replica.revision();
  // The replica is usable again by the time that this is finished.
  pipeline_.after_sync([this] {
    for (const WatchPtr& watch : all()) pump(watch);
  });
}

void Watches::drained(Connection& connection) {
  const auto client = clients_.find(connection.id);
  if (client == clients_.end()) return;
  // Pumping changes the set, so this steps by id.
  const auto& lagging = client->second.lagging;
  for (auto next = lagging.begin(); next != lagging.end() && !connection.congested();) {
    const base::WatchId id = *next;
    pump(find({connection.id, id}));
    next = lagging.upper_bound(id);
  }
}

void Watches::leaving(Connection& connection) {
  const auto client = clients_.find(connection.id);
  if (client == clients_.end()) return;
  while (!client->second.watches.empty()) remove(*WatchPtr(client->second.watches.begin()->second));
  clients_.erase(client);
}

void Watches::rules_changed() {
  for (const WatchPtr& watch : all()) {
    const Peer& peer = watch->connection->peer;
    if (!context_.access.allows(peer, Right::kRead, watch->path)) {
      end(*watch, Access::denial(peer, Right::kRead, watch->path));
    }
  }
}

Revision Watches::progress(const Connection& connection) const {
  const auto client = clients_.find(connection.id);
  return client == clients_.end() || client->second.lagging.empty() ? live_at_ : 0;
}

Revision Watches::lag() const {
  Revision slowest = live_at_;
  for (const auto& [connection, client] : clients_) {
    for (const base::WatchId id : client.lagging) {
      const Watch& watch = *client.watches.at(id);
      const bool replaying = watch.state == State::kReplaying || watch.state == State::kFetching;
      if (replaying && !watch.until) slowest = std::min(slowest, watch.cursor);
    }
  }
  return live_at_ - slowest;
}

}  // namespace muster::core
