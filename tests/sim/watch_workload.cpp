#include "tests/sim/watch_workload.h"

namespace muster::sim {

void WatchWorkload::act(ClientProcess& client) {
  Open& slot = slots_[{client.name, world_.random.below(2)}];
  client::Watches& watches = client.session().watches();
  if (slot.watcher == nullptr || slot.watcher->closed) {
    slot = open(client);
  } else if (world_.random.one_in(5)) {
    watches.close(slot.id);
    slot.watcher->closed = true;
  } else if (world_.random.one_in(3)) {
    watches.pause(slot.id);
    slot.watcher->paused = true;
    client.later(world_.random.up_to(4s), [&watches, id = slot.id] { watches.unpause(id); });
  }
}

WatchWorkload::Open WatchWorkload::open(ClientProcess& client) {
  Random& random = world_.random;
  wire::Watch request{.path = random.pick({"/", "/k", "/k/a", "/r"})};
  request.exact = request.path == "/k/a" && random.one_in(2);
  request.snapshot = random.one_in(3);
  const Moment* after = nullptr;
  // A revision alone does not say which history it is from.
  if (!request.snapshot && !world_.scenario.has(Fault::kRewind) && random.one_in(2)) {
    after = &world_.ledger.head();
    for (std::size_t back = random.below(30); back > 0 && after->previous != nullptr; --back) after = after->previous;
    request.from = after->revision() + 1;
    request.history = random.one_in(3);
  }
  WatchChecks::Watcher& watcher = checks_.open(client, request, after);
  const base::WatchId id = client.session().watches().open(
      request, client.session().now() + random.up_to(8s),
      [this, &watcher](const wire::Event& event) { checks_.told(watcher, event); },
      [this, &watcher](const auto& reply) { checks_.opened(watcher, reply); });
  return {id, &watcher};
}

}  // namespace muster::sim
