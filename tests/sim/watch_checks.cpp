#include "tests/sim/watch_checks.h"

#include "libclient/base/path.h"

namespace muster::sim {
namespace {

bool is_watched(const wire::Watch& watch, const core::Record& record) {
  return record.kind() == core::Kind::kData &&
         (watch.exact ? record.key() == watch.path : base::within(record.key(), watch.path));
}

/// The first event after the watcher's cursor, and up to `last`, that it should be told of.
const Moment* next_due(const WatchChecks::Watcher& watcher, const Moment& last) {
  for (const Moment* moment : between(*watcher.cursor, last)) {
    if (is_watched(watcher.request, moment->event.record)) return moment;
  }
  return nullptr;
}

std::string summary(const wire::Entry& entry) {
  return fmt::format("{}={}@{}", entry.key, entry.value, entry.revision);
}

}  // namespace

WatchChecks::Watcher& WatchChecks::open(const ClientProcess& client, wire::Watch request, const Moment* after) {
  return watchers_.emplace_back(Watcher{&client, std::move(request), &world_.ledger.head(), after});
}

bool WatchChecks::history_may_be_gone(const Watcher& watcher) const {
  return world_.ledger.rewinds() > 0 || world_.database.pruned() > watcher.cursor->revision();
}

void WatchChecks::opened(Watcher& watcher, const base::Result<base::Position>& reply) const {
  if (!reply) {
    watcher.closed = true;
    if (reply.error().code == base::Code::kHistoryGone && !history_may_be_gone(watcher)) {
      throw Violation("W3 refusal", "{} was refused history that is kept", watcher.client->name);
    }
    return;
  }
  const Moment& moment = world_.ledger.at(*reply);
  if (!watcher.floor->lost && !moment.follows(*watcher.floor)) {
    throw Violation("W2 start", "a watch of {} starts in the past, at {}", watcher.client->name, moment.revision());
  }
  if (watcher.request.history) watcher.until = &moment;
  if (!watcher.request.from && !watcher.request.snapshot) watcher.cursor = &moment;
}

void WatchChecks::told(Watcher& watcher, const wire::Event& event) const {
  using Type = base::EventType;
  const std::string& client = watcher.client->name;
  if (watcher.closed) throw Violation("W1", "{} was told of an event on a closed watch", client);
  if (event.type == Type::kEnd) return ended(watcher, event);
  if (event.type == Type::kReset) {
    world_.scheduler.count("resets");
    if (watcher.cursor != nullptr && !history_may_be_gone(watcher)) {
      throw Violation("W3 needless reset", "{} was reset at revision {}", client, watcher.cursor->revision());
    }
    watcher.cursor = nullptr;
    watcher.astray = false;
    return watcher.snapshot.clear();
  }
  if ((event.type == Type::kSnapshot || event.type == Type::kSynced) != (watcher.cursor == nullptr)) {
    throw Violation("W2", "{} was told of '{}' out of place", client, base::name_of(event.type));
  }
  if (event.type == Type::kSnapshot) return watcher.snapshot.push_back(summary(*event.entry));
  event.type == Type::kSynced ? synced(watcher, world_.ledger.at(event.at)) : changed(watcher, event);
}

void WatchChecks::synced(Watcher& watcher, const Moment& moment) const {
  std::vector<std::string> present;
  for (const core::Record& record : moment.records) {
    if (is_watched(watcher.request, record)) present.push_back(summary(entry_of(record)));
  }
  if (std::exchange(watcher.snapshot, {}) != present) {
    throw Violation("W2 snapshot", "{} got a wrong snapshot at revision {}", watcher.client->name, moment.revision());
  }
  watcher.cursor = &moment;
}

void WatchChecks::changed(Watcher& watcher, const wire::Event& event) const {
  world_.scheduler.count("events");
  const Moment& moment = world_.ledger.at(event.at);
  const std::string& client = watcher.client->name;
  if (!shows(*event.entry, moment.event.record) ||
      static_cast<int>(event.type) != static_cast<int>(moment.event.action)) {
    throw Violation("W1 content", "{} got a wrong event for revision {}", client, moment.revision());
  }
  const bool follows = moment.follows(*watcher.cursor);
  if (!follows && (watcher.cursor->lost || moment.lost)) {
    watcher.astray = true;
  } else if (!watcher.astray && (!follows || next_due(watcher, moment) != &moment)) {
    throw Violation("W1 no gap or repeat", "{} went from revision {} to {} on {}", client, watcher.cursor->revision(),
                    moment.revision(), watcher.request.path);
  }
  watcher.cursor = &moment;
}

void WatchChecks::ended(Watcher& watcher, const wire::Event& event) const {
  watcher.closed = true;
  // If the database has lost the end of a history, there is no more of it to give.
  if (watcher.until != nullptr && watcher.until->lost) return;
  const bool fine = watcher.until != nullptr && (event.error ? history_may_be_gone(watcher)
                                                             : watcher.until->follows(*watcher.cursor) &&
                                                                   next_due(watcher, *watcher.until) == nullptr);
  if (!fine) throw Violation("W1 end", "a watch of {} ended early", watcher.client->name);
}

/// The next heartbeat would hide a wake-up that was missed, so this looks sooner than any heartbeat comes.
void WatchChecks::committed(const Moment& before, const Moment& after) {
  constexpr Duration kPrompt = 100ms;
  const Instant calm_by = world_.scheduler.now() - 2s;
  const auto is_quick = [this, calm_by] {
    return world_.calm_from() <= calm_by && world_.scenario.page_rows > 10 && world_.scenario.latency <= 2ms;
  };
  for (const Watcher& watcher : watchers_) {
    const auto is_listening = [&watcher] {
      return !watcher.closed && !watcher.paused && watcher.cursor != nullptr && watcher.until == nullptr &&
             watcher.client->running() && watcher.client->active() && watcher.client->in_touch();
    };
    const auto is_for_it = [&](const Moment* moment) { return is_watched(watcher.request, moment->event.record); };
    if (!is_quick() || !is_listening() || std::ranges::none_of(between(before, after), is_for_it)) continue;
    world_.scheduler.after(kPrompt, [=, this, &watcher, &after] {
      const AgentProcess* agent = world_.agent_on(watcher.client->host);
      if (!is_quick() || !is_listening() || agent == nullptr || world_.scenario.has(Fault::kClientFreeze)) return;
      world_.scheduler.count("prompt events");
      if (agent->core().replica().revision() < after.revision()) {
        throw Violation("W1 late", "{} was not woken for revision {}", agent->name, after.revision());
      }
    });
  }
}

std::string WatchChecks::outstanding() const {
  const Moment& head = world_.ledger.head();
  for (const Watcher& watcher : watchers_) {
    if (watcher.closed || !watcher.client->active()) continue;
    if (watcher.cursor == nullptr || watcher.until != nullptr || watcher.astray || watcher.cursor->lost ||
        next_due(watcher, head) != nullptr) {
      return fmt::format("the watch of {} on {} has not caught up", watcher.client->name, watcher.request.path);
    }
  }
  return {};
}

}  // namespace muster::sim
