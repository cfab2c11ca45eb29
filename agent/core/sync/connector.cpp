#include "agent/core/sync/connector.h"

namespace muster::core {

Connector::Connector(const Settings& settings, const Environment& environment, const Timers& timers,
                     DatabaseStatus& database, const HeartbeatInterval& interval)
    : settings_(settings), environment_(environment), timers_(timers), database_(database), interval_(interval) {}

void Connector::rejoin() {
  state_ = State::kDisconnected;
  disconnected.emit();
}

void Connector::failed(const Failure& failure) {
  constexpr Duration kFirstBackoff = 10ms;
  constexpr Duration kLongestBackoff = 30s;
  // The back-off starts again only once a connection has lasted, since a Join can succeed where every write fails.
  constexpr Duration kHealthyAfter = 2s;
  rejoin();
  if (failure.fatal) state_ = State::kGaveUp;
  if (timers_.now() > retry_at_ + kHealthyAfter) backoff_ = {};
  retry_at_ = timers_.now() + backoff_;
  backoff_ = failure.lasting ? std::clamp<Duration>(2 * backoff_, 1s, kLongestBackoff)
                             : std::min(std::max(2 * backoff_, kFirstBackoff), interval_.get());
  database_.set_problem(failure.message);
}

CallBody Connector::start() {
  ++epoch_;
  return Join{environment_.make_id<RegistryId>(),
              next_heartbeat_count(),
              settings_.host,
              settings_.pid,
              MUSTER_VERSION_TEXT,
              static_cast<std::int64_t>(settings_.capacity_bytes())};
}

void Connector::answered(const CallBody& /*call*/, Answer answer) {
  auto& joined = std::get<Joined>(answer);
  database_.failovers = joined.failovers;
  if (database_.registry != RegistryId{} && database_.registry != joined.registry) namespace_replaced.emit();
  database_.registry = joined.registry;
  database_.accepted_risks = std::move(joined.accepted_risks);
  database_.set_clock(joined.now_ms);
  state_ = State::kJoined;
  connected.emit();
}

}  // namespace muster::core
