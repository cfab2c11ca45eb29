#include "agent/core/pipeline.h"

#include <algorithm>
#include <array>

namespace muster::core {
namespace {

/// Deadlines are checked together, at most this often.
constexpr Duration kExpiryStep = 10ms;
/// Bounds how long planning or settling a batch keeps the loop from everything else.
constexpr std::size_t kMaxBatchOperations = 4096;

/// How long other agents stand back if the batch conflicts: enough to plan and send it again. The next plan may have
/// nothing to write, and so no commit with which to give the turn back, so it starts at nothing and grows as needed.
std::chrono::milliseconds turn_for(std::size_t bytes, int conflicts) {
  constexpr std::array kForAnyBatch{0ms, 10ms, 50ms, 500ms};
  constexpr std::size_t kBytesPerMs = 20'000;
  const std::size_t step = std::min<std::size_t>(conflicts, kForAnyBatch.size() - 1);
  return kForAnyBatch.at(step) + std::chrono::milliseconds((step + 1) * bytes / kBytesPerMs);
}

Error no_answer(const Context& context, const std::string& problem) {
  return {Code::kUnavailable, "the database " + context.settings.database + " did not answer in time" +
                                  (problem.empty() ? "" : ": " + problem)};
}

class Chore final : public Operation {
 public:
  Chore(std::function<void(Draft&)> plan, std::function<void()> finish)
      : Operation(Mode::kWrite, kNever), plan_(std::move(plan)), finish_(std::move(finish)) {}

  void plan(Draft& draft) override { plan_(draft); }
  void finish() override {
    if (finish_) finish_();
  }

