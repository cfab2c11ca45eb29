// Adds and puts, with and without TTLs, on few enough keys that they collide with each other and with expiry.
#pragma once

#include "tests/sim/counter_checks.h"

namespace muster::sim {

class CounterWorkload final : public Workload {
 public:
  CounterWorkload(World& world, CounterChecks& checks) : world_(world), checks_(checks) { world.add(*this); }

  void act(ClientProcess& client) override {
    Random& random = world_.random;
    const std::string key = random.pick({"/c/a", "/c/a", "/c/b"});
    const auto ttl = random.pick<std::chrono::milliseconds>({0ms, 20ms, 200ms, 400ms, 1500ms, 3000ms});
    const bool put = random.one_in(4);
    const bool renew = ttl > 0ms && random.one_in(4);
    CounterChecks::Write& write = checks_.begin(ttl, !put && !renew);
    const Instant deadline = world_.scheduler.now() + (random.one_in(3) ? random.up_to(1s) : 5s);
    const auto done = [this, &write]<class Reply>(const base::Result<Reply>& reply) {
      if (!reply) return CounterChecks::failed(write, reply.error());
      if constexpr (std::same_as<Reply, wire::AddReply>) checks_.added(write, *reply);
    };
    if (!put) return client.session().submit(wire::Add{key, write.number, ttl.count(), renew}, deadline, done);
    const std::string value = std::to_string(write.number * CounterChecks::kPutUnit);
    client.session().submit(wire::Put{.key = key, .value = value, .ttl_ms = ttl.count()}, deadline, done);
  }

 private:
  World& world_;
  CounterChecks& checks_;
};

}  // namespace muster::sim
