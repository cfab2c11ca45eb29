#include "agent/core/sync/heartbeats.h"

namespace muster::core {

Heartbeats::Heartbeats(Timers& timers, DatabaseStatus& database, const Replica& replica,
                       const HeartbeatInterval& interval, Connector& connector, LogFollower& follower,
                       AgentMonitor& monitor)
    : timers_(timers),
      database_(database),
      replica_(replica),
      interval_(interval),
      connector_(connector),
      follower_(follower),
      monitor_(monitor),
      out_of_touch_(timers),
      subscriptions_{
          follower.advanced.subscribe([this] { confirm(); }), replica.reloaded.subscribe([this] { send_now(); }),
          // Between heartbeats the log's size is estimated, since it can grow by 100 MiB in a second.
          replica.updated.subscribe(
              [this](const Event& event, const Record&) { database_.log_bytes += event.record.bytes(); }),
          follower.rewound.subscribe([this] { renewed_at_.reset(); }), connector.disconnected.subscribe([this] {
            unconfirmed_.reset();
            send_now();
          })} {}

void Heartbeats::retire() {
  duty_ = Duty::kRetiring;
  send_now();
}

CallBody Heartbeats::start() {
  // During a load the follower has no use for events, so the heartbeat asks for those after any possible head.
  constexpr Revision kPastAnyHead = std::numeric_limits<Revision>::max() - 1;
  // An agent that is loading and does not claim to be in touch must hold up no job, and must not be taken for the
  // leader.
  const bool serving = duty_ == Duty::kServing && (database_.in_touch() || !follower_.loading());
  if (duty_ == Duty::kRetiring) duty_ = Duty::kLastSent;
  Heartbeat heartbeat{.after = follower_.loading() ? kPastAnyHead : follower_.begin_read(),
                      .heartbeat_count = connector_.next_heartbeat_count(),
                      .applied = serving ? replica_.revision() : kNotServing,
                      .only = urgency_ == Urgency::kNowWithRoster ? AgentId{} : monitor_.other_leader(),
                      .silent = monitor_.silences_to_record()};
  urgency_ = Urgency::kOnSchedule;
  sent_at_ = timers_.now();
  return heartbeat;
}

void Heartbeats::answered(const CallBody& call, Answer answer) {
  const auto& heartbeat = std::get<Heartbeat>(call);
  auto& result = std::get<HeartbeatResult>(answer);
  if (duty_ == Duty::kLastSent) duty_ = Duty::kOver;
  if (result.fenced) return connector_.rejoin();
  // An earlier heartbeat that is still unconfirmed is kept. It is nearer to being confirmed, and a replica that stays
  // behind would otherwise never confirm any.
  if (!unconfirmed_ && heartbeat.applied != kNotServing) unconfirmed_ = {sent_at_, result.log.head};
  if (follower_.loading()) return;

  follower_.note(result.log);
  monitor_.observe(result.agents, heartbeat.only, interval_.get());
  if (heartbeat.only == AgentId{}) {
    roster_ = {std::move(result.agents), result.log.head, result.log.now_ms, sent_at_};
  } else if (monitor_.is_leader()) {
    // This agent is taking over from the leader, which starts with a look at all the others.
    refresh_roster();
  }
  follower_.follow(std::move(result.log));
  database_.log_bytes = result.log_bytes;
  database_.least_capacity_bytes = result.least_capacity_bytes;
}

/// A heartbeat that has committed does not yet renew anything, since a reaper may have ended some of this agent's
/// sessions just before it. Such a reap is in the log at or before the head that the heartbeat saw. So the heartbeat
/// is confirmed once the replica has reached that head, when the reaped sessions are known to be over.
void Heartbeats::confirm() {
  if (!unconfirmed_ || follower_.loading() || !replica_.usable() || replica_.revision() < unconfirmed_->head) return;
  renewing.emit();
  renewed_at_ = unconfirmed_->sent_at;
  unconfirmed_.reset();
  if (timers_.now() >= *renewed_at_ + kOutOfTouchAfter) return;
  out_of_touch_.set(*renewed_at_ + kOutOfTouchAfter, [this] {
    if (database_.in_touch()) database_.set_problem("no heartbeat has committed for 5 s");
  });
  database_.set_problem({});
}

}  // namespace muster::core
