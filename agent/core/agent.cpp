#include "agent/core/agent.h"

#include "agent/core/admin/shutdown.h"
#include "agent/core/history/compactor.h"
#include "agent/core/jobs/claims.h"
#include "agent/core/jobs/jobs.h"
#include "agent/core/jobs/task_results.h"
#include "agent/core/keys/clock_recorder.h"
#include "agent/core/keys/keys.h"
#include "agent/core/keys/listings.h"
#include "agent/core/keys/sweeper.h"
#include "agent/core/locks/elections.h"
#include "agent/core/locks/locks.h"
#include "agent/core/nodes/container_sweeper.h"
#include "agent/core/nodes/nodes.h"
#include "agent/core/sessions/handshake.h"
#include "agent/core/sessions/reaper.h"
#include "agent/core/sync/call_scheduler.h"
#include "agent/core/sync/committer.h"
#include "agent/core/sync/rewind.h"
#include "agent/core/watches/watches.h"

namespace muster::core {

/// This is the whole wiring of the core. A part refers only to what its constructor is given, and that must exist
/// already, so nothing that it refers to is destroyed before it. Everything that flows the other way goes through a
/// Signal, which is safe in any order, or is an Operation in the pipeline, which the destructor drops first.
struct Agent::Parts {
  Parts(Settings its_settings, Environment its_environment, Instant now)
      : settings(std::move(its_settings)), environment(std::move(its_environment)), timers(now) {}
  ~Parts() { pipeline.clear(); }

  // support/
  const Settings settings;
  const Environment environment;
  Timers timers;
  DatabaseStatus database{timers};
  Clients clients;  // Any part may hold a request, which counts itself here.

  // model/ and commit/
  const AuthorPtr self = make_author("muster-agent", settings.host, settings.uid, settings.pid);
  Replica replica{environment};
  SessionTable session_table{replica};
  LockTable lock_table{replica};
  Pipeline pipeline{settings, environment, timers, database, replica};
  Quota quota{settings, database};
  const Common common{settings,      environment, timers,   database, replica,
                      session_table, lock_table,  pipeline, quota,    self};

  // sync/ and history/
  HeartbeatInterval interval;
  Connector connector{settings, environment, timers, database, interval};
  LogFollower follower{environment, database, replica, pipeline, connector, self};
  AgentMonitor monitor{common, connector};
  Heartbeats heartbeats{timers, database, replica, interval, connector, follower, monitor};
  Poller poller{timers, replica, follower};
  History history{common, follower};
  Committer committer{common, connector, follower, heartbeats};
  Compactor compactor{common, monitor, committer};
  // Heartbeats come first, since leases depend on them. The follower is next, since nothing else may run on a replica
  // that is behind. The poller is last, since a commit reads the log too.
  CallScheduler scheduler{
      timers, connector, poller, {&heartbeats, &follower, &history, &compactor, &committer, &poller}};

  // sessions/
  FailoverGuard guard{common, follower};
  Sessions sessions{common, connector, follower, guard, heartbeats, interval, clients};
  SessionHandshake handshake{common, history, sessions};
  SessionReaper reaper{common, monitor};

  // keys/, locks/ and watches/
  Snapshots snapshots{common};
  ExpiryTable expiries{common};
  Sweeper sweeper{common, expiries, monitor};
  ClockRecorder clock_recorder{common, expiries, monitor};
  Keys keys{common, sessions, expiries};
  Listings listings{common, snapshots, expiries, clients};
  Locks locks{common, guard, poller, sessions};
  Elections elections{common, poller, clients};
  Watches watches{common, poller, history, snapshots, clients};

  // jobs/
  JobTable job_table{timers, database, replica};
  JobCommitter job_committer{common, job_table, heartbeats};
  Jobs jobs{common, job_table, poller, clients};
  Claims claims{common, job_table, follower, poller, sessions};
  TaskResults task_results{common, job_table, sessions, job_committer};

  // nodes/
  Nodes nodes{common, heartbeats, poller, sessions, clients};
  ContainerSweeper container_sweeper{common, monitor};

  // admin/
  SilentSessions silent_sessions{common, monitor, heartbeats, sessions};
  SessionEnds session_ends{common};
  Admin admin{common, guard, heartbeats, silent_sessions, clients};
  Shutdown shutdown{common, heartbeats, sessions};
  const Subscription on_stopping = shutdown.dismissing.subscribe([this] {
    sweeper.stop();
    clock_recorder.record();
  });

  const Services services{settings, environment, timers,       database, clients,   handshake,
                          sessions, keys,        listings,     locks,    elections, watches,
                          jobs,     claims,      task_results, nodes,    admin,     shutdown.dismissing};
};

Agent::Agent(Settings settings, Environment environment, Instant now)
    : parts_(std::make_unique<Parts>(std::move(settings), std::move(environment), now)) {}

Agent::~Agent() = default;

const Services& Agent::services() { return parts_->services; }

void Agent::advance(Instant now) {
  parts_->timers.set_now(now);
  parts_->timers.run_due();
}

Instant Agent::next_wake() const {
  return std::min(parts_->timers.next(), finished() ? kNever : parts_->scheduler.next_due());
}

const Call* Agent::next_call() { return finished() ? nullptr : parts_->scheduler.next_call(); }

void Agent::answered(Answer answer) {
  // Once the pipeline has been dropped, the batch that this answer may be about is forgotten.
  if (parts_->shutdown.phase() != Shutdown::Phase::kGaveUp) parts_->scheduler.answered(std::move(answer));
}

void Agent::notified() { parts_->poller.notified(); }

void Agent::set_rules(std::vector<Rule> rules) {
  parts_->clients.access.rules = std::move(rules);
  parts_->clients.access.changed.emit();
}

void Agent::declare_restored(std::function<void()> done) {
  parts_->pipeline.after_sync([this, done = std::move(done)] {
    const Revision seen = beyond_lost_revisions(replica().revision(), parts_->database.now_ms());
    parts_->pipeline.submit_first([this, seen](Draft& draft) { plan_rewind(draft, seen, parts_->self); }, done);
  });
}

void Agent::shut_down() { parts_->shutdown.request(); }
bool Agent::stopping() const { return parts_->shutdown.phase() >= Shutdown::Phase::kCommitting; }
bool Agent::finished() const { return parts_->shutdown.finished(); }
bool Agent::failed() const { return parts_->connector.gave_up(); }

const Settings& Agent::settings() const { return parts_->settings; }
Status Agent::status() const { return parts_->admin.status(); }
const Replica& Agent::replica() const { return parts_->replica; }

Stats Agent::stats() const {
  Stats stats{.status = status(),
              .sessions = parts_->session_table.all().size(),
              .jobs_active = parts_->job_table.active().size(),
              .silent_agents = parts_->silent_sessions.silent_agents(),
              .sessions_ended = parts_->session_ends.counts(),
              .watches = parts_->watches.count(),
              .watch_lag = parts_->watches.lag()};
  for (const Contender& contender : parts_->lock_table.under("/")) {
    stats.locks_held += contender.held ? 1 : 0;
    if (!contender.record.value().empty()) continue;
    std::int64_t& longest_ms = contender.held ? stats.longest_hold_ms : stats.longest_wait_ms;
    longest_ms = std::max(longest_ms, parts_->database.now_ms() - contender.since_ms);
  }
  stats.lock_waiters = parts_->lock_table.contenders() - stats.locks_held;
  for (const auto& [type, submitted_ms, job] : parts_->job_table.active()) {
    stats.tasks_running += parts_->job_table.find(job)->running;
  }
  return stats;
}

}  // namespace muster::core
