#include "agent/core/locks/elections.h"

#include <fmt/format.h>

namespace muster::core {
namespace {

Revision token_of(const Leadership& leadership) { return leadership.leader ? leadership.leader->record.revision() : 0; }

}  // namespace

Elections::Elections(const Common& common, Poller& poller, const Clients& clients)
    : Common(common),
      poller_(poller),
      subscriptions_{replica_.committed.subscribe(std::bind_front(&Elections::committed, this)),
                     // The end of a pause makes a leader with no change to the lock's records.
                     lock_table_.granted.subscribe(std::bind_front(&Elections::tell_followers, this)),
                     clients.access.changed.subscribe([this] { check_access(); }), replica_.reloaded.subscribe([this] {
                       for (const auto& [name, follower] : followers_) tell(name);
                     }),
                     clients.drained.subscribe([this](Client& client) {
                       for (const Name& name : followers_of(client.id)) tell(name);
                     }),
                     clients.departed.subscribe([this](Client& client) {
                       for (const Name& name : followers_of(client.id)) unfollow(client, name.second);
                       counts_.erase(client.id);
                     })} {}

Leadership Elections::leadership(std::string_view lock) const {
  const Contender* first = lock_table_.first(lock);
  const bool leads = first != nullptr && first->held && !first->mode.shared;
  return {leads ? std::optional(*first) : std::nullopt, replica_.position()};
}

void Elections::leader(Request<Leadership> request, std::string lock, WatchId follow) {
  if (auto error = request.principal().authorize(Right::kRead, lock)) return request.reply(*error);
  Client& client = request.client();
  const Name name{client.id, follow};
  if (follow != WatchId{}) {
    unfollow(client, follow);
    if (counts_[client.id] >= settings_.max_watches) {
      return request.reply(
          Error{Code::kLimit, fmt::format("a client may follow {} elections (max-watches)", settings_.max_watches)});
    }
    ++counts_[client.id];
    followers_[name] = {&client, lock, std::nullopt,
                        poller_.declare({{Dependency::On::kPrefix, Kind::kLock, lock_prefix(lock)}})};
    by_lock_[lock].insert(name);
  }
  read(pipeline_, std::move(request), [this, name, lock = std::move(lock)](Request<Leadership>& asked) {
    const Leadership now = leadership(lock);
    if (const auto follower = followers_.find(name); follower != followers_.end())
      follower->second.known = token_of(now);
    asked.reply(now);
  });
}

void Elections::unfollow(const Client& client, WatchId follow) {
  const auto removed = followers_.extract({client.id, follow});
  if (!removed) return;
  const auto names = by_lock_.find(removed.mapped().lock);
  names->second.erase(removed.key());
  if (names->second.empty()) by_lock_.erase(names);
  --counts_[client.id];
}

/// Tells the follower of the present leader, unless it knows that one or is not reading.
void Elections::tell(const Name& name) {
  Follower& follower = followers_.at(name);
  if (!follower.known || follower.client->congested()) return;
  Leadership now = leadership(follower.lock);
  if (follower.known == token_of(now)) return;
  follower.known = token_of(now);
  follower.client->notify(LeaderChanged{name.second, std::move(now)});
}

std::vector<Elections::Name> Elections::followers_of(ClientId client) const {
  std::vector<Name> names;
  for (auto next = followers_.lower_bound({client, WatchId{INT64_MIN}});
       next != followers_.end() && next->first.first == client; ++next) {
    names.push_back(next->first);
  }
  return names;
}

void Elections::committed(std::span<const Event> transaction) {
  for (const Event& event : transaction) {
    if (event.record.kind() == Kind::kLock) tell_followers(event.record);
  }
}

void Elections::tell_followers(const Record& contender) {
  const auto names = by_lock_.find(lock_of(contender));
  if (names == by_lock_.end()) return;
  for (const Name& name : names->second) tell(name);
}

void Elections::check_access() {
  std::vector<std::pair<Client*, WatchId>> denied;
  for (auto& [name, follower] : followers_) {
    const std::optional<Error> error = follower.client->principal.authorize(Right::kRead, follower.lock);
    if (!error) continue;
    follower.client->notify(WatchEnded{name.second, error});
    denied.emplace_back(follower.client, name.second);
  }
  for (const auto& [client, follow] : denied) unfollow(*client, follow);
}

}  // namespace muster::core
