#include "agent/core/sync/log_follower.h"

#include "agent/core/sync/rewind.h"

namespace muster::core {

LogFollower::LogFollower(const Environment& environment, DatabaseStatus& database, Replica& replica, Pipeline& pipeline,
                         Connector& connector, AuthorPtr self)
    : environment_(environment),
      database_(database),
      replica_(replica),
      pipeline_(pipeline),
      connector_(connector),
      self_(std::move(self)),
      subscriptions_{connector.disconnected.subscribe([this] { disconnected(); }),
                     connector.namespace_replaced.subscribe([this] {
                       begin_rewind();
                       start_load();
                     })} {}

Revision LogFollower::begin_read() {
  read_begun.emit();
  return received().revision;
}

void LogFollower::note(const LogPage& page) {
  database_.set_clock(page.now_ms);
  oldest_ = page.oldest;
  notifications_arrive_ = page.notifications;
}

void LogFollower::catch_up() {
  if (!loading()) state_ = State::kCatchingUp;
}

CallBody LogFollower::start() { return loading() ? loader_.next_call() : Read{begin_read()}; }

void LogFollower::answered(const CallBody& /*call*/, Answer answer) {
  if (const auto* records = std::get_if<RecordPage>(&answer)) return loader_.add(*records);
  auto& page = std::get<LogPage>(answer);
  if (!loading()) return follow(std::move(page));

  note(page);
  const ReplicaLoader::Progress progress = loader_.replay(page);
  if (progress == ReplicaLoader::Progress::kMustRestart) connector_.rejoin();
  if (progress == ReplicaLoader::Progress::kFinished) finish_load();
}

void LogFollower::follow(LogPage page) { follow_after(received(), std::move(page)); }

void LogFollower::follow_after(Position after, LogPage page) {
  if (!check_continuity(after, page)) return;
  apply(std::move(page.events));
  state_ = page.more ? State::kCatchingUp : State::kCurrent;
  if (!page.more) pipeline_.settle_batch();
  advanced.emit();
}

void LogFollower::follow(Position base, AppendResult result) {
  if (result.outcome != Outcome::kCommitted) return follow_after(base, std::move(result.log));
  if (!check_continuity(base, result.log)) return;
  apply(std::move(result.log.events));
  // If the page was cut short, the reads that follow will come to the batch.
  state_ = result.log.more ? State::kCatchingUp : State::kCurrent;
  if (!result.log.more) pipeline_.committed(result.first, result.commit_ms);
  advanced.emit();
}

/// Says whether the page continues the log that this agent has applied, which means that the log still has the entry
/// `after` with the same batch id. If it does not, this starts whatever will put the replica right.
bool LogFollower::check_continuity(Position after, const LogPage& page) {
  note(page);
  const bool pruned = after.revision < page.oldest;
  const bool same_history = after.revision == 0 || page.start_batch == after.batch;
  const bool diverged = page.head < received().revision || (!pruned && !same_history);
  if (!diverged && !pruned) return true;
  if (!diverged && received().revision >= page.oldest) {
    // Only the batch's base is gone, and the replica has moved on since.
    catch_up();
    return false;
  }
  // A pruned log cannot show whether a failover lost anything, so the agent must assume that it did.
  if (diverged || has_unseen_failover()) {
    lost_writes();
  } else {
    environment_.warn("events that this agent had not read were pruned; reloading");
    pipeline_.abandon();
  }
  start_load();
  connector_.rejoin();
  return false;
}

void LogFollower::apply(std::vector<Event> events) {
  for (Event& event : events) {
    if (event.record.revision() <= received().revision) continue;
    // The agent's own batch comes this way when the answer to its Append was lost or cut short.
    if (pipeline_.awaits(event.batch)) {
      pipeline_.committed(event.record.revision(), event.record.time_ms());
      continue;
    }
    if (event.action == Action::kDelete && event.record.kind() == Kind::kPart) {
      // A job's commit deletes its staged rows and then brings the same bytes as keys. This avoids holding both.
      replica_.discard_value(Kind::kPart, event.record.key());
      discarded_values_ = true;
    }
    partial_.push_back(std::move(event));
    if (!partial_.back().last) continue;
    replica_.apply(partial_);
    partial_ = std::vector<Event>();
    discarded_values_ = false;
  }
}

void LogFollower::start_load() {
  state_ = State::kLoading;
  loader_ = {};
}

void LogFollower::finish_load() {
  // A load does not pass through the old replica's position, so after a failover the agent must assume a loss.
  if (replica_.usable() && (loader_.position.revision < replica_.revision() || has_unseen_failover())) lost_writes();
  state_ = State::kCurrent;
  replica_.set_usable(!recovering_);
  replica_.replace(std::move(loader_.records), loader_.position);
  // After a loss, the replica is usable once revisions have jumped ahead of all that clients saw. For a rewind, this
  // operation makes the jump. For a failover it is empty and only waits: FailoverGuard hears `advanced` below, and its
  // own `submit_first` puts the jump in front of this one.
  if (recovering_) {
    pipeline_.submit_first(
        [this](Draft& draft) {
          if (lost_) plan_rewind(draft, *lost_, self_);
        },
        [this] {
          lost_.reset();
          recovering_ = false;
          replica_.set_usable(true);
        });
  }
  advanced.emit();
}

bool LogFollower::has_unseen_failover() const { return database_.failovers > replica_.latest_failover().number; }

void LogFollower::lost_writes() {
  if (lost_ || !has_unseen_failover()) return begin_rewind();
  environment_.warn(
      "the database has failed over and has lost writes that it had acknowledged; ending the sessions and "
      "resetting the watches that saw them");
  pipeline_.abandon();
  replica_.set_usable(false);
  recovering_ = true;
  failed_over.emit();
}

void LogFollower::begin_rewind() {
  environment_.warn(
      "the database has lost writes that it had acknowledged, as after a restore or a failover; ending every session "
      "and resetting every watch");
  lost_ = std::max(lost_.value_or(0), received().revision);
  pipeline_.abandon();
  replica_.set_usable(false);
  recovering_ = true;
  rewound.emit();
}

void LogFollower::disconnected() {
  partial_ = std::vector<Event>();
  pipeline_.disconnected();
  // The next server may lack the transaction that was being read, and then the discarded values are needed again.
  if (discarded_values_) pipeline_.abandon();
  if (loading() || discarded_values_) start_load();
  discarded_values_ = false;
  catch_up();
}

}  // namespace muster::core
