#include "agent/protocol/gateway.h"

#include <fmt/format.h>

#include <algorithm>

namespace muster::protocol {
namespace {

constexpr core::Duration kRoomRetry = std::chrono::milliseconds(20);

/// Over TCP, a host stands for a process.
std::string process_of(const Connection& connection) {
  const core::Peer& peer = connection.principal.peer();
  return peer.address.empty() ? std::to_string(peer.pid) : peer.address;
}

}  // namespace

Gateway::Gateway(core::Agent& agent)
    : pool_(std::make_shared<ConnectionPool>(ConnectionPool{agent.services()})),
      room_timer_(agent.services().timers),
      subscriptions_{agent.services().stopping.subscribe([this] { dismiss_all(); }),
                     agent.replica().reloaded.subscribe([this] { drop_dismissed(); })} {}

void Gateway::dismiss_all() {
  for (const auto& [id, connection] : connections_) connection->dismiss("the agent is shutting down");
}

/// A reload may show that the database lost writes, which a dismissed client can no longer be told. One more reply
/// would give it a later position, and its next agent could then not tell that it saw the lost ones.
void Gateway::drop_dismissed() {
  for (const auto& [id, connection] : connections_) {
    if (!connection->connected()) connection->drop();
  }
}

ConnectionId Gateway::accept(FrontEnd& front_end, core::Peer peer) {
  const std::shared_ptr<Connection> connection = front_end.connect(pool_, std::move(peer));
  connections_[connection->id] = connection;
  connection->load_changed();
  if (admit(*connection)) {
    by_process_[process_of(*connection)].insert(connection->id);
    ++pool_->core.clients.connected;
  } else {
    connection->dismiss(
        fmt::format("the agent is limited to {} connections (max-connections)", pool_->core.settings.max_connections));
  }
  return connection->id;
}

/// At the limit, a process that has more than half of the connections loses its newest to another process.
bool Gateway::admit(const Connection& connection) {
  const std::size_t limit = pool_->core.settings.max_connections;
  if (pool_->core.clients.connected < limit) return true;
  const auto greedy = std::ranges::find_if(
      by_process_, [&](const auto& process) { return process.second.size() > std::max<std::size_t>(limit / 2, 1); });
  if (greedy == by_process_.end() || greedy->first == process_of(connection)) return false;
  Connection& newest = *connections_.at(*greedy->second.rbegin());
  uncount(newest);
  newest.dismiss("the agent is at its limit of connections (max-connections), and this process has most of them");
  return true;
}

void Gateway::uncount(const Connection& connection) {
  const auto process = by_process_.find(process_of(connection));
  if (process == by_process_.end()) return;
  pool_->core.clients.connected -= process->second.erase(connection.id);
  if (process->second.empty()) by_process_.erase(process);
}

void Gateway::receive(ConnectionId id, std::string_view bytes) {
  connections_.at(id)->receive(bytes);
  while (pool_->input_bytes > std::max(pool_->core.settings.buffer_bytes(), 2 * base::kMaxRequestBytes))
    drop_oldest_unfinished();
}

/// The oldest goes, so that clients which never finish their messages cannot shut out those that do.
void Gateway::drop_oldest_unfinished() {
  const auto oldest = std::ranges::min_element(
      connections_, {}, [](const auto& entry) { return entry.second->unfinished_since().value_or(base::kNever); });
  oldest->second->dismiss("the agent holds as much in unfinished messages as it has room for");
  oldest->second->discard_input();
}

void Gateway::closed(ConnectionId id, bool by_client) {
  const std::shared_ptr<Connection> connection = std::move(connections_.extract(id).mapped());
  uncount(*connection);
  connection->close(by_client);
}

std::vector<ConnectionId> Gateway::take_needing_flush() {
  std::vector<ConnectionId> ids;
  ids.swap(pool_->needing_flush);
  std::erase_if(ids, [&](ConnectionId id) { return !connections_.contains(id); });
  for (const ConnectionId id : ids) connections_.at(id)->flushing();
  return ids;
}

Traffic Gateway::traffic(ConnectionId id) {
  Connection& connection = *connections_.at(id);
  if (connection.short_of_room() && !short_of_room_) {
    short_of_room_ = true;
    room_timer_.set(pool_->core.timers.now() + kRoomRetry, [this] {
      short_of_room_ = false;
      for (const auto& [each_id, each] : connections_) each->make_room();
    });
  }
  return connection.traffic();
}

}  // namespace muster::protocol
