#include "tests/sim/scenario.h"

namespace muster::sim {

Scenario::Scenario(Random& random) {
  if (random.one_in(6)) severity = random.pick({Severity::kBrief, Severity::kOutages});
  if (severity == Severity::kAnything) {
    const std::size_t rarity = random.pick({2, 3, 6});
    for (int fault = 0; fault <= static_cast<int>(Fault::kRewind); ++fault) {
      if (random.one_in(rarity)) faults.push_back(static_cast<Fault>(fault));
    }
    if (random.one_in(8)) faults = {random.pick({Fault::kHostLoss, Fault::kClientFreeze, Fault::kCutLink})};
    slow_reaps = random.one_in(3);
    session_timeouts = {random.pick({1s, 2s, 3s}), random.pick({2s, 3s, 6s})};
    length = random.between(2s, 8s);
    if (random.one_in(3)) settings.event_retention = random.pick({100ms, 1000ms, 3000ms});
  } else {
    faults = {Fault::kOutage, Fault::kWriteOutage};
    if (severity == Severity::kBrief) faults.insert(faults.end(), {Fault::kAgentCrash, Fault::kAgentShutdown});
    session_timeouts = {6s, random.pick({6s, 9s})};
    length = random.between(4s, 10s);
  }
  fault_gap = random.pick({400ms, 1500ms, 4000ms});
  mishap_rarity = random.pick({5, 12, 40});

  hosts = random.pick({1, 2, 2, 3});
  clients = hosts + 1 + random.below(2);
  if (random.one_in(3)) zookeeper_clients = 2 + random.below(2);
  settings.zookeeper_container_delay = random.pick({1ms, 1000ms});
  think_time = length / random.pick({2, 4, 8, 16});

  settings.batch_bytes = random.pick<std::size_t>({100, 600, settings.batch_bytes});
  settings.recent_event_bytes = random.pick<std::size_t>({0, 600, settings.recent_event_bytes});
  settings.output_window_bytes = random.pick<std::size_t>({1, 400, settings.output_window_bytes});
  socket_bytes = random.pick({200, 1000, 200'000});
  page_rows = random.pick({3, 10, 10'000});
  latency = random.pick({200us, 2000us, 8000us});
  notifications = !random.one_in(4);
}

}  // namespace muster::sim
