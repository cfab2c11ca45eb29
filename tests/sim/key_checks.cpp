#include "tests/sim/key_checks.h"

#include "libclient/base/path.h"
#include "tests/sim/transcript.h"

namespace muster::sim {
namespace {

using base::Verb;

/// What a transaction should do.
struct Effect {
  struct Result {
    std::optional<std::string> value;
    std::int64_t deleted = 0;
  };
  /// A delete has no value.
  using Change = std::pair<std::string, std::optional<std::string>>;

  bool succeeded = false;
  std::vector<Change> changes;
  std::vector<Result> results;
};

bool is_met(const base::Condition& condition, const Moment& moment) {
  const core::Record record = moment.find(core::Kind::kData, condition.key);
  switch (condition.test) {
    case base::Test::kExists:
      return static_cast<bool>(record);
    case base::Test::kAbsent:
      return !record;
    case base::Test::kValue:
      return record && record.value() == condition.value;
    case base::Test::kRevision:
      return (record ? record.revision() : 0) == condition.revision;
    case base::Test::kLock:
      break;
  }
  return moment.holds(condition.key, condition.token);
}

Effect effect_of(const wire::Txn& txn, const Moment& moment) {
  std::map<std::string, std::string> keys;
  for (const core::Record& record : moment.subtree(kKeyRoot)) keys.emplace(record.key(), record.value());
  Effect effect{std::ranges::all_of(txn.conditions, [&](const auto& condition) { return is_met(condition, moment); })};
  for (const base::Step& step : effect.succeeded ? txn.then_steps : txn.else_steps) {
    Effect::Result& result = effect.results.emplace_back();
    if (step.op == Verb::kGet && keys.contains(step.key)) result.value = keys[step.key];
    if (step.op == Verb::kPut) effect.changes.emplace_back(step.key, keys[step.key] = step.value);
    if (step.op != Verb::kDelete) continue;
    result.deleted = static_cast<std::int64_t>(std::erase_if(keys, [&](const auto& pair) {
      const bool covered = step.recursive ? base::within(pair.first, step.key) : pair.first == step.key;
      if (covered) effect.changes.emplace_back(pair.first, std::nullopt);
      return covered;
    }));
  }
  return effect;
}

}  // namespace

KeyChecks::Operation& KeyChecks::begin_read(ClientProcess& client, Instant deadline, bool cached) {
  return operations_.emplace_back(Operation{&client, operations_.size(), deadline,
                                            cached ? client.seen : &world_.ledger.head(), client.connections_lost});
}

KeyChecks::Operation& KeyChecks::begin_write(ClientProcess& client, Instant deadline, wire::Txn write) {
  Operation& operation = begin_read(client, deadline, false);
  operation.write = std::move(write);
  return operation;
}

void KeyChecks::committed(const Moment& before, const Moment& after) {
  const core::Record& last = after.event.record;
  if (last.kind() != core::Kind::kData || !base::within(last.key(), kKeyRoot)) return;
  std::vector<Effect::Change> changes;
  for (const Moment* moment : between(before, after)) {
    const core::Event& event = moment->event;
    changes.emplace_back(event.record.key(), event.record.value());
    if (event.action == core::Action::kDelete) changes.back().second.reset();
  }
  for (Operation& write : operations_) {
    const bool open = write.may_land && (write.after == nullptr || write.after->lost);
    if (!open || write.client->name != last.author()->name || effect_of(write.write, before).changes != changes)
      continue;
    write.before = &before;
    write.after = &after;
    return;
  }
  throw Violation("K2 and K4 writes", "no open request explains {}: it is stale, repeated, or was said not to happen",
                  render(after.event));
}

const Moment& KeyChecks::place(Operation& operation, base::Position position) {
  if (std::exchange(operation.answered, true)) throw Violation("once", "a request completed twice");
  operation.may_land = false;
  const Moment& moment = world_.ledger.at(position);
  const Moment* floor = operation.floor;
  if (floor != nullptr && !floor->lost && !moment.lost && !moment.follows(*floor)) {
    throw Violation("K3 and L3 freshness", "{} was shown revision {} after revision {}", operation.client->name,
                    moment.revision(), floor->revision());
  }
  operation.client->see(moment);
  return moment;
}

void KeyChecks::got(Operation& read, std::string_view key, const wire::GetReply& reply) {
  const core::Record record = place(read, reply.at).find(core::Kind::kData, key);
  if (reply.entry ? !shows(*reply.entry, record) : static_cast<bool>(record)) {
    throw Violation("K3 content", "{} is not as it was at revision {}", key, reply.at.revision);
  }
  world_.scheduler.count("reads");
}

void KeyChecks::listed(Operation& read, std::string_view path, const wire::Page& page) {
  if (!std::ranges::equal(page.entries, place(read, page.at).subtree(path), shows)) {
    throw Violation("K3 content", "the listing of {} is not as it was at revision {}", path, page.at.revision);
  }
}

void KeyChecks::wrote(Operation& write, const wire::TxnReply& reply) {
  const Moment& moment = place(write, reply.at);
  const bool landed = write.after != nullptr && (write.after == &moment || !write.after->lost);
  const Effect effect = effect_of(write.write, landed ? *write.before : moment);
  if (landed ? write.after != &moment : !effect.changes.empty()) {
    throw Violation("K2 durable", "{} was told of a write at revision {} that is not there", write.client->name,
                    moment.revision());
  }
  const auto agrees = [](const wire::StepResult& given, const Effect::Result& right) {
    return given.deleted == right.deleted && (given.entry ? right.value == given.entry->value : !right.value);
  };
  if (reply.succeeded != effect.succeeded || !std::ranges::equal(reply.results, effect.results, agrees)) {
    throw Violation("K2 results", "{} got wrong results at revision {}", write.client->name, moment.revision());
  }
  for (std::size_t later = write.number + 1; landed && later < operations_.size(); ++later) {
    const Operation& other = operations_[later];
    if (other.client == write.client && other.after != nullptr && moment.follows(*other.after)) {
      throw Violation("order", "a later write of {} overtook the one at {}", write.client->name, moment.revision());
    }
  }
  world_.scheduler.count("writes");
}

void KeyChecks::failed(Operation& operation, const base::Error& error) {
  using base::Code;
  if (std::exchange(operation.answered, true)) throw Violation("once", "a request completed twice");
  const std::string& client = operation.client->name;
  if (error.code == Code::kUnknownOutcome) {
    world_.scheduler.count("unknown outcomes");
    if (!may_be_unknown(operation)) throw Violation("K4 unknown", "{} was told too soon: {}", client, error.message);
    return;
  }
  operation.may_land = false;
  if (operation.after != nullptr && !operation.after->lost) {
    throw Violation("K4 truth", "the write at revision {} failed: {}", operation.after->revision(), error.message);
  }
  const bool expected =
      error.code == Code::kCondition
          ? condition_could_fail(operation)
          : error.code == Code::kUnavailable || error.code == Code::kSessionEnded || !operation.client->active();
  if (!expected) throw Violation("K2 refusals", "{} was refused for no reason: {}", client, error.message);
}

bool KeyChecks::may_be_unknown(const Operation& write) const {
  const auto is_leaving = [&](const AgentProcess& agent) {
    return agent.host() == write.client->host && !agent.listening();
  };
  // Where the log was rewound or pruned, an agent cannot look for its batch.
  return world_.scheduler.now() >= write.deadline || write.client->connections_lost != write.connections_lost ||
         !write.client->active() || world_.ledger.rewinds() > 0 || world_.database.pruned() > 0 ||
         (world_.scenario.has(Fault::kAgentShutdown) && std::ranges::any_of(world_.agents, is_leaving));
}

bool KeyChecks::condition_could_fail(const Operation& write) const {
  if (world_.ledger.rewinds() > 0) return true;
  std::vector<const Moment*> moments = between(*write.floor, world_.ledger.head());
  moments.push_back(write.floor);
  return std::ranges::any_of(moments, [&](const Moment* moment) { return !effect_of(write.write, *moment).succeeded; });
}

std::string KeyChecks::outstanding() const {
  for (const Operation& operation : operations_) {
    if (!operation.answered && operation.client->active()) return operation.client->name + " awaits an answer";
  }
  return {};
}

}  // namespace muster::sim
