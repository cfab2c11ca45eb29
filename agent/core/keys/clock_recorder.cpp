#include "agent/core/keys/clock_recorder.h"

#include <algorithm>

namespace muster::core {
namespace {

constexpr Duration kRecordInterval = 30s;
/// Short-lived agents can leave many clocks behind. The marker then comes less often, to cost the log no more.
constexpr Duration kIntervalForEachClock = 50ms;
/// This keeps the marker at about 1 MiB. It has the oldest agents' clocks, which have the most to lose.
constexpr std::size_t kMaxRecordedClocks = 30'000;

}  // namespace

ClockRecorder::ClockRecorder(const Common& common, const ExpiryTable& table, const AgentMonitor& monitor)
    : Common(common),
      table_(table),
      monitor_(monitor),
      recorded_at_(timers_.now()),
      subscription_(monitor.observed.subscribe([this] { record_if_due(); })) {}

void ClockRecorder::record_if_due() {
  const auto peers = std::ranges::count_if(
      monitor_.observations(), [](const auto& entry) { return entry.second.moved && entry.second.serving; });
  const Duration interval = std::max(kRecordInterval, kIntervalForEachClock * std::ssize(table_.clocks()));
  // An agent that has just given way to a newcomer still knows more than that one does.
  if (was_leader_ && (peers > peers_ || timers_.now() >= recorded_at_ + interval)) record();
  was_leader_ = monitor_.is_leader();
  peers_ = peers;
}

void ClockRecorder::record() {
  recorded_at_ = timers_.now();
  if (table_.clocks().empty() || !database_.in_touch()) return;
  pipeline_.submit([this](Draft& draft) {
    ClockReadings clocks = table_.readings();
    clocks.readings.resize(std::min(clocks.readings.size(), kMaxRecordedClocks));
    draft.put(make_clocks_marker(clocks, self_), draft.get(Kind::kMarker, kClocksKey));
  });
}

}  // namespace muster::core
