// What one seed's run is like. Each turns on only some of the faults, since a rare bug is often hidden by the others.
#pragma once

#include <vector>

#include "agent/core/support/settings.h"
#include "tests/sim/scheduler.h"

namespace muster::sim {

enum class Fault {
  kAgentCrash,
  kAgentShutdown,
  kAgentFreeze,
  kHostLoss,
  kDroppedSocket,
  kClientKill,
  kClientExit,
  kClientFreeze,
  kCutLink,
  kOutage,
  kWriteOutage,
  kFlakyCalls,  ///< Slow commits, lost replies, and calls that land after their failure was reported.
  kClockJump,
  kEviction,
  kFailover,  ///< An asynchronous standby is promoted, and some agents may never reach it.
  kRewind,
};

/// What the faults are held to, and so what more is promised.
enum class Severity {
  kAnything,
  kBrief,    ///< One restart or outage at a time, over within half the timeout: nothing may be lost (S5).
  kOutages,  ///< Outages of any length: no session may end (S7).
};

struct Scenario {
  explicit Scenario(Random& random);

  bool has(Fault fault) const { return std::ranges::count(faults, fault) > 0; }

  Severity severity = Severity::kAnything;
  std::vector<Fault> faults;
  Duration length{};  ///< Until the faults stop.
  Duration fault_gap{};
  std::size_t mishap_rarity = 0;  ///< While calls are flaky.

  std::size_t hosts = 0;
  std::size_t clients = 0;
  std::size_t zookeeper_clients = 0;
  std::vector<std::chrono::milliseconds> session_timeouts;
  Duration think_time{};

  core::Settings settings;
  std::size_t socket_bytes = 0;
  std::size_t page_rows = 0;
  Duration latency{};
  bool notifications = false;
  bool slow_reaps = false;
};

}  // namespace muster::sim
