#include "agent/core/history/compactor.h"

#include <algorithm>

namespace muster::core {
namespace {

/// The row of a dead agent with no sessions stays for this long, for operators to see.
constexpr Duration kForgetAfter = 60s;
constexpr Duration kBusyInterval = 1s;
constexpr Duration kIdleInterval = 30s;
constexpr Duration kRetryAfterFailure = 5s;
/// A small step takes about 10 µs for an event, and should have a third of the connection's time.
constexpr Duration kTimePerEvent = 30us;
constexpr std::int64_t kSmallestStep = 128;

}  // namespace

Compactor::Compactor(const Common& common, const AgentMonitor& monitor, const Committer& committer)
    : Common(common),
      monitor_(monitor),
      committer_(committer),
      subscriptions_{monitor.observed.subscribe([this] { advance_clock(database_.now_ms()); }),
                     replica_.updated.subscribe([this](const Event& event, const Record&) {
                       written_ += 1 + static_cast<std::int64_t>(event.record.bytes() / base::kKiB);
                     })} {}

void Compactor::advance_clock(std::int64_t database_ms) {
  const Duration elapsed = timers_.now() - clock_advanced_at_;
  clock_advanced_at_ = timers_.now();
  // The extra hundredth lets it keep up with a clock that is merely a little fast.
  const std::int64_t allowed_ms = to_ms(elapsed + elapsed / 100) + 1;
  steady_clock_ms_ = std::min(database_ms, steady_clock_ms_.value_or(database_ms) + allowed_ms);
}

/// A step is a commit too. Where commits are slow, it takes on more, so that it is still worth one.
std::int64_t Compactor::small_step() const {
  return std::max<std::int64_t>(kSmallestStep, 12 * committer_.commit_time() / kTimePerEvent);
}

bool Compactor::is_far_behind() const { return std::max(written_, stepped_) * kTimePerEvent >= kBusyInterval; }

Instant Compactor::due() const {
  if (!monitor_.is_leader() || !steady_clock_ms_) return kNever;
  if (backlog_) return not_before_;
  const bool busy = written_ > 0 || database_.log_bytes > keep_bytes();
  const Duration idle = std::clamp(settings_.event_retention / 4, kBusyInterval, kIdleInterval);
  Instant due = last_started_at_ + (busy ? kBusyInterval : idle);
  // Writes that come too fast for small steps keep putting this off.
  if (written_ >= small_step()) due = std::min(due, last_ended_at_ + written_ * kTimePerEvent);
  return std::max(not_before_, due);
}

CallBody Compactor::start() {
  last_started_at_ = timers_.now();
  not_before_ = timers_.now() + kRetryAfterFailure;
  // The cutoff moves with each step, and not only with each heartbeat, so that pruning too comes a little at a time.
  const std::int64_t now_ms = *steady_clock_ms_ + to_ms(timers_.now() - clock_advanced_at_);
  Compact compact{.cutoff_ms = now_ms - to_ms(settings_.event_retention),
                  .keep_bytes = static_cast<std::int64_t>(keep_bytes())};
  if (!is_far_behind()) compact.max_events = 4 * small_step();
  for (const auto& [agent, observation] : monitor_.observations()) {
    if (monitor_.silence(observation) >= kForgetAfter && !session_table_.by_agent().contains(agent)) {
      compact.forget.push_back({agent, observation.heartbeat_count});
    }
  }
  return compact;
}

void Compactor::answered(const CallBody& call, Answer answer) {
  last_ended_at_ = timers_.now();
  const Duration took = last_ended_at_ - last_started_at_;
  backlog_ = std::get<Compacted>(answer).more;
  // It takes a third of the connection's time, or half while it has a backlog. Far behind, it takes two thirds, which
  // slows clients' writes until it has caught up.
  const Duration pause = backlog_ ? took : 2 * took;
  not_before_ = last_ended_at_ + (is_far_behind() ? took / 2 : pause);
  if (!is_far_behind()) stepped_ += std::get<Compact>(call).max_events;
  if (!backlog_) written_ = stepped_ = 0;
}

}  // namespace muster::core
