// Group commit: operations queue while a round trip is in flight, and then go to the store as one batch.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "agent/core/context.h"
#include "agent/core/draft.h"

namespace muster::core {

/// One transaction or read. It ends with exactly one of `finish` and `fail`, unless the agent stops first.
class Operation {
 public:
  enum class Mode {
    kWrite,
    kRead,
    kCachedRead,  ///< Waits only to keep its place in line, and is finished at once when the line is stuck.
  };

  /// An operation whose deadline is kNever does not fail, and must be safe to commit twice.
  Operation(Mode its_mode, Instant its_deadline) : mode(its_mode), deadline(its_deadline) {}
  virtual ~Operation() = default;

  /// Works out the changes. It runs again after each conflict, so it must affect nothing but the draft and its result.
  virtual void plan(Draft& /*draft*/) {}
  /// The last plan is committed and was current, and the replica stands exactly after its transaction.
  virtual void finish() {}
  virtual void fail(const Error& /*error*/) {}

  const Mode mode;
  const Instant deadline;
};

/// The failure of an operation that is undone if it did commit, so that its outcome is known after all.
Error known_failure(const Error& error, const Context& context);

/// Operations take effect in the order that they were submitted. One batch is in flight at a time.
class Pipeline {
 public:
  explicit Pipeline(Context& context) : context_(context), expiry_(context.timers) {}

  void submit(std::unique_ptr<Operation> operation);
  void submit_first(std::unique_ptr<Operation> operation);

  /// Has the agent plan something of its own accord, with no deadline.
  void submit(std::function<void(Draft&)> plan, std::function<void()> finish = {});
  /// Calls `done` once all that is queued is over, and the replica is as fresh as the database is now.
  void after_sync(std::function<void()> done) {
    submit([](Draft& /*draft*/) {}, std::move(done));
  }

  bool idle() const { return queue_.empty() && !batch_; }
  bool has_work() const { return batch_ ? !batch_->sent : !queue_.empty(); }

  /// The next call for the batch, which is planned first if there is none. The replica is up to date as far as is
  /// known.
  using Step = std::variant<Read, Spool, Append>;
  Step next_step();

  /// Whether `batch` is the one that was sent, and not yet settled.
  bool awaits(BatchId batch) const { return batch_ && batch_->sent && batch_->append.batch == batch; }

  /// The batch is committed, and the replica stands just before it. Applies it, and finishes its operations.
  void settle(Revision first, std::int64_t time_ms);

  /// The replica has caught up with a read that began after the batch was sent. Finishes a batch with no changes. One
  /// with changes was not found in the log and can no longer land, so it is planned again.
  void caught_up();

  /// The batch met a conflict.
  void beaten() { ++conflicts_; }

  /// The store's connection was lost. A batch that may have committed stays, to be looked for in the log.
  void interrupted();

  /// The log can no longer tell whether the batch committed.
  void abandon();

  /// Whether the database is in reach. `problem` says why not, in the errors that follow.
  void set_problem(std::string problem);
  bool stuck() const { return !problem_.empty(); }

  /// Whether reads may be answered from the replica as it is.
  bool replica_usable() const { return context_.replica.loaded() && !rewinding_; }
  void set_rewinding(bool rewinding) { rewinding_ = rewinding; }

  /// Forgets every operation, and tells those that may yet commit so.
  void stop();

 private:
  struct Planned {
    std::unique_ptr<Operation> operation;  ///< Null once it has been answered.
    Draft::Transaction transaction;
  };
  struct Batch {
    std::vector<Planned> planned;
    Append append;
    std::size_t unspooled_bytes = 0;
    bool sent = false;
  };

  void plan_batch();
  Batch take_batch() { return *std::exchange(batch_, std::nullopt); }
  Spool next_spool();
  void requeue(std::vector<Planned> planned);
  void watch_deadline(Instant deadline);
  void expire();
  bool expire(Operation& operation, bool may_commit);
  Error unknown_outcome() const;

  Context& context_;
  std::deque<std::unique_ptr<Operation>> queue_;
  std::optional<Batch> batch_;
  std::uint64_t drafts_ = 0;
  int conflicts_ = 0;  ///< In a row.
  Timer expiry_;
  Instant expiry_at_ = kNever;
  std::string problem_;
  bool rewinding_ = false;
};

}  // namespace muster::core
