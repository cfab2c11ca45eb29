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
  rejoin();
  if (failure.fatal) state_ = State::kGaveUp;
  if (database_.in_touch()) backoff_ = {};
  retry_at_ = timers_.now() + backoff_;
  backoff_ = std::min(std::max(2 * backoff_, kFirstBackoff), interval_.get());
  database_.set_problem(failure.message);
}

CallBody Connector::start() {
  ++epoch_;
  return Join{environment_.make_id<RegistryId>(), next_heartbeat_count(), settings_.host, settings_.pid,
              MUSTER_VERSION_TEXT};
}

void Connector::answered(const CallBody& /*call*/, Answer answer) {
  auto& joined = std::get<Joined>(answer);
  if (database_.registry != RegistryId{} && database_.registry != joined.registry) namespace_replaced.emit();
  database_.registry = joined.registry;
  database_.accepted_risks = std::move(joined.accepted_risks);
  database_.set_clock(joined.now_ms);
  state_ = State::kJoined;
}

}  // namespace muster::core
