#include "tests/sim/key_workload.h"

namespace muster::sim {

void KeyWorkload::act(ClientProcess& client) {
  switch (world_.random.below(8)) {
    case 0:
    case 1: {
      const std::string key = any_key();
      return get(client, key, world_.random.one_in(2));
    }
    case 2:
      return list(client);
    case 3:
      return erase(client);
    case 4:
    case 5:
      return transact(client);
    default: {
      const std::string key = any_key();
      return put(client, key, some_conditions());
    }
  }
}

void KeyWorkload::wind_down(ClientProcess& client) {
  // The check counts an open request as outstanding, and there is one until a write succeeds.
  put(client, "/k/last", {}, [this, &client](bool succeeded) {
    if (!succeeded && client.active()) wind_down(client);
  });
}

void KeyWorkload::get(ClientProcess& client, const std::string& key, bool cached) {
  KeyChecks::Operation& read = checks_.begin_read(client, some_deadline(), cached);
  client.session().submit(wire::Get{key, cached}, read.deadline,
                          [this, &read, key](const base::Result<wire::GetReply>& reply) {
                            reply ? checks_.got(read, key, *reply) : checks_.failed(read, reply.error());
                          });
}

void KeyWorkload::list(ClientProcess& client) {
  const wire::List request{.path = world_.random.pick({"/", "/k/a", "/r"}), .cached = world_.random.one_in(2)};
  KeyChecks::Operation& read = checks_.begin_read(client, some_deadline(), request.cached);
  client.session().submit(request, read.deadline, [this, &read, path = request.path](const auto& reply) {
    reply ? checks_.listed(read, path, *reply) : checks_.failed(read, reply.error());
  });
}

void KeyWorkload::put(ClientProcess& client, const std::string& key, std::vector<base::Condition> conditions,
                      std::function<void(bool)> done) {
  const wire::Put request{.key = key, .value = new_value(), .conditions = std::move(conditions)};
  KeyChecks::Operation& write =
      checks_.begin_write(client, some_deadline(), {request.conditions, {{base::Verb::kPut, key, request.value}}});
  client.session().submit(request, write.deadline, [this, &write, done = std::move(done)](const auto& reply) {
    reply ? checks_.wrote(write, {true, {{}}, *reply}) : checks_.failed(write, reply.error());
    if (done) done(static_cast<bool>(reply));
  });
}

void KeyWorkload::erase(ClientProcess& client) {
  // Two deletes of one client cannot be told apart in the log.
  const KeyChecks::Operation*& last = last_deletes_[client.name];
  if (last != nullptr && last->may_land) return;
  const wire::Delete request{.key = any_key(), .recursive = world_.random.one_in(2), .conditions = some_conditions()};
  const base::Step step{.op = base::Verb::kDelete, .key = request.key, .recursive = request.recursive};
  KeyChecks::Operation& write = checks_.begin_write(client, some_deadline(), {request.conditions, {step}});
  last = &write;
  client.session().submit(request, write.deadline, [this, &write](const auto& reply) {
    reply ? checks_.wrote(write, {true, {{.deleted = reply->deleted}}, reply->at})
          : checks_.failed(write, reply.error());
  });
}

void KeyWorkload::transact(ClientProcess& client) {
  const wire::Txn request{some_conditions(), some_steps(), some_steps()};
  KeyChecks::Operation& write = checks_.begin_write(client, some_deadline(), request);
  client.session().submit(request, write.deadline, [this, &write](const auto& reply) {
    reply ? checks_.wrote(write, *reply) : checks_.failed(write, reply.error());
  });
}

std::string KeyWorkload::any_key() { return world_.random.pick({"/k/a", "/k/a/1", "/k/a/2", "/k/a-b", "/k/b"}); }

std::string KeyWorkload::new_value() {
  // Now and then, one that is large enough for its event to be shared among connections.
  const std::size_t padding = world_.random.one_in(100) ? 9000 : world_.random.pick({0, 0, 0, 200});
  return fmt::format("v{}", ++values_) + std::string(padding, '.');
}

std::vector<base::Condition> KeyWorkload::some_conditions() {
  std::vector<base::Condition> conditions;
  while (world_.random.one_in(2)) {
    using base::Test;
    base::Condition condition{world_.random.pick({Test::kExists, Test::kAbsent, Test::kValue, Test::kRevision}),
                              any_key()};
    if (const core::Record record = world_.ledger.head().find(core::Kind::kData, condition.key)) {
      if (condition.test == Test::kValue) condition.value = record.value();
      if (condition.test == Test::kRevision) condition.revision = record.revision();
    }
    conditions.push_back(std::move(condition));
  }
  return conditions;
}

std::vector<base::Step> KeyWorkload::some_steps() {
  using base::Verb;
  std::vector<base::Step> steps;
  for (std::size_t left = world_.random.below(4); left > 0; --left) {
    base::Step step{world_.random.pick({Verb::kGet, Verb::kPut, Verb::kDelete}), any_key()};
    if (step.op == Verb::kPut) step.value = new_value();
    step.recursive = step.op == Verb::kDelete && world_.random.one_in(2);
    steps.push_back(std::move(step));
  }
  // A value of its own tells a transaction from any other.
  if (std::ranges::count(steps, Verb::kDelete, &base::Step::op) > 0)
    steps.push_back({Verb::kPut, any_key(), new_value()});
  return steps;
}

Instant KeyWorkload::some_deadline() {
  return world_.scheduler.now() + (world_.random.one_in(3) ? world_.random.up_to(1s) : 5s);
}

}  // namespace muster::sim
