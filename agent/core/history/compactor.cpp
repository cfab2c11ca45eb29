#include "agent/core/history/compactor.h"

#include <algorithm>

namespace muster::core {
namespace {

/// The row of a dead agent with no sessions stays for this long, for operators to see.
constexpr Duration kForgetAfter = 60s;
constexpr Duration kBusyInterval = 1s;
constexpr Duration kIdleInterval = 30s;
constexpr Duration kRetryAfterFailure = 5s;

}  // namespace

Compactor::Compactor(const Common& common, const AgentMonitor& monitor)
    : Common(common),
      monitor_(monitor),
      subscription_(monitor.observed.subscribe([this] { advance_clock(database_.now_ms()); })) {}

void Compactor::advance_clock(std::int64_t database_ms) {
  const Duration elapsed = timers_.now() - clock_advanced_at_;
  clock_advanced_at_ = timers_.now();
  // The extra hundredth lets it keep up with a clock that is merely a little fast.
  const std::int64_t allowed_ms = to_ms(elapsed + elapsed / 100) + 1;
  steady_clock_ms_ = std::min(database_ms, steady_clock_ms_.value_or(database_ms) + allowed_ms);
}

Instant Compactor::due() const {
  if (!monitor_.is_leader() || !steady_clock_ms_) return kNever;
  if (backlog_) return not_before_;
  const bool busy = compacted_revision_ != replica_.revision() || database_.log_bytes > keep_bytes();
  const Duration idle = std::clamp(settings_.event_retention / 4, kBusyInterval, kIdleInterval);
  return std::max(not_before_, last_started_at_ + (busy ? kBusyInterval : idle));
}

CallBody Compactor::start() {
  last_started_at_ = timers_.now();
  not_before_ = timers_.now() + kRetryAfterFailure;
  compacted_revision_ = replica_.revision();
  Compact compact{.cutoff_ms = *steady_clock_ms_ - to_ms(settings_.event_retention),
                  .keep_bytes = static_cast<std::int64_t>(keep_bytes())};
  for (const auto& [agent, observation] : monitor_.observations()) {
    if (monitor_.silence(observation) >= kForgetAfter && !session_table_.by_agent().contains(agent)) {
      compact.forget.push_back({agent, observation.heartbeat_count});
    }
  }
  return compact;
}

void Compactor::answered(const CallBody& /*call*/, Answer answer) {
  backlog_ = std::get<Compacted>(answer).more;
  // With a backlog it takes two thirds of the connection's time, which slows clients' writes until it has caught up.
  not_before_ = timers_.now() + (timers_.now() - last_started_at_) / 2;
}

}  // namespace muster::core
