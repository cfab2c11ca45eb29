#include "agent/core/keys/sweeper.h"

namespace muster::core {
namespace {

/// How long the leader leaves a key to its own agent, so that the two seldom conflict.
constexpr Duration kLeaderDelay = 250ms;
/// Keys that fall due one after another share a commit this often.
constexpr Duration kSweepInterval = 50ms;
/// Many keys that are due at once go in several transactions, with clients' writes in between.
constexpr std::size_t kMaxSweepKeys = 4096;
constexpr std::size_t kMaxSweepBytes = kMiB;

}  // namespace

Sweeper::Sweeper(const Common& common, const ExpiryTable& table, const AgentMonitor& monitor)
    : Common(common),
      table_(table),
      monitor_(monitor),
      timer_(timers_),
      subscriptions_{table.advanced.subscribe(std::bind_front(&Sweeper::schedule, this)),
                     monitor.observed.subscribe([this] { schedule_all(); })} {}

Instant Sweeper::sweep_at(AgentId agent, const ExpiryTable::Clock& clock, std::int64_t due_ms) const {
  if (agent == settings_.agent) return clock.reaches(due_ms);
  return monitor_.is_leader() ? clock.reaches(due_ms) + kLeaderDelay : kNever;
}

void Sweeper::schedule(AgentId agent, const ExpiryTable::Clock& clock) {
  const Instant when = std::max({sweep_at(agent, clock, clock.keys.begin()->first.first), rest_until_, timers_.now()});
  if (when >= next_sweep_) return;
  next_sweep_ = when;
  timer_.set(when, [this] { sweep(); });
}

void Sweeper::schedule_all() {
  for (const auto& [agent, clock] : table_.clocks()) schedule(agent, clock);
}

void Sweeper::sweep() {
  const auto over = [this] {
    next_sweep_ = kNever;
    schedule_all();
  };
  if (due_keys().empty()) return over();
  // The pause counts from the start of a sweep, so one that has much to do is followed by the next at once.
  rest_until_ = std::max(rest_until_, timers_.now() + kSweepInterval);
  // Another agent has often deleted the keys already, and a read learns that at less cost than a conflict.
  pipeline_.after_sync([this, over] { pipeline_.submit([this](Draft& draft) { plan(draft); }, over); });
}

std::vector<Record> Sweeper::due_keys() const {
  std::vector<Record> due;
  std::size_t bytes = 0;
  for (const auto& [agent, clock] : table_.clocks()) {
    for (const auto& [order, key] : clock.keys) {
      if (sweep_at(agent, clock, order.first) > timers_.now()) break;
      due.push_back(key);
      bytes += key.bytes();
      if (due.size() == kMaxSweepKeys || bytes >= kMaxSweepBytes) return due;
    }
  }
  return due;
}

void Sweeper::plan(Draft& draft) const {
  const std::string detail = Cause(Cause::kTtl).detail();
  for (const Record& key : due_keys()) {
    // A node may have been given a child that this agent has not seen, or that is only in this batch.
    if (key_detail(key).ttl->of_node && node_state(draft.tree().read(key.key())).children > 0) continue;
    if (draft.get(Kind::kData, key.key()) == key) draft.erase(key, self_, detail);
  }
}

}  // namespace muster::core
