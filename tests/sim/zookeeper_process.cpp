#include "tests/sim/zookeeper_process.h"

#include "libclient/base/path.h"
#include "tests/sim/zookeeper_workload.h"

namespace muster::sim {

namespace zk = protocol::zookeeper;
using test::ZooKeeperClient;

ZooKeeperProcess::ZooKeeperProcess(World& world, std::string its_name)
    : Process(world.scheduler, std::move(its_name)),
      world_(world),
      client_(world.random.pick(world.scenario.session_timeouts)),
      lock_(client_, "/lock", name) {
  client_.on_zxid = [this](core::Revision zxid) { check_watches(zxid); };
  client_.on_event = [this](const zk::WatcherEvent& event) {
    scheduler_.trace("{} hears of change {} to {}", name, static_cast<int>(event.change), event.path);
    scheduler_.count("ZooKeeper events");
    watched_.erase(event.path);
    lock_.notified(event);
  };
  poke();
}

bool ZooKeeperProcess::trusts_session() const {
  return alive() && !closing_ && client_.established() && scheduler_.now() < client_.gives_up_at();
}

void ZooKeeperProcess::wind_down() {
  winding_down_ = true;
  lock_.want(true);
  poke();
}

void ZooKeeperProcess::kill() {
  hang_up();
  die();
}

void ZooKeeperProcess::hang_up() {
  if (socket_) scheduler_.trace("{} loses its connection", name);
  if (socket_) socket_->requests.close();
  socket_.reset();
  client_.disconnected();
  closing_ = false;
  connect_at_ = scheduler_.now() + scheduler_.random.up_to(500ms);
}

void ZooKeeperProcess::connect() {
  const std::size_t host = scheduler_.random.below(world_.scenario.hosts);
  AgentProcess* agent = world_.agent_on(host);
  if (agent == nullptr) return hang_up();
  scheduler_.trace("{} dials {}, having seen revision {}", name, agent->name, client_.seen);
  socket_ = std::make_shared<Socket>(scheduler_, *this, *agent, world_.scenario.socket_bytes, Protocol::kZooKeeper);
  agent->connect(socket_);
  client_.connected(scheduler_.now());
}

void ZooKeeperProcess::read_socket() {
  if (const std::string bytes = socket_->replies.read(); !bytes.empty()) {
    client_.receive(bytes, scheduler_.now());
  } else if (socket_->replies.ended() || scheduler_.now() >= client_.gives_up_at()) {
    hang_up();
  }
  if (client_.expiries == expiries_) return;
  expiries_ = client_.expiries;
  scheduler_.trace("{} hears that its session has expired", name);
  scheduler_.count("expired ZooKeeper sessions");
  watched_.clear();
  if (world_.scenario.severity != Severity::kAnything && !winding_down_) {
    throw Violation("Z4", "{} lost its session to an outage or a restart", name);
  }
}

void ZooKeeperProcess::run() {
  const Instant now = scheduler_.now();
  if (socket_) read_socket();
  if (!alive()) return;
  if (!socket_ && now >= connect_at_) connect();
  if (holds_lock() && !held_) {
    scheduler_.trace("{} holds the lock with the number {}", name, lock_.number());
    scheduler_.count("ZooKeeper grants");
  }
  held_ = holds_lock();

  if (winding_down_ && held_) {
    closing_ = true;
    client_.ask(zk::Opcode::kCloseSession, zk::Empty{}, [this](const auto&, auto&) { die(); });
  } else if (!winding_down_ && now >= act_at_) {
    act_at_ = now + scheduler_.random.up_to(world_.scenario.think_time);
    if (client_.established()) act();
  }
  if (!closing_) lock_.step();
  client_.advance(now);
  while (socket_ && !client_.output.empty()) {
    const std::size_t taken = socket_->requests.write(client_.output);
    if (taken == 0) break;
    client_.output.erase(0, taken);
  }
  wake_at(socket_ ? std::min(client_.gives_up_at(), client_.next_ping()) : connect_at_);
  if (!winding_down_) wake_at(act_at_);
}

void ZooKeeperProcess::act() {
  Random& random = scheduler_.random;
  const std::string path = any_shared_path(random);
  const auto ignore = [](const auto&, auto&) {};
  switch (random.below(8)) {
    case 0:
    case 1:
      return lock_.want(!lock_.holds());
    case 2:
      return write_in_order();
    case 3:
      return check_children(std::string(base::parent(path)));
    case 4:
      return watch(path);
    case 5:
      return client_.write(
          {ZooKeeperClient::create(path, random.pick({core::CreateMode::kPersistent, core::CreateMode::kEphemeral,
                                                      core::CreateMode::kContainer}))},
          ignore);
    case 6:
      return client_.write({random.one_in(2) ? ZooKeeperClient::erase(path) : ZooKeeperClient::set(path, name)},
                           ignore);
    default:
      // It moves to another agent by its own choice, as a client does whose list of servers has changed.
      if (random.one_in(2)) return hang_up();
      client_.write(
          {ZooKeeperClient::create(path + "/m"), ZooKeeperClient::set(path, name), ZooKeeperClient::erase(path + "/m")},
          ignore);
  }
}

/// Sends several writes at once, each with a read behind it. The workload's check sees the order of the writes.
void ZooKeeperProcess::write_in_order() {
  const std::string path = fmt::format("{}{}", kOrderedPrefix, name);
  if (numbered_connection_ != client_.connections) {
    numbered_connection_ = client_.connections;
    last_number_ = 0;
    client_.write({ZooKeeperClient::create(path)}, [](const auto&, auto&) {});
  }
  for (std::size_t left = 1 + scheduler_.random.below(3); left > 0; --left) {
    const std::string value = fmt::format("{} {}", client_.connections, ++last_number_);
    client_.write({ZooKeeperClient::set(path, value)}, [](const auto&, auto&) {});
    client_.ask(zk::Opcode::kGetData, zk::PathAndWatch{path},
                [this, value](const zk::ReplyHeader& header, zk::Reader& in) {
                  if (world_.ledger.rewinds() > 0) return;
                  if (header.error != core::NodeError::kNone || in.take<std::string>() != value) {
                    throw Violation("Z1", "{} did not read its own write {}", name, value);
                  }
                });
  }
}

/// It is null if the database has lost writes, since a zxid may then stand for several moments.
const Moment* ZooKeeperProcess::moment_at(core::Revision zxid) const {
  if (world_.ledger.rewinds() > 0) return nullptr;
  const Moment* moment = &world_.ledger.head();
  while (moment->revision() > zxid) moment = moment->previous;
  return moment;
}

void ZooKeeperProcess::check_children(const std::string& path) {
  client_.ask(
      zk::Opcode::kGetChildren2, zk::PathAndWatch{path}, [this, path](const zk::ReplyHeader& header, zk::Reader& in) {
        const Moment* moment = moment_at(header.zxid);
        if (moment == nullptr) return;
        const auto tree = tree_of(*moment);
        const auto node = tree.find(kZooKeeperRoot.key_of(path));
        if ((header.error == core::NodeError::kNone) != (node != tree.end())) {
          throw Violation("Z2", "{} was misled about whether {} exists", name, path);
        }
        if (node == tree.end()) return;
        auto children = in.take<std::vector<std::string>>();
        std::ranges::sort(children);
        if (!std::ranges::equal(children, node->second) || in.take<core::Stat>().num_children != std::ssize(children)) {
          throw Violation("Z2", "{} was given wrong children of {}", name, path);
        }
      });
}

void ZooKeeperProcess::watch(const std::string& path) {
  client_.watch(path, [this, path](const zk::ReplyHeader& header, auto&) {
    const Moment* moment = moment_at(header.zxid);
    if (moment == nullptr || header.error != core::NodeError::kNone) return;
    if (const core::Record key = moment->find(core::Kind::kData, kZooKeeperRoot.key_of(path))) {
      watched_.emplace(path, key.revision());
    }
  });
}

/// No reply may come from a moment at which a watched node has changed, unless the event has come before it.
void ZooKeeperProcess::check_watches(core::Revision zxid) const {
  const Moment* moment = moment_at(zxid);
  if (moment == nullptr) return;
  for (const auto& [path, revision] : watched_) {
    const core::Record key = moment->find(core::Kind::kData, kZooKeeperRoot.key_of(path));
    if (!key || key.revision() != revision) throw Violation("Z1", "{} had no event for {} by {}", name, path, zxid);
  }
}

}  // namespace muster::sim
