// Group commit: operations queue while a call is in flight, and then go to the store as one batch.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "agent/core/commit/operation.h"
#include "agent/core/support/database_status.h"

namespace muster::core {

/// Operations take effect in the order that they were submitted, except for a large background write. One batch is in
/// flight at a time.
class Pipeline {
 public:
  Pipeline(const Settings& settings, const Environment& environment, Timers& timers, const DatabaseStatus& database,
           Replica& replica);

  // The services use these.

  void submit(std::unique_ptr<Operation> operation);
  /// Submits a transaction of the agent's own, which has no deadline.
  void submit(std::function<void(Draft&)> plan, std::function<void()> finish = {},
              Operation::Mode mode = Operation::Mode::kWrite);
  /// Calls `done` once all that is queued now is over, and the replica is as fresh as the database is now.
  void after_sync(std::function<void()> done) {
    submit([](Draft& /*draft*/) {}, std::move(done));
  }
  /// The operation that was submitted last, if it is still waiting for a batch.
  Operation* last_queued() const { return queue_.empty() ? nullptr : queue_.back().get(); }
  /// Whether a cached read can be answered now, given whether its client has writes in the pipeline.
  bool may_read_cached(bool has_writes) const { return replica_.usable() && (!has_writes || !database_.in_touch()); }
  /// The error for an operation whose caller undoes it if it did commit, so that its outcome is known after all.
  Error as_not_done(const Error& error) const;

  // The parts in sync/ use the rest.

  /// Like `submit`, but ahead of everything that is queued.
  void submit_first(std::function<void(Draft&)> plan, std::function<void()> finish);
  bool idle() const { return queue_.empty() && !batch_ && !background_; }
  std::size_t queued() const { return queue_.size(); }
  std::size_t in_batch() const { return batch_ ? batch_->planned.size() : 0; }
  bool has_call() const { return batch_ ? !batch_->sent : !idle(); }
  /// The next call for the batch, which is planned first if there is none. A batch with no changes needs only a Read.
  CallBody next_call();

  /// Whether `batch` was sent, and its outcome is not yet known.
  bool awaits(BatchId batch) const { return batch_ && batch_->sent && batch_->append.batch == batch; }
  /// The batch is committed, and the replica stands just before it. This applies it and finishes its operations.
  void committed(Revision first, std::int64_t time_ms);
  /// The batch that was sent is not in the log, and never will be: the store refused it, or a later read did not find
  /// it. One with changes is planned again. One with none was only waiting for that read, and is finished.
  void settle_batch();
  void conflicted() { ++conflicts_; }
  /// The store's connection was lost. A batch that may have committed stays, to be looked for in the log.
  void disconnected();
  /// The log can no longer tell whether the batch committed, so its writes fail with an unknown outcome.
  void abandon();
  /// The store has refused the batch, so its writes fail with this error. The agent's own are planned again.
  void refuse(const Error& error) { fail_writes(error, error); }
  /// Drops every operation, and tells nobody.
  void clear();

 private:
  struct Planned {
    std::unique_ptr<Operation> operation;  ///< It is null once the operation has ended.
    std::size_t changes = 0;
  };
  struct Batch {
    std::vector<Planned> planned;
    Append append;
    std::size_t unspooled_bytes = 0;
    bool sent = false;
  };

  void plan_batch();
  Batch& choose_batch();
  Batch take_batch();
  bool must_spool(const Batch& batch) const;
  Spool next_spool(Batch& batch) const;
  void drop_background();
  void fail_writes(const Error& with_changes, const Error& with_none);
  void requeue(std::vector<Planned> planned);
  void check_deadlines_at(Instant when);
  void check_deadlines();
  bool end_if_late(Operation& operation, bool may_commit);
  Error failure(bool may_commit) const;

  const Settings& settings_;
  const Environment& environment_;
  const Timers& timers_;
  const DatabaseStatus& database_;
  Replica& replica_;
  std::deque<std::unique_ptr<Operation>> queue_;
  std::optional<Batch> batch_;
  /// A background write that is being spooled. It and the queue get every second call.
  std::optional<Batch> background_;
  bool queue_is_next_ = false;
  int conflicts_ = 0;  ///< How many in a row.
  Timer deadline_timer_;
  Instant deadline_check_at_ = kNever;
  Subscription subscription_;
};

}  // namespace muster::core
