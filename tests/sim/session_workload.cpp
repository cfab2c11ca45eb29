#include "tests/sim/session_workload.h"

namespace muster::sim {

void SessionWorkload::begin(ClientProcess& client) {
  if (!world_.random.one_in(3)) register_own(client, true);
}

void SessionWorkload::act(ClientProcess& client) {
  const client::Time deadline = client.session().now() + world_.random.up_to(4s);
  switch (world_.random.below(5)) {
    case 0:
      return client.session().registrations().register_key("/r/shared", client.name, deadline, client::kIgnore);
    case 1:
      return client.session().registrations().deregister("/r/shared", deadline, client::kIgnore);
    case 2:
      return register_own(client, true);
    default:
      return register_own(client, false);
  }
}

void SessionWorkload::register_own(ClientProcess& client, bool claim) {
  const std::string key = "/r/" + client.name;
  const std::string value = fmt::format("r{:06}", ++values_);
  const client::Time deadline = client.session().now() + world_.random.up_to(8s);
  const auto done = [this, key, value](const base::Result<base::Position>& reply) {
    checks_.registered(key, value, static_cast<bool>(reply));
  };
  checks_.registering(client, key, value);
  if (claim) return client.session().registrations().register_key(key, value, deadline, done);
  client.session().submit(wire::Put{key, value, true}, deadline, done);
}

}  // namespace muster::sim
