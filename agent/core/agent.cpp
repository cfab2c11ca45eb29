#include "agent/core/agent.h"

#include "agent/core/admin.h"
#include "agent/core/gateway.h"
#include "agent/core/greeter.h"
#include "agent/core/jobs/claims.h"
#include "agent/core/jobs/jobs.h"
#include "agent/core/jobs/reports.h"
#include "agent/core/keys.h"
#include "agent/core/listings.h"
#include "agent/core/locks.h"
#include "agent/core/watches.h"

namespace muster::core {
namespace {

/// How long what is pending may take to commit when the agent shuts down.
constexpr Duration kShutdownPatience = 3s;
/// Far more than can have been written since any backup.
constexpr Revision kRestoreJump = 1'000'000'000'000;

}  // namespace

struct Agent::Parts {
  Parts(Settings settings, Environment environment, Instant now)
      : context{.settings = std::move(settings), .environment = std::move(environment), .now = now} {
    context.self = make_author("muster-agent", context.settings.host, context.settings.uid, context.settings.pid);
    // The tables come first, since the others read them.
    for (Observer* observer : std::initializer_list<Observer*>{&history, &session_table, &janitor, &sessions,
                                                               &lock_table, &leaders, &watches, &job_table, &claims}) {
      context.replica.observe(*observer);
    }
    for (ConnectionObserver* observer :
         std::initializer_list<ConnectionObserver*>{&sessions, &leaders, &watches, &listings, &jobs}) {
      gateway.observe(*observer);
    }
    sessions.observe(locks);
    sessions.observe(claims);
    sessions.report_progress([this](const Connection& connection) { return watches.progress(connection); });
    lock_table.listen({.granted = [this](const Record& record) { locks.granted(record); },
                       .changed = [this](std::string_view lock) { leaders.changed(lock); }});
  }

  void stop_when_clients_have_left() {
    if (!link.in_touch() || context.now >= *stop_asked + sessions.stop_delay()) return stop();
    patience.set(context.now + 10ms, [this] { stop_when_clients_have_left(); });
  }

  void stop() {
    if (std::exchange(shutting_down, true)) return;
    gateway.dismiss_all("the agent is shutting down");
    link.retire();
    patience.set(context.now + (link.in_touch() ? kShutdownPatience : Duration{}), [this] {
      out_of_patience = true;
      pipeline.stop();
    });
  }

  Context context;
  Router router;
  Gateway gateway{context, router, pipeline};
  Snapshots snapshots{context.replica};
  SessionTable session_table{context.replica};
  LockTable lock_table{context.replica};
  Pipeline pipeline{context};
  History history{context};
  Janitor janitor{context, pipeline, session_table};
  Link link{context,
            pipeline,
            history,
            janitor,
            {.touch_changed = [this] { sessions.touch_changed(); },
             .rewound = [this] { sessions.rewound(); },
             .interval = [this] { return sessions.heartbeat_interval(); }}};
  Sessions sessions{
      context, router,        pipeline,
      link,    session_table, [this](Connection& to, std::string reason) { gateway.dismiss(to, std::move(reason)); }};
  JobTable job_table{context, [this] { return link.database_ms(); }};
  Greeter greeter{context, router, pipeline, link, history, sessions, session_table, job_table};
  Keys keys{context, router, pipeline, sessions, lock_table};
  Listings listings{context, router, pipeline, snapshots};
  Locks locks{context, router, pipeline, sessions, lock_table};
  Leaders leaders{context, router, pipeline, lock_table};
  Watches watches{context, router, pipeline, history, snapshots, leaders};
  Carrier carrier{context, pipeline, link, job_table};
  Jobs jobs{context, router, pipeline, job_table};
  Claims claims{context, router, pipeline, sessions, job_table};
  Reports reports{context, router, pipeline, sessions, job_table, carrier};
  Admin admin{context, router, pipeline, link, session_table, gateway.clients()};

  std::optional<Instant> stop_asked;
  bool shutting_down = false;
  bool out_of_patience = false;
  Timer patience{context.timers};
};

Agent::Agent(Settings settings, Environment environment, Instant now)
    : parts_(std::make_unique<Parts>(std::move(settings), std::move(environment), now)) {}

Agent::~Agent() = default;

void Agent::advance(Instant now) {
  parts_->context.now = now;
  parts_->context.timers.set_now(now);
  parts_->context.timers.run_due();
}

Instant Agent::next_wake() const {
  return std::min(parts_->context.timers.next(), finished() ? kNever : parts_->link.next_due());
}

ConnectionId Agent::accept(Peer peer) { return parts_->gateway.accept(std::move(peer)); }
void Agent::receive(ConnectionId id, std::string_view bytes) { parts_->gateway.receive(id, bytes); }
void Agent::sent(ConnectionId id, std::size_t bytes) { parts_->gateway.sent(id, bytes); }
void Agent::closed(ConnectionId id, bool by_client) { parts_->gateway.closed(id, by_client); }
std::vector<ConnectionId> Agent::take_touched() { return parts_->gateway.take_touched(); }
Traffic Agent::traffic(ConnectionId id) { return parts_->gateway.traffic(id); }

const Call* Agent::next_call() { return finished() ? nullptr : parts_->link.next_call(); }

void Agent::answered(Answer answer) {
  // Once the pipeline is stopped, the batch that this may be about is forgotten.
  if (!parts_->out_of_patience) parts_->link.answered(std::move(answer));
}

void Agent::notified() { parts_->link.notified(); }

void Agent::set_rules(std::vector<Rule> rules) {
  parts_->context.access = Access(std::move(rules));
  parts_->watches.rules_changed();
  parts_->leaders.rules_changed();
}

void Agent::declare_restored(std::function<void()> done) {
  parts_->pipeline.after_sync(
      [this, done = std::move(done)] { parts_->link.mark_rewind(replica().revision() + kRestoreJump, done); });
}

void Agent::shut_down() {
  Parts& parts = *parts_;
  if (parts.stop_asked) return parts.stop();
  parts.stop_asked = parts.context.now;
  parts.stop_when_clients_have_left();
}

bool Agent::stopping() const { return parts_->shutting_down; }
bool Agent::finished() const { return parts_->out_of_patience || (parts_->link.retired() && parts_->pipeline.idle()); }

bool Agent::failed() const { return parts_->link.fatal(); }

wire::StatusReply Agent::status() const { return parts_->admin.status(); }
const Replica& Agent::replica() const { return parts_->context.replica; }

Stats Agent::stats() const {
  Stats stats{.status = status(), .watches = parts_->watches.count(), .watch_lag = parts_->watches.lag()};
  for (const auto& [agent, sessions] : parts_->session_table.by_agent()) stats.sessions += sessions.size();
  for (const Contender& contender : parts_->lock_table.under("/"))
    ++(contender.held ? stats.locks_held : stats.lock_waiters);
  for (const auto& [type, submitted_ms, job] : parts_->job_table.active()) {
    ++stats.jobs_active;
    stats.tasks_running += parts_->job_table.find(job)->running;
  }
  return stats;
}

}  // namespace muster::core
