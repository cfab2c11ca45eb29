#include "agent/core/link.h"

#include <algorithm>

#include "agent/core/rewind.h"

namespace muster::core {
namespace {

constexpr Duration kFirstJoinBackoff = 10ms;
constexpr Duration kFirstBusyBackoff = 250us;
constexpr Duration kMaxBusyBackoff = 16ms;
constexpr Duration kFastestPoll = 2ms;
constexpr Duration kSlowestPoll = 50ms;
/// Listening goes on this long after the last watcher or waiter, since another is likely.
constexpr Duration kListenLinger = 10s;
/// For a heartbeat that wants no events.
constexpr Revision kPastAnyHead = std::numeric_limits<Revision>::max() - 1;

}  // namespace

Link::Link(Context& context, Pipeline& pipeline, History& history, Janitor& janitor, Listener listener)
    : context_(context), pipeline_(pipeline), history_(history), janitor_(janitor), listener_(std::move(listener)) {
  problem_ = "the agent is still starting";
  pipeline_.set_problem(problem_);
}

const Call* Link::next_call() {
  if (call_ || fatal_) return nullptr;
  const Purpose last = std::exchange(purpose_, Purpose::kFollow);
  std::optional<What> what = choose();
  if (!what && joined_) {
    // Slow readers and writers take turns.
    const bool history_first = last != Purpose::kHistory || !pipeline_.has_work();
    if (const std::optional<Read> read = history_.wanted(); read && history_first && !lost_) {
      purpose_ = Purpose::kHistory;
      what = *read;
    } else {
      what = choose_work();
    }
  }
  if (!what) return nullptr;

  if (context_.interest > 0) interested_at_ = context_.now;
  listening_ = context_.interest > 0 || (listening_ && context_.now < interested_at_ + kListenLinger);
  if (purpose_ != Purpose::kHistory && !std::holds_alternative<Compact>(*what) &&
      !std::holds_alternative<Spool>(*what)) {
    notified_ = false;
    read_at_ = context_.now;
  }
  asked_after_ = received();
  call_sent_ = context_.now;
  call_ = Call{{context_.settings.agent, epoch_}, listening_, std::move(*what)};
  return &*call_;
}

/// What must come before any client's work.
std::optional<Link::What> Link::choose() {
  if (!joined_) {
    if (context_.now < join_due_) return std::nullopt;
    ++epoch_;
    return Join{context_.make_id<RegistryId>(), ++beat_, context_.settings.host, context_.settings.pid,
                MUSTER_VERSION_TEXT};
  }
  // A heartbeat that took longer than its interval must not leave room for nothing else.
  const bool just_beat = beat_sent_ == call_sent_ && context_.now > call_sent_;
  const bool other_work = load_ || behind_ || pipeline_.has_work();
  if (context_.now >= beat_due() && (!just_beat || !other_work || roster_wanted_)) return begin_heartbeat();
  if (load_ && load_->scan) return *load_->scan;
  if (load_ || behind_) return Read{received().revision};
  return std::nullopt;
}

std::optional<Link::What> Link::choose_work() {
  if (context_.now >= janitor_.tidy_due()) return janitor_.begin_tidy();
  if (pipeline_.has_work() && context_.now >= batch_due_) {
    purpose_ = Purpose::kBatch;
    return std::visit([](auto&& step) { return What(std::forward<decltype(step)>(step)); }, pipeline_.next_step());
  }
  if (context_.now >= poll_due()) return Read{received().revision};
  return std::nullopt;
}

Instant Link::next_due() const {
  if (call_ || fatal_) return kNever;
  if (!joined_) return join_due_;
  if (history_.wanted() && !lost_) return context_.now;
  return std::min({beat_due(), poll_due(), janitor_.tidy_due(), pipeline_.has_work() ? batch_due_ : kNever});
}

Instant Link::beat_due() const {
  return beat_sent_ && !roster_wanted_ ? *beat_sent_ + listener_.interval() : Instant{};
}

Instant Link::poll_due() const {
  if (context_.interest == 0) return kNever;
  if (notified_ || !listening_) return Instant{};
  if (notifications_arrive_) return kNever;
  return read_at_ + std::clamp((read_at_ - active_at_) / 4, kFastestPoll, kSlowestPoll);
}

Heartbeat Link::begin_heartbeat() {
  beat_sent_ = context_.now;
  return {.after = load_ ? kPastAnyHead : received().revision,
          .heartbeat_count = ++beat_,
          .applied = retiring_ ? kRetired : context_.replica.revision(),
          .only = std::exchange(roster_wanted_, false) ? AgentId{} : janitor_.senior()};
}

void Link::retire() {
  retiring_ = true;
  beat_now();
}

Position Link::received() const {
  if (load_) return load_->position;
  return partial_.empty() ? context_.replica.position() : partial_.back().position();
}

void Link::answered(Answer answer) {
  const Call call = *std::exchange(call_, std::nullopt);
  if (const auto* failure = std::get_if<Failure>(&answer)) return failed(*failure);
  if (const auto* page = std::get_if<RecordPage>(&answer)) return scanned(*page);
  if (std::holds_alternative<Spooled>(answer)) return;
  if (const auto* compacted = std::get_if<Compacted>(&answer)) return janitor_.tidied(compacted->more);
  if (const auto* result = std::get_if<Joined>(&answer)) return joined(*result);

  if (auto* heartbeat = std::get_if<HeartbeatResult>(&answer)) {
    note(heartbeat->log);
    heard(std::get<Heartbeat>(call.what), std::move(*heartbeat));
  } else if (auto* result = std::get_if<AppendResult>(&answer)) {
    note(result->log);
    appended(std::get<Append>(call.what), std::move(*result));
  } else {
    note(std::get<LogPage>(answer));
    was_read(std::get<Read>(call.what), std::get<LogPage>(std::move(answer)));
  }
  confirm_beat();
}

void Link::note(const LogPage& page) {
  database_ms_ = page.now_ms;
  database_ms_at_ = context_.now;
  history_.pruned_below(page.oldest);
  notifications_arrive_ = page.notifications;
}

void Link::was_read(const Read& read, LogPage page) {
  if (purpose_ == Purpose::kHistory) {
    // A log that ends before the replica has been rewound, and a Read of the head will find that out.
    behind_ = page.head < context_.replica.revision();
    if (!behind_) history_.fetched(read.after, std::move(page));
  } else if (load_) {
    replay(page);
  } else {
    follow(asked_after_, std::move(page));
  }
}

void Link::failed(const Failure& failure) {
  fatal_ = failure.fatal;
  rejoin();
  join_due_ = context_.now + join_backoff_;
  join_backoff_ = std::min(std::max(2 * join_backoff_, kFirstJoinBackoff), listener_.interval());
  set_problem(failure.message);
}

void Link::rejoin() {
  joined_ = false;
  load_.reset();
  partial_.clear();
  unconfirmed_.reset();
  pipeline_.interrupted();
  janitor_.interrupted();
}

void Link::joined(const Joined& result) {
  note({.oldest = result.oldest, .now_ms = result.now_ms});
  if (registry_ != RegistryId{} && registry_ != result.registry) rewind();
  registry_ = result.registry;
  joined_ = true;
  behind_ = true;
  beat_sent_.reset();
  if (reload_) load_ = Load{};
}

void Link::scanned(const RecordPage& page) {
  if (load_->checkpoints.empty()) load_->position = page.checkpoint;
  load_->checkpoints.push_back(page.checkpoint);
  for (const Record& record : page.records) load_->records.apply(record, Action::kAdd);
  load_->scan.reset();
  if (page.more) load_->scan = Scan{page.records.back().kind(), std::string(page.records.back().key())};
}

void Link::replay(const LogPage& tail) {
  Position& position = load_->position;
  if (position.revision < tail.oldest || position.revision > tail.head || position.batch != tail.start_batch)
    return rejoin();
  std::erase(load_->checkpoints, position);
  for (const Event& event : tail.events) {
    load_->records.apply(event.record, event.action);
    position = event.position();
    std::erase(load_->checkpoints, position);
  }
  if (tail.more) return;
  // Such a page came from a stale standby, or from before a restore, so this log does not put its records right.
  if (!load_->checkpoints.empty()) return rejoin();

  Load load = *std::exchange(load_, std::nullopt);
  if (!lost_ && load.position.revision < context_.replica.revision()) rewind();
  reload_ = false;
  behind_ = false;
  context_.replica.replace(std::move(load.records), load.position);
  if (lost_) {
    mark_rewind(*lost_, [this] {
      lost_.reset();
      pipeline_.set_rewinding(false);
    });
  }
}

void Link::heard(const Heartbeat& heartbeat, HeartbeatResult result) {
  LogPage& tail = result.log;
  retired_ = heartbeat.applied == kRetired;
  if (result.fenced) return rejoin();
  // An earlier one that is still unconfirmed is nearer to being so, and a replica that stays behind needs that.
  if (!unconfirmed_) unconfirmed_ = Beat{call_sent_, tail.head};
  if (load_) return;
  janitor_.heard(result, heartbeat.only, listener_.interval());
  // Taking over from the agent on duty starts with a look at all the others.
  if (heartbeat.only != AgentId{} && janitor_.senior() == AgentId{}) refresh_roster();
  if (heartbeat.only == AgentId{}) roster_ = {result.agents, tail.head, tail.now_ms, call_sent_};
  follow(asked_after_, std::move(tail));
}

void Link::confirm_beat() {
  if (!unconfirmed_ || reload_ || lost_ || context_.replica.revision() < unconfirmed_->head) return;
  renewed_ = std::exchange(unconfirmed_, std::nullopt)->sent;
  join_backoff_ = {};
  if (context_.now >= *renewed_ + kStaleAfter) return;
  staleness_.set(*renewed_ + kStaleAfter, [this] {
    if (in_touch_) set_problem("no heartbeat has committed for 5 s");
  });
  set_problem({});
}

void Link::appended(const Append& append, AppendResult result) {
  LogPage& tail = result.log;
  const bool busy = result.outcome == Outcome::kBusy;
  busy_backoff_ = busy ? std::clamp(2 * busy_backoff_, kFirstBusyBackoff, kMaxBusyBackoff) : Duration{};
  batch_due_ = context_.now + busy_backoff_;
  if (result.outcome == Outcome::kConflict) pipeline_.beaten();

  if (result.outcome != Outcome::kCommitted) {
    pipeline_.caught_up();
    if (result.outcome == Outcome::kFenced) return rejoin();
    // If the reason was a reap that lost to a heartbeat, only another heartbeat shows that.
    if (!append.expected_heartbeats.empty() && !busy) beat_now();
    return follow(append.base, std::move(tail));
  }
  if (!continues(append.base, tail)) return;
  absorb(std::move(tail.events));
  // If the page was cut short, the batch is settled when the following reads come to it.
  behind_ = tail.more;
  if (behind_) return;
  active_at_ = context_.now;
  pipeline_.settle(result.first, result.commit_ms);
  notified_ = notified_ || tail.head > context_.replica.revision();
}

void Link::follow(Position after, LogPage tail) {
  if (!continues(after, tail)) return;
  absorb(std::move(tail.events));
  behind_ = tail.more;
  if (!behind_) pipeline_.caught_up();
}

/// Whether the log still has the entry `after`. If not, begins a reload.
bool Link::continues(Position after, const LogPage& tail) {
  const bool pruned = after.revision < tail.oldest;
  const bool same = after.revision == 0 || tail.start_batch == after.batch;
  if (tail.head < received().revision || (!pruned && !same)) {
    rewind();
  } else if (pruned && received().revision >= tail.oldest) {
    // Only the batch's base is gone, and the replica has moved on since.
    behind_ = true;
    return false;
  } else if (pruned) {
    context_.environment.log(Severity::kWarning, "events that this agent had not read were pruned; reloading");
    pipeline_.abandon();
    reload_ = true;
  } else {
    return true;
  }
  rejoin();
  return false;
}

void Link::absorb(std::vector<Event> events) {
  for (Event& event : events) {
    if (event.record.revision() <= received().revision) continue;
    active_at_ = context_.now;
    if (pipeline_.awaits(event.batch)) {
      pipeline_.settle(event.record.revision(), event.record.time_ms());
      continue;
    }
    partial_.push_back(std::move(event));
    if (!partial_.back().last) continue;
    for (const Event& part : partial_) context_.replica.apply(part);
    partial_.clear();
  }
}

void Link::rewind() {
  context_.environment.log(Severity::kWarning,
                           "the database has lost writes that it had acknowledged, as after a restore or a failover; "
                           "ending every session and resetting every watch");
  lost_ = std::max(lost_.value_or(0), received().revision);
  reload_ = true;
  renewed_.reset();
  pipeline_.abandon();
  pipeline_.set_rewinding(true);
  listener_.rewound();
}

void Link::mark_rewind(Revision seen, std::function<void()> done) {
  pipeline_.submit_first(make_rewind(context_, seen, std::move(done)));
}

void Link::set_problem(std::string problem) {
  if (problem == problem_) return;
  problem_ = problem;
  pipeline_.set_problem(std::move(problem));
  if (in_touch_ == problem_.empty()) return;
  in_touch_ = problem_.empty();
  listener_.touch_changed();
}

}  // namespace muster::core
