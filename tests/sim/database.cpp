#include "tests/sim/database.h"

#include "tests/sim/transcript.h"

namespace muster::sim {
namespace {

std::int64_t heartbeat_count_of(const core::Call& call) {
  if (const auto* join = std::get_if<core::Join>(&call.what)) return join->heartbeat_count;
  const auto* heartbeat = std::get_if<core::Heartbeat>(&call.what);
  return heartbeat != nullptr ? heartbeat->heartbeat_count : 0;
}

bool ended(const core::Answer& answer, core::Outcome outcome) {
  const auto* result = std::get_if<core::AppendResult>(&answer);
  return result != nullptr && result->outcome == outcome;
}

bool is_reap(const core::Call& call) {
  const auto* append = std::get_if<core::Append>(&call.what);
  if (append == nullptr) return false;
  return !append->expected_heartbeats.empty() || std::ranges::any_of(append->changes, [](const core::Event& change) {
    return change.action == core::Action::kDelete && change.record.author()->name == "muster-agent";
  });
}

}  // namespace

Database::Database(Scheduler& scheduler, const Scenario& scenario, Ledger& ledger,
                   std::function<void(const Moment&, const Moment&)> committed)
    : scheduler_(scheduler), scenario_(scenario), ledger_(ledger), committed_(std::move(committed)) {
  store_.notifications = scenario.notifications;
  store_.page_rows = [this] { return 1 + scheduler_.random.below(scenario_.page_rows); };
}

Duration Database::delay() { return scheduler_.random.up_to(mishap() ? kCallTimeout / 2 : scenario_.latency); }

void Database::call(Line& line, const core::Call& call) {
  if (std::holds_alternative<core::Join>(call.what)) line.restarts = restarts_;
  if (call.interests && scenario_.notifications) {
    listeners_[call.caller.agent] = &line;
  } else {
    listeners_.erase(call.caller.agent);
  }
  Duration transit = delay();
  // Chance alone would seldom put a heartbeat between a reaper's look and its commit.
  if (scenario_.slow_reaps && is_reap(call)) {
    transit = scheduler_.random.between(transit, kCallTimeout);
    slow_until_ = std::max(slow_until_, scheduler_.now() + transit);
  }
  scheduler_.after(transit, [this, &line, sent = std::make_shared<const core::Call>(call)] { arrive(line, sent); });
}

void Database::arrive(Line& line, const CallPtr& call) {
  if (obstructed(line, *call)) return;
  if (std::holds_alternative<core::Append>(call->what) && mishap()) {
    return depart(line, call, core::AppendResult{core::Outcome::kBusy});
  }
  if (mishap()) {
    // It lands before the agent has joined again, or after.
    const Duration lateness = scheduler_.random.up_to(scheduler_.random.pick({scenario_.latency, kCallTimeout}));
    scheduler_.after(lateness, [this, &line, call, restarts = restarts_] {
      if (restarts != restarts_) return;
      if (ended(apply(line, *call), core::Outcome::kCommitted)) scheduler_.count("commits after their failure");
    });
    return fail(line, delay(), "it may land later");
  }
  scheduler_.after(delay(), [this, &line, call, effect = apply(line, *call)] { depart(line, call, effect); });
}

void Database::depart(Line& line, const CallPtr& call, core::Answer effect) {
  if (obstructed(line, *call)) return;
  if (store_.needs_flush() && mishap()) {
    crash();
    return fail(line, delay(), "the server crashed");
  }
  if (mishap()) {
    if (ended(effect, core::Outcome::kCommitted)) scheduler_.count("lost commit replies");
    return fail(line, delay(), "the reply was lost");
  }
  core::Answer answer = store_.report(*call, std::move(effect));
  record_durable_events();
  scheduler_.after(delay(), [&line, answer = std::move(answer)]() mutable { line.answered(std::move(answer)); });
}

core::Answer Database::apply(Line& line, const core::Call& call) {
  store_.now_ms = base::to_ms(scheduler_.now().time_since_epoch() + skew_);
  const core::Revision head = store_.head();
  core::Answer effect = store_.apply(call);
  if (scheduler_.tracing()) scheduler_.trace("database: {} of {}: {}", render(call), line.name, render(effect));
  record_durable_events();

  const auto* heartbeat = std::get_if<core::HeartbeatResult>(&effect);
  const bool fenced = heartbeat != nullptr && heartbeat->fenced;
  // A call that lands after a later one renews nothing.
  if (Beat& last = beats_[call.caller.agent]; heartbeat_count_of(call) > last.count && !fenced) {
    last = {heartbeat_count_of(call), scheduler_.now()};
  }
  if (std::holds_alternative<core::Spool>(call.what)) scheduler_.count("spools");
  if (ended(effect, core::Outcome::kConflict)) scheduler_.count("conflicts");
  if (ended(effect, core::Outcome::kCommitted)) notify_others(line, head);
  pruned_ = std::max(pruned_, store_.oldest());
  return effect;
}

/// The ledger gets a commit only once it is durable, so the checks catch any agent that shows it sooner.
void Database::record_durable_events() {
  const Moment* before = &ledger_.head();
  for (const core::Event& event : store_.durable_log().subspan(recorded_events_)) {
    ++recorded_events_;
    if (scheduler_.tracing()) scheduler_.trace("database:   {}", render(event));
    ledger_.add(event);
    if (!event.last) continue;
    committed_(*before, ledger_.head());
    before = &ledger_.head();
  }
  if (before != &ledger_.head()) throw Violation("K2 atomic", "a batch ends inside a transaction");
}

void Database::notify_others(const Line& committer, core::Revision after) {
  for (const auto& [agent, line] : listeners_) {
    if (line == &committer || !store_.wakes(agent, after) || mishap()) continue;
    scheduler_.count("wake-ups");
    scheduler_.after(delay(), line->notified);
  }
}

bool Database::obstructed(Line& line, const core::Call& call) {
  if (line.restarts != restarts_) {
    fail(line, delay(), "the server restarted");
    return true;
  }
  const Cut& cut = cuts_[line.host];
  const bool reads = !core::can_write(call.what);
  if (scheduler_.now() >= cut.until || (cut.trouble == Trouble::kRefusesWrites && reads)) return false;
  fail(line, cut.trouble == Trouble::kHangs ? kCallTimeout : delay(), "out of reach");
  return true;
}

void Database::fail(Line& line, Duration delay, std::string_view why) {
  scheduler_.trace("database: a call of {} fails: {}", line.name, why);
  scheduler_.after(delay, [&line, why] { line.answered(core::Failure{std::string(why)}); });
}

void Database::cut(std::size_t host, Trouble trouble, Duration length) {
  cuts_[host] = {trouble, std::max(cuts_[host].until, scheduler_.now() + length)};
}

void Database::crash() {
  scheduler_.trace("FAULT: the database crashes");
  scheduler_.count("commits that a crash took back");
  ++restarts_;
  store_.crash();
}

void Database::restore(const MemoryStore& backup) {
  go_back_to(backup);
  ++ledger_.restores;
}

void Database::fail_over(const MemoryStore& standby) {
  go_back_to(standby);
  store_.fail_over();
}

void Database::go_back_to(const MemoryStore& state) {
  ++restarts_;
  store_ = state;
  store_.crash();
  recorded_events_ = store_.durable_log().size();
  ledger_.rewind(store_.head());
}

}  // namespace muster::sim
