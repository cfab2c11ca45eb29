#include "agent/core/commit/pipeline.h"

#include <algorithm>
#include <array>

namespace muster::core {
namespace {

/// Deadlines are checked together, at most this often.
constexpr Duration kDeadlineStep = 10ms;
/// This bounds how long planning or applying a batch keeps the agent from everything else.
constexpr std::size_t kMaxBatchOperations = 4096;

/// How long other agents must wait if the batch conflicts: long enough to plan it and send it again. The next plan may
/// have nothing to write, and then no commit ends the reservation early. So it starts at nothing, and grows as needed.
std::chrono::milliseconds reservation_for(std::size_t bytes, int conflicts) {
  constexpr std::array kForAnyBatch{0ms, 10ms, 50ms, 500ms};
  constexpr std::size_t kBytesPerMs = 20'000;
  const std::size_t step = std::min<std::size_t>(conflicts, kForAnyBatch.size() - 1);
  return kForAnyBatch.at(step) + std::chrono::milliseconds((step + 1) * bytes / kBytesPerMs);
}

class InternalOperation final : public Operation {
 public:
  InternalOperation(std::function<void(Draft&)> plan, std::function<void()> finish, Mode its_mode = Mode::kWrite)
      : Operation(its_mode, kNever), plan_(std::move(plan)), finish_(std::move(finish)) {}

  void plan(Draft& draft) override { plan_(draft); }
  void finish() override {
    if (finish_) finish_();
  }

