#include "libclient/src/session/watches.h"

namespace muster::client {

using base::EventType;
using base::WatchId;

WatchId Watches::open(wire::Watch request, Time deadline, OnEvent on_event, Done<base::Position> done,
                      OnLeader on_leader) {
  const WatchId id{++last_number_};
  Watch& watch = *(watches_[id] = std::make_shared<Watch>(timers_));
  watch.cursor = request.from.value_or(1) - 1;
  watch.in_snapshot = request.snapshot;
  watch.request = std::move(request);
  watch.on_event = std::move(on_event);
  watch.on_leader = std::move(on_leader);
  watch.opened = std::move(done);
  start(id, watch, {.deadline = deadline});
  return id;
}

Watches::Shared Watches::find(WatchId id) const {
  const auto found = watches_.find(id);
  return found == watches_.end() ? nullptr : found->second;
}

/// The request that carries a watch on from where it stopped. A snapshot has no cursor, so it starts over.
wire::Watch Watches::continuation(const Watch& watch) {
  wire::Watch request{.path = watch.request.path,
                      .exact = watch.request.exact,
                      .history = watch.request.history,
                      .locks = watch.request.locks};
  if (request.history) {
    if (watch.cursor > 0 || watch.request.from) request.from = watch.cursor + 1;
  } else if (watch.in_snapshot) {
    request.reset = true;
  } else {
    request.from = watch.cursor + 1;
    request.resume = true;
  }
  return request;
}

void Watches::start(WatchId id, Watch& watch, const Policy& policy) {
  watch.route = WatchId{++last_number_};
  routes_[watch.route] = id;
  if (watch.on_leader) {
    watch.call = calls_.send(wire::Leader{.key = watch.request.path, .follow = watch.route}, policy,
                             [this, id](const base::Result<wire::LeaderReply>& reply) {
                               if (!reply) return on_start_reply(id, reply.error());
                               on_start_reply(id, reply->at);
                               if (const Shared follower = find(id)) report_leader(*follower, *reply);
                             });
    return;
  }
  wire::Watch request = watch.opened ? watch.request : continuation(watch);
  request.watch = watch.route;
  watch.call = calls_.send(std::move(request), policy, [this, id](const auto& reply) { on_start_reply(id, reply); });
}

void Watches::restart(WatchId id) {
  const Shared watch = find(id);
  if (watch && has_session_ && !watch->paused && watch->route == WatchId{}) start(id, *watch, {.repeat = Repeat::kNo});
}

/// The first answer goes to the caller. After that a transient failure is retried, and any other ends the watch.
void Watches::on_start_reply(WatchId id, const base::Result<base::Position>& reply) {
  const Shared watch = find(id);
  watch->call = 0;
  if (!reply && !calls_.answered_call_was_sent()) {
    routes_.erase(watch->route);
    watch->route = {};
  }
  const Done<base::Position> opened = std::exchange(watch->opened, {});
  if (opened) {
    if (!reply) {
      close(id);
    } else if (watch->request.history) {
      watch->until = reply->revision;
    } else if (!watch->request.from) {
      watch->cursor = reply->revision;
    }
    return opened(reply);
  }
  if (reply) return;
  if (!is_transient(reply.error())) return end(id, {.type = EventType::kEnd, .error = reply.error()});
  stop(*watch);
  watch->retry.set(timers_.now() + kRetryDelay, [this, id] { restart(id); });
}

void Watches::stop(Watch& watch) {
  const WatchId route = std::exchange(watch.route, {});
  if (routes_.erase(route) != 0 && (watch.call == 0 || calls_.was_sent(watch.call))) {
    calls_.send(wire::Unwatch{route}, {.repeat = Repeat::kNo}, kIgnore);
  }
  calls_.drop(watch.call);
  watch.retry.cancel();
}

void Watches::close(WatchId id) {
  const Shared watch = find(id);
  if (!watch) return;
  watches_.erase(id);
  stop(*watch);
  if (watch->opened) complete(watch->opened, base::Error{base::Code::kCancelled, "the watch was closed"});
}

void Watches::close_all() {
  while (!watches_.empty()) close(watches_.begin()->first);
}

void Watches::end(WatchId id, const wire::Event& last) {
  const Shared watch = find(id);
  close(id);
  watch->on_event(last);
}

void Watches::pause(WatchId id) {
  const Shared watch = find(id);
  if (!watch || watch->opened) return;
  watch->paused = true;
  stop(*watch);
}

void Watches::unpause(WatchId id) {
  if (const Shared watch = find(id)) watch->paused = false;
  restart(id);
}

void Watches::receive(const wire::Event& event) {
  calls_.see(event.at);
  const auto route = routes_.find(event.watch);
  if (route == routes_.end()) return;
  const WatchId id = route->second;
  const Shared watch = find(id);
  switch (event.type) {
    case EventType::kEnd:
      if (!watch->request.history || event.error || event.at.revision <= watch->until) return end(id, event);
      return end(id, {.type = EventType::kEnd, .at = {.revision = watch->until}, .horizon = event.horizon});
    case EventType::kReset:
    case EventType::kSnapshot:
      watch->in_snapshot = true;
      break;
    case EventType::kSynced:
      watch->in_snapshot = false;
      watch->cursor = event.at.revision;
      break;
    case EventType::kAdd:
    case EventType::kUpdate:
    case EventType::kDelete:
      // A history that was started again runs on to a later end. Its watcher gets only what the first one would give.
      if (watch->request.history && event.at.revision > watch->until) return;
      watch->cursor = event.at.revision;
  }
  watch->on_event(event);
}

void Watches::receive(const wire::LeaderChanged& change) {
  calls_.see(change.now.at);
  const auto route = routes_.find(change.watch);
  if (route != routes_.end()) report_leader(*find(route->second), change.now);
}

void Watches::report_leader(Watch& watch, const wire::LeaderReply& now) {
  const base::Revision token = now.leader ? now.leader->entry.revision : 0;
  if (!watch.on_leader || watch.leader_token == token) return;
  watch.leader_token = token;
  watch.on_leader(now);
}

void Watches::progress(base::Revision revision) {
  for (const auto& [route, id] : routes_) {
    Watch& watch = *watches_.at(id);
    if (watch.call == 0 && !watch.in_snapshot && !watch.request.history)
      watch.cursor = std::max(watch.cursor, revision);
  }
}

void Watches::connection_ended() {
  has_session_ = false;
  for (const auto& [id, watch] : watches_) {
    if (watch->opened) continue;  // Its first request is sent again as it stands.
    routes_.erase(watch->route);
    stop(*watch);
  }
}

void Watches::restart_all() {
  has_session_ = true;
  for (const auto& [id, watch] : watches_) restart(id);
}

void Watches::rewound(bool restart) {
  std::vector<WatchId> histories;
  for (const auto& [id, watch] : watches_) {
    if (watch->opened) continue;
    if (watch->request.history) histories.push_back(id);
    watch->in_snapshot = true;
    if (restart) stop(*watch);
  }
  const base::Error gone{base::Code::kHistoryGone, "the database lost writes while the history was being read"};
  for (const WatchId id : histories) {
    if (find(id)) end(id, {.type = EventType::kEnd, .error = gone});
  }
}

}  // namespace muster::client
