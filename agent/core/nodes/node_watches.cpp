#include "agent/core/nodes/node_watches.h"

#include <algorithm>

#include "libclient/base/path.h"

namespace muster::core {
namespace {

/// Caches of ZooKeeper's nodes set a watch or two on every node, and these take far less memory than Muster's own. So
/// a client may have this many times `max_watches`.
constexpr std::size_t kWatchesPerNativeWatch = 16;
/// A client with fewer is not the one to refuse when the agent as a whole has too many.
constexpr std::size_t kModestWatches = 64;

std::size_t memory_of_watch(std::string_view path) {
  constexpr std::size_t kOverheadBytes = 192;
  return kOverheadBytes + 2 * path.size();
}

/// The watches on a node's own path that a change fires.
unsigned watches_fired_by(NodeChange change) {
  if (change == NodeChange::kChildrenChanged) return kChildrenOnce | kChildrenPersistent;
  return change == NodeChange::kDeleted ? kAnyOfData | kAnyOfChildren : kAnyOfData;
}

}  // namespace

NodeWatches::NodeWatches(const Common& common, const NodeRoot& root, const Clients& clients)
    : Common(common),
      root_(root),
      subscriptions_{replica_.updated.subscribe(std::bind_front(&NodeWatches::note, this)),
                     replica_.committed.subscribe([this](std::span<const Event>) { announce(); }),
                     clients.departed.subscribe([this](const Client& client) { forget(client.id); })} {}

bool NodeWatches::add(NodeClient& watcher, std::string_view path, unsigned watches) {
  // No node can have so long a path, so its watch would never fire.
  if (!watcher.client.connected() || path.size() > base::kMaxKeyBytes) return true;
  if (!has(watcher, path, kAnyOfData | kAnyOfChildren)) {
    auto& paths = by_client_[watcher.client.id];
    const bool agent_is_full = bytes_ >= 2 * settings_.buffer_bytes() && paths.size() >= kModestWatches;
    if (agent_is_full || paths.size() >= kWatchesPerNativeWatch * settings_.max_watches) return false;
    paths.emplace(path);
    ++count_;
    bytes_ += memory_of_watch(path);
  }
  Watching& watching = by_path_[path][watcher.client.id];
  if ((watching.watches & kRecursive) == 0 && (watches & kRecursive) != 0) ++recursive_count_;
  watching = {&watcher, watching.watches | watches};
  return true;
}

bool NodeWatches::has(const NodeClient& watcher, std::string_view path, unsigned watches) const {
  const auto watchers = by_path_.find(path);
  if (watchers == by_path_.end()) return false;
  const auto found = watchers->second.find(watcher.client.id);
  return found != watchers->second.end() && (found->second.watches & watches) != 0;
}

bool NodeWatches::remove(const NodeClient& watcher, std::string_view path, unsigned watches) {
  if (!has(watcher, path, watches)) return false;
  remove(watcher.client.id, path, watches);
  return true;
}

/// The client has some watch on the path.
void NodeWatches::remove(ClientId client, std::string_view path, unsigned watches) {
  const auto watchers = by_path_.find(path);
  unsigned& kept = watchers->second.at(client).watches;
  if ((kept & kRecursive) != 0 && (kept & ~watches & kRecursive) == 0) --recursive_count_;
  kept &= ~watches;
  if (kept != 0) return;

  --count_;
  bytes_ -= memory_of_watch(path);
  watchers->second.erase(client);
  if (watchers->second.empty()) by_path_.erase(watchers);
  const auto paths = by_client_.find(client);
  paths->second.erase(paths->second.find(path));
  if (paths->second.empty()) by_client_.erase(paths);
}

void NodeWatches::forget(ClientId client) {
  while (by_client_.contains(client)) {
    const std::string path = *by_client_.at(client).begin();
    remove(client, path, kAnyOfData | kAnyOfChildren);
  }
}

/// Works out what one event means for the nodes. A node that is implied comes and goes with its record, and any other
/// with its key. This relies on the order of events that TreeKeeper describes.
void NodeWatches::note(const Event& event, const Record& previous) {
  if (count_ == 0 || !base::within(event.record.key(), root_.key())) return;
  if (event.record.kind() == Kind::kData) note_key(event);
  if (event.record.kind() == Kind::kNode) note_record(event, previous);
}

void NodeWatches::note_key(const Event& event) {
  const Record node = replica_.records().find(Kind::kNode, event.record.key());
  NodeChange change = NodeChange::kDataChanged;
  if (event.action == Action::kAdd && !node_state(node).implied) change = NodeChange::kCreated;
  if (event.action == Action::kDelete && node_state(node).children == 0) change = NodeChange::kDeleted;
  add_happening(change, event.record, node);
}

void NodeWatches::note_record(const Event& event, const Record& previous) {
  if (event.action == Action::kUpdate || replica_.records().find(Kind::kData, event.record.key())) return;
  if (event.action == Action::kAdd) {
    if (node_state(event.record).implied) add_happening(NodeChange::kCreated, event.record, event.record);
  } else if (node_state(previous).children > 0) {
    add_happening(NodeChange::kDeleted, event.record, previous);
  }
}

void NodeWatches::add_happening(NodeChange change, const Record& subject, const Record& node) {
  const bool concerns_parent = change != NodeChange::kDataChanged && subject.key() != root_.key();
  const Record parent = concerns_parent ? replica_.records().find(Kind::kNode, base::parent(subject.key())) : Record();
  happenings_.push_back({change, subject, node, parent});
}

void NodeWatches::announce() {
  for (const auto& [change, subject, node, parent] : happenings_) {
    // A recursive delete takes a parent's key first. That the parent goes on without data for a moment is no news.
    const bool is_passing = change == NodeChange::kDataChanged && node && node_state(node).implied &&
                            !find_node(replica_.records(), subject.key()).exists();
    if (is_passing) continue;
    const std::string_view path = root_.path_of(subject.key());
    fire(change, path, node);
    if (change != NodeChange::kDataChanged && path != "/") {
      fire(NodeChange::kChildrenChanged, base::parent(path), parent);
    }
  }
  happenings_ = std::vector<Happening>();
}

void NodeWatches::fire(NodeChange change, std::string_view path, const Record& node) {
  std::vector<NodeClient*> told;
  const auto gather = [&](std::string_view watched, unsigned watches) {
    const auto watchers = by_path_.find(watched);
    if (watchers == by_path_.end()) return;
    for (const auto& [client, watching] : watchers->second) {
      if ((watching.watches & watches) != 0) told.push_back(watching.watcher);
    }
  };
  const unsigned fired = watches_fired_by(change);
  gather(path, fired);
  for (const NodeClient* watcher : told) remove(watcher->client.id, path, fired & (kDataOnce | kChildrenOnce));
  if (recursive_count_ > 0 && (fired & kRecursive) != 0) {
    for (std::string_view above = path; above != "/";) {
      above = base::parent(above);
      gather(above, fired & kRecursive);
    }
    std::ranges::sort(told, {}, [](const NodeClient* watcher) { return watcher->client.id; });
    told.erase(std::ranges::unique(told).begin(), told.end());
  }
  if (told.empty()) return;
  const Acl acl = node_state(node).acl;
  for (NodeClient* watcher : told) {
    if (watcher->credentials.allowed(acl, kMayRead)) watcher->node_changed(change, path);
  }
}

}  // namespace muster::core
