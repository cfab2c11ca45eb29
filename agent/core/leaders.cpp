#include "agent/core/leaders.h"

#include <fmt/format.h>

#include "libclient/wire/key_messages.h"

namespace muster::core {
namespace {

wire::LeaderReply leader_reply(const std::optional<Contender>& leader, Position at) {
  return {leader ? std::optional(leader->view()) : std::nullopt, at};
}

}  // namespace

Leaders::Leaders(Context& context, Router& router, Pipeline& pipeline, const LockTable& table)
    : context_(context), pipeline_(pipeline), table_(table) {
  router.on(*this, &Leaders::leader);
}

std::optional<Contender> Leaders::leader_of(std::string_view lock) const {
  const Contender* first = table_.first(lock);
  return first != nullptr ? std::optional(*first) : std::nullopt;
}

void Leaders::leader(Request request, wire::Leader message) {
  if (auto error = context_.access.admit(request.peer(), Right::kRead, message.key)) return request.fail(*error);
  Connection& connection = request.connection();
  const Name name{connection.id, message.follow};
  if (message.follow != base::WatchId{}) {
    unfollow(connection, message.follow);
    if (counts_[connection.id] >= context_.settings.max_watches) {
      return request.fail(
          {Code::kLimit, fmt::format("a client may follow {} elections (max-watches)", context_.settings.max_watches)});
    }
    ++counts_[connection.id];
    followers_[name] = {&connection, message.key, std::nullopt, Share(context_.interest)};
    by_lock_[message.key].insert(name);
  }
  read(pipeline_, std::move(request), false, context_.deadline(message.timeout_ms),
       [this, name, lock = std::move(message.key)](Request& asked) {
         const std::optional<Contender> found = leader_of(lock);
         if (const auto follower = followers_.find(name); follower != followers_.end()) {
           follower->second.told = found ? found->record.revision() : 0;
         }
         asked.reply_with([found, at = context_.replica.position()] { return leader_reply(found, at); },
                          found ? found->record.bytes() : 0);
       });
}

void Leaders::tell(const Name& name, Follower& follower) {
  if (!follower.told || follower.connection->congested()) return;
  const std::optional<Contender> found = leader_of(follower.lock);
  const Revision token = found ? found->record.revision() : 0;
  if (std::exchange(follower.told, token) == token) return;
  wire::write_notification(follower.connection->out().tail(),
                           wire::LeaderChanged{name.second, leader_reply(found, context_.replica.position())});
}

void Leaders::changed(std::string_view lock) {
  const auto names = by_lock_.find(lock);
  if (names == by_lock_.end()) return;
  for (const Name& name : names->second) tell(name, followers_.at(name));
}

void Leaders::reloaded() {
  for (auto& [name, follower] : followers_) tell(name, follower);
}

void Leaders::drained(Connection& connection) {
  for (auto follower = followers_.lower_bound({connection.id, base::WatchId{INT64_MIN}});
       follower != followers_.end() && follower->first.first == connection.id; ++follower) {
    tell(follower->first, follower->second);
  }
}

Leaders::Followers::iterator Leaders::erase(Followers::iterator follower) {
  const auto names = by_lock_.find(follower->second.lock);
  names->second.erase(follower->first);
  if (names->second.empty()) by_lock_.erase(names);
  --counts_[follower->first.first];
  return followers_.erase(follower);
}

void Leaders::unfollow(const Connection& connection, base::WatchId watch) {
  if (const auto follower = followers_.find({connection.id, watch}); follower != followers_.end()) erase(follower);
}

void Leaders::leaving(Connection& connection) {
  auto follower = followers_.lower_bound({connection.id, base::WatchId{INT64_MIN}});
  while (follower != followers_.end() && follower->first.first == connection.id) follower = erase(follower);
  counts_.erase(connection.id);
}

void Leaders::rules_changed() {
  for (auto follower = followers_.begin(); follower != followers_.end();) {
    Connection& connection = *follower->second.connection;
    if (context_.access.allows(connection.peer, Right::kRead, follower->second.lock)) {
      ++follower;
      continue;
    }
    connection.send(
        [end = wire::Event{.type = base::EventType::kEnd,
                           .error = Access::denial(connection.peer, Right::kRead, follower->second.lock),
                           .watch = follower->first.second}](std::string& out) { wire::write_notification(out, end); });
    follower = erase(follower);
  }
}

}  // namespace muster::core
