#include "tests/sim/zookeeper_workload.h"

#include <sstream>

#include "agent/core/model/formats/session_record.h"
#include "libclient/base/path.h"

namespace muster::sim {

std::string any_shared_path(Random& random) { return random.pick({"/a", "/a/b", "/a/b/c", "/a/b-", "/d"}); }

std::map<std::string, std::set<std::string>> tree_of(const Moment& moment) {
  std::map<std::string, std::set<std::string>> tree;
  for (const core::Record& key : moment.subtree(kZooKeeperRoot.key())) {
    tree[std::string(key.key())];
    for (std::string_view path = key.key(); path != kZooKeeperRoot.key(); path = base::parent(path)) {
      tree[std::string(base::parent(path))].emplace(path.substr(path.rfind('/') + 1));
    }
  }
  return tree;
}

ZooKeeperWorkload::ZooKeeperWorkload(World& world) : world_(world) {
  if (world.scenario.zookeeper_clients == 0) return;
  world.add(static_cast<Workload&>(*this));
  world.add(static_cast<Check&>(*this));
  // Native clients may have written some keys by the time that the tree is planted.
  world.scheduler.after(world.random.up_to(world.scenario.length / 2), [this] {
    for (std::size_t count = 0; count < world_.scenario.zookeeper_clients; ++count) start_client();
  });
}

void ZooKeeperWorkload::start_client() { processes_.emplace_back(world_, fmt::format("zoo{}", processes_.size() + 1)); }

void ZooKeeperWorkload::act(ClientProcess& client) {
  Random& random = world_.random;
  if (!processes_.empty() && random.one_in(30)) {
    processes_[random.below(processes_.size())].kill();
    return start_client();
  }
  const std::string key = kZooKeeperRoot.key_of(any_shared_path(random));
  const client::Time deadline = client.session().now() + 2s;
  if (random.one_in(2)) {
    client.session().submit(wire::Put{key, client.name}, deadline, client::kIgnore);
  } else {
    client.session().submit(wire::Delete{key, /*recursive=*/random.one_in(2)}, deadline, client::kIgnore);
  }
}

void ZooKeeperWorkload::finish() {
  for (ZooKeeperProcess& process : processes_) process.wind_down();
}

void ZooKeeperWorkload::committed(const Moment& before, const Moment& after) {
  check_tree(before, after);
  for (const Moment* moment : between(before, after)) {
    const core::Record& record = moment->event.record;
    if (record.kind() == core::Kind::kSession) moved_at_[record.owner()] = world_.scheduler.now();
    const bool is_ordered =
        record.kind() == core::Kind::kData && record.key().starts_with(kZooKeeperRoot.key_of(kOrderedPrefix));
    if (is_ordered && moment->event.action == core::Action::kUpdate && world_.ledger.rewinds() == 0) {
      check_order(moment->previous->find(core::Kind::kData, record.key()), record);
    }
  }
}

/// The nodes' records agree with the keys, whoever wrote those.
void ZooKeeperWorkload::check_tree(const Moment& before, const Moment& after) const {
  if (!after.find(core::Kind::kMarker, core::kTreesKey)) return;
  const auto tree = tree_of(after);
  for (const auto& [key, children] : tree) {
    const core::NodeState state = core::node_state(after.find(core::Kind::kNode, key));
    const bool has_key = static_cast<bool>(after.find(core::Kind::kData, key));
    if (state.children != std::ssize(children) || (!has_key && !state.implied)) {
      throw Violation("Z2", "the record of {} is wrong at revision {}", key, after.revision());
    }
    if (state.creates < core::node_state(before.find(core::Kind::kNode, key)).creates && key == "/zk/lock") {
      throw Violation("Z2", "the sequence of {} went back at revision {}", key, after.revision());
    }
  }
  for (const core::Record& record : after.records) {
    if (record.kind() == core::Kind::kNode && !tree.contains(std::string(record.key()))) {
      throw Violation("Z2", "the record of {} outlives its node at revision {}", record.key(), after.revision());
    }
  }
}

/// Of a connection's writes, the first so many take effect, and all before any of a later connection's.
void ZooKeeperWorkload::check_order(const core::Record& previous, const core::Record& record) const {
  const auto numbers = [](const core::Record& each) {
    std::pair<int, int> pair;
    std::istringstream(std::string(each.value())) >> pair.first >> pair.second;
    return pair;
  };
  const auto [old_connection, old_number] = numbers(previous);
  const auto [connection, number] = numbers(record);
  if (connection < old_connection || number != (connection == old_connection ? old_number + 1 : 1)) {
    throw Violation("Z1", "{} went from '{}' to '{}'", record.key(), previous.value(), record.value());
  }
}

void ZooKeeperWorkload::stepped() {
  if (world_.ledger.restores > 0) return;
  if (std::ranges::count_if(processes_, &ZooKeeperProcess::holds_lock) > 1)
    throw Violation("Z3", "the lock has two holders");
  for (const ZooKeeperProcess& process : processes_) {
    if (process.ran_at() == world_.scheduler.now() && process.trusts_session() && world_.ledger.rewinds() == 0) {
      check_trust(process);
    }
  }
}

/// A client that trusts its session for too long does harm only if its agent fails just then, so this asks what would
/// happen if it did.
void ZooKeeperWorkload::check_trust(const ZooKeeperProcess& process) const {
  const test::ZooKeeperClient& client = process.client();
  const core::Record session = world_.ledger.head().find(core::Kind::kSession, core::session_key(client.session));
  if (!session) throw Violation("Z3", "{} trusts a session that has ended", process.name);
  const Instant beat = world_.database.last_beat(core::session_detail(session).value().agent);
  if (client.gives_up_at() > std::max(beat, moved_at_.at(client.session)) + client.timeout()) {
    throw Violation("Z3", "{} trusts its session past the time when that could be reaped", process.name);
  }
}

std::string ZooKeeperWorkload::outstanding() const {
  const auto busy = std::ranges::find_if(processes_, &Process::alive);
  return busy == processes_.end() || world_.rewind_may_be_hidden() ? "" : busy->name + " has not had the lock";
}

}  // namespace muster::sim