 private:
  std::function<void(Draft&)> plan_;
  std::function<void()> finish_;
};

}  // namespace

Error known_failure(const Error& error, const Context& context) {
  return error.code == Code::kUnknownOutcome ? no_answer(context, {}) : error;
}

void Pipeline::submit(std::unique_ptr<Operation> operation) {
  watch_deadline(operation->deadline);
  queue_.push_back(std::move(operation));
}

void Pipeline::submit_first(std::unique_ptr<Operation> operation) {
  watch_deadline(operation->deadline);
  queue_.push_front(std::move(operation));
}

void Pipeline::submit(std::function<void(Draft&)> plan, std::function<void()> finish) {
  submit(std::make_unique<Chore>(std::move(plan), std::move(finish)));
}

void Pipeline::plan_batch() {
  Draft draft(context_.replica, ++drafts_);
  Batch batch;
  batch.planned.reserve(std::min(queue_.size(), kMaxBatchOperations));
  while (!queue_.empty() && batch.planned.size() < kMaxBatchOperations &&
         draft.planned_bytes() < context_.settings.batch_bytes) {
    queue_.front()->plan(draft);
    if (draft.postponed()) {
      draft.roll_back();
      break;
    }
    batch.planned.push_back({std::move(queue_.front()), draft.end_transaction()});
    queue_.pop_front();
  }
  batch.unspooled_bytes = draft.bytes();
  batch.append = std::move(draft).finish();
  if (batch.append.changes.empty()) conflicts_ = 0;
  batch.append.reservation = turn_for(batch.unspooled_bytes, conflicts_);
  if (!batch.append.changes.empty()) batch.append.batch = context_.make_id<BatchId>();
  for (Event& change : batch.append.changes) change.batch = batch.append.batch;
  batch_ = std::move(batch);
}

Pipeline::Step Pipeline::next_step() {
  if (!batch_) plan_batch();
  Append& append = batch_->append;
  // A batch closes just past its size, so only a very large operation takes it to twice that.
  const bool too_large = batch_->unspooled_bytes > 2 * context_.settings.batch_bytes;
  if (too_large && append.spooled + 1 < append.changes.size()) return next_spool();

  batch_->sent = true;
  if (append.changes.empty()) return Read{context_.replica.revision()};
  return Append{.base = append.base,
                .batch = append.batch,
                .dependencies = std::move(append.dependencies),
                .expected_heartbeats = append.expected_heartbeats,
                .spooled = append.spooled,
                .changes = {append.changes.begin() + static_cast<std::ptrdiff_t>(append.spooled), append.changes.end()},
                .floor = append.floor,
                .reservation = append.reservation};
}

Spool Pipeline::next_spool() {
  Append& append = batch_->append;
  Spool spool{.batch = append.batch, .offset = append.spooled};
  std::size_t bytes = 0;
  while (bytes < context_.settings.batch_bytes && append.spooled + 1 < append.changes.size()) {
    spool.changes.push_back(append.changes[append.spooled++]);
    bytes += Draft::bytes_of(spool.changes.back());
  }
  batch_->unspooled_bytes -= bytes;
  return spool;
}

void Pipeline::settle(Revision first, std::int64_t time_ms) {
  const Batch batch = take_batch();
  conflicts_ = 0;
  auto change = batch.append.changes.begin();
  for (const Planned& planned : batch.planned) {
    for (std::size_t count = 0; count < planned.transaction.changes; ++count, ++change) {
      change->record.stamp(first++, time_ms);
      context_.replica.apply(*change);
    }
    if (planned.operation) planned.operation->finish();
  }
}

void Pipeline::caught_up() {
  if (!batch_ || !batch_->sent) return;
  Batch batch = take_batch();
  if (batch.append.changes.empty()) {
    // The replica is now fresh enough for all of them, so a plan that still changes nothing needs no other round trip.
    const bool stale = batch.append.base != context_.replica.position();
    for (Planned& planned : batch.planned) {
      if (!planned.operation) continue;
      if (stale && planned.operation->mode == Operation::Mode::kWrite) {
        Draft draft(context_.replica, ++drafts_);
        planned.operation->plan(draft);
        if (draft.end_transaction().writes) break;
      }
      std::exchange(planned.operation, nullptr)->finish();
    }
  }
  requeue(std::move(batch.planned));
}

void Pipeline::interrupted() {
  if (batch_ && (!batch_->sent || batch_->append.changes.empty())) {
    requeue(take_batch().planned);
  }
}

void Pipeline::abandon() {
  interrupted();
  if (!batch_) return;
  std::vector<Planned> planned = take_batch().planned;
  // A write with no changes is not tried again either, or it could take effect after a later one that did commit.
  for (auto& [operation, transaction] : planned) {
    if (!operation || operation->mode != Operation::Mode::kWrite || operation->deadline == kNever) continue;
    std::exchange(operation, nullptr)->fail(transaction.writes ? unknown_outcome() : no_answer(context_, problem_));
  }
  requeue(std::move(planned));
}

void Pipeline::stop() {
  abandon();
  queue_.clear();
}

void Pipeline::requeue(std::vector<Planned> planned) {
  for (; !planned.empty(); planned.pop_back()) {
    if (planned.back().operation) queue_.push_front(std::move(planned.back().operation));
  }
}

void Pipeline::set_problem(std::string problem) {
  problem_ = std::move(problem);
  if (stuck() && !idle()) watch_deadline(context_.now);
}

void Pipeline::watch_deadline(Instant deadline) {
  if (deadline >= expiry_at_) return;
  expiry_at_ = deadline;
  expiry_.set(deadline, [this] { expire(); });
}

void Pipeline::expire() {
  expiry_at_ = kNever;
  if (batch_) {
    for (auto& [operation, transaction] : batch_->planned) {
      if (operation && expire(*operation, transaction.writes)) operation.reset();
    }
  }
  // Failing an operation can submit another, which must stay behind these.
  std::deque<std::unique_ptr<Operation>> waiting = std::exchange(queue_, {});
  std::erase_if(waiting, [&](const std::unique_ptr<Operation>& operation) { return expire(*operation, false); });
  std::ranges::move(queue_, std::back_inserter(waiting));
  queue_ = std::move(waiting);
}

bool Pipeline::expire(Operation& operation, bool may_commit) {
  const bool late = operation.deadline <= context_.now;
  if (operation.mode == Operation::Mode::kCachedRead && replica_usable() && (late || stuck())) {
    operation.finish();
  } else if (!late) {
    watch_deadline(std::max(operation.deadline, context_.now + kExpiryStep));
    return false;
  } else if (may_commit) {
    operation.fail(unknown_outcome());
  } else {
    operation.fail(no_answer(context_, problem_));
  }
  return true;
}

Error Pipeline::unknown_outcome() const {
  return {Code::kUnknownOutcome, "the write was sent to the database " + context_.settings.database +
                                     ", which has not confirmed it; read to learn whether it took effect"};
}

}  // namespace muster::core