 private:
  std::function<void(Draft&)> plan_;
  std::function<void()> finish_;
};

}  // namespace

Pipeline::Pipeline(const Settings& settings, const Environment& environment, Timers& timers,
                   const DatabaseStatus& database, Replica& replica)
    : settings_(settings),
      environment_(environment),
      timers_(timers),
      database_(database),
      replica_(replica),
      deadline_timer_(timers),
      // Cached reads stop waiting for their clients' writes when the database goes away.
      subscription_(database.touch_changed.subscribe([this] { check_deadlines_at(timers_.now()); })) {}

void Pipeline::submit(std::unique_ptr<Operation> operation) {
  check_deadlines_at(operation->deadline);
  queue_.push_back(std::move(operation));
}

void Pipeline::submit(std::function<void(Draft&)> plan, std::function<void()> finish, Operation::Mode mode) {
  queue_.push_back(std::make_unique<InternalOperation>(std::move(plan), std::move(finish), mode));
}

void Pipeline::submit_first(std::function<void(Draft&)> plan, std::function<void()> finish) {
  queue_.push_front(std::make_unique<InternalOperation>(std::move(plan), std::move(finish)));
}

void Pipeline::plan_batch() {
  Draft draft(replica_);
  Batch batch;
  batch.planned.reserve(std::min(queue_.size(), kMaxBatchOperations));
  while (!queue_.empty() && batch.planned.size() < kMaxBatchOperations &&
         draft.planned_bytes() < settings_.batch_bytes) {
    const bool alone = queue_.front()->mode == Operation::Mode::kBackgroundWrite;
    if (alone && !batch.planned.empty()) break;
    queue_.front()->plan(draft);
    if (draft.postponed()) {
      draft.roll_back();
      break;
    }
    batch.planned.push_back({std::move(queue_.front()), draft.end_transaction()});
    queue_.pop_front();
    if (alone) break;
  }
  batch.unspooled_bytes = draft.bytes();
  batch.append = std::move(draft).finish();
  if (batch.append.changes.empty()) {
    conflicts_ = 0;
  } else {
    batch.append.batch = environment_.make_id<BatchId>();
    batch.append.reservation = reservation_for(batch.unspooled_bytes, conflicts_);
    for (Event& change : batch.append.changes) change.batch = batch.append.batch;
  }
  // An agent has one spool. After a conflict nothing may overtake the batch, or it might never commit.
  const bool is_background = batch.planned.front().operation->mode == Operation::Mode::kBackgroundWrite;
  if (must_spool(batch) && is_background && conflicts_ == 0 && !background_) {
    background_ = std::move(batch);
    return;
  }
  if (must_spool(batch)) drop_background();
  batch_ = std::move(batch);
}

void Pipeline::drop_background() {
  if (background_) requeue(std::move(background_->planned));
  background_.reset();
}

Pipeline::Batch Pipeline::take_batch() {
  Batch batch = std::move(*batch_);
  batch_.reset();
  return batch;
}

/// The batch that gets the next call. One that has begun goes on. Otherwise the queue and a background write take
/// turns.
Pipeline::Batch& Pipeline::choose_batch() {
  if (!batch_ && !queue_.empty() && (!background_ || queue_is_next_)) plan_batch();
  queue_is_next_ = !batch_;
  if (batch_) return *batch_;
  if (must_spool(*background_)) return *background_;
  // The background write is all spooled, so its append is an ordinary batch.
  batch_.swap(background_);
  return *batch_;
}

CallBody Pipeline::next_call() {
  if (Batch& chosen = choose_batch(); must_spool(chosen)) return next_spool(chosen);

  Append& append = batch_->append;
  batch_->sent = true;
  if (append.changes.empty()) return Read{replica_.revision()};
  return Append{.base = append.base,
                .batch = append.batch,
                .dependencies = std::move(append.dependencies),
                .expected_heartbeats = append.expected_heartbeats,
                .spooled = append.spooled,
                .changes = {append.changes.begin() + static_cast<std::ptrdiff_t>(append.spooled), append.changes.end()},
                .floor = append.floor,
                .reservation = append.reservation};
}

/// A batch closes just past its size, so only a very large operation takes it to twice that.
bool Pipeline::must_spool(const Batch& batch) const {
  return batch.unspooled_bytes > 2 * settings_.batch_bytes && batch.append.spooled + 1 < batch.append.changes.size();
}

Spool Pipeline::next_spool(Batch& batch) const {
  Append& append = batch.append;
  Spool spool{.batch = append.batch, .offset = append.spooled};
  std::size_t bytes = 0;
  while (bytes < settings_.batch_bytes && append.spooled + 1 < append.changes.size()) {
    spool.changes.push_back(append.changes[append.spooled++]);
    bytes += Draft::bytes_of(spool.changes.back());
  }
  batch.unspooled_bytes -= bytes;
  return spool;
}

void Pipeline::committed(Revision first, std::int64_t time_ms) {
  Batch batch = take_batch();
  conflicts_ = 0;
  for (const Event& change : batch.append.changes) change.record.stamp(first++, time_ms);
  std::span<Event> rest = batch.append.changes;
  for (const auto& [operation, changes] : batch.planned) {
    if (changes > 0) replica_.apply(rest.first(changes));
    rest = rest.subspan(changes);
    if (operation) operation->finish();
  }
}

void Pipeline::settle_batch() {
  if (!batch_ || !batch_->sent) return;
  Batch batch = take_batch();
  if (batch.append.changes.empty()) {
    // If the read brought events, a write that changed nothing must be planned again. The replica is now fresh enough
    // for every operation in the batch, so a plan that still changes nothing needs no other round trip.
    const bool stale = batch.append.base != replica_.position();
    for (auto& [operation, changes] : batch.planned) {
      if (!operation) continue;
      if (stale && operation->writes()) {
        Draft draft(replica_);
        operation->plan(draft);
        if (draft.end_transaction() > 0) break;
      }
      operation->finish();
      operation.reset();
    }
  }
  requeue(std::move(batch.planned));
}

void Pipeline::disconnected() {
  drop_background();
  if (batch_ && (!batch_->sent || batch_->append.changes.empty())) requeue(take_batch().planned);
}

void Pipeline::abandon() {
  disconnected();
  if (batch_) fail_writes(failure(/*may_commit=*/true), failure(/*may_commit=*/false));
}

void Pipeline::fail_writes(const Error& with_changes, const Error& with_none) {
  std::vector<Planned> planned = take_batch().planned;
  // A write with no changes is not tried again either, or it could take effect after a later one that did commit.
  for (auto& [operation, changes] : planned) {
    if (!operation || !operation->writes() || operation->deadline == kNever) continue;
    operation->fail(changes > 0 ? with_changes : with_none);
    operation.reset();
  }
  requeue(std::move(planned));
}

void Pipeline::clear() {
  batch_.reset();
  background_.reset();
  queue_.clear();
}

void Pipeline::requeue(std::vector<Planned> planned) {
  for (; !planned.empty(); planned.pop_back()) {
    if (planned.back().operation) queue_.push_front(std::move(planned.back().operation));
  }
}

void Pipeline::check_deadlines_at(Instant when) {
  if (when >= deadline_check_at_) return;
  deadline_check_at_ = when;
  deadline_timer_.set(when, [this] { check_deadlines(); });
}

void Pipeline::check_deadlines() {
  deadline_check_at_ = kNever;
  if (batch_) {
    for (auto& [operation, changes] : batch_->planned) {
      if (operation && end_if_late(*operation, changes > 0)) operation.reset();
    }
  }
  // An operation that fails can submit another, which must stay behind those that are waiting now.
  std::deque<std::unique_ptr<Operation>> waiting;
  waiting.swap(queue_);
  std::erase_if(waiting, [&](const std::unique_ptr<Operation>& operation) { return end_if_late(*operation, false); });
  std::ranges::move(queue_, std::back_inserter(waiting));
  queue_ = std::move(waiting);
}

/// Says whether it ended the operation. If not, it arranges the next check.
bool Pipeline::end_if_late(Operation& operation, bool may_commit) {
  const bool late = operation.deadline <= timers_.now();
  if (operation.mode == Operation::Mode::kCachedRead && may_read_cached(/*has_writes=*/!late)) {
    operation.finish();
  } else if (late) {
    operation.fail(failure(may_commit));
  } else {
    check_deadlines_at(std::max(operation.deadline, timers_.now() + kDeadlineStep));
    return false;
  }
  return true;
}

Error Pipeline::failure(bool may_commit) const {
  const std::string cause = database_.in_touch() ? "" : ": " + database_.problem();
  if (!may_commit)
    return {Code::kUnavailable, "the database " + settings_.database + " did not answer in time" + cause};
  return {Code::kUnknownOutcome, "the write was sent to the database " + settings_.database +
                                     ", which has not confirmed it; read to learn whether it took effect" + cause};
}

Error Pipeline::as_not_done(const Error& error) const {
  return error.code == Code::kUnknownOutcome ? failure(false) : error;
}

}  // namespace muster::core
