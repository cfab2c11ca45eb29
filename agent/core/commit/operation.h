// The unit of work that the pipeline carries through a commit.
#pragma once

#include "agent/core/commit/draft.h"

namespace muster::core {

/// One transaction or one read. It ends with exactly one of `finish` and `fail`, unless the agent stops first.
class Operation {
 public:
  enum class Mode {
    kWrite,
    /// A write that no client waits behind. If it must be spooled, later operations overtake it meanwhile.
    kBackgroundWrite,
    kRead,
    /// It waits only to stay behind its client's earlier writes, and is finished at once if the database is away.
    kCachedRead,
  };

  /// An operation whose deadline is kNever does not fail, and must be safe to commit twice.
  Operation(Mode its_mode, Instant its_deadline) : mode(its_mode), deadline(its_deadline) {}
  virtual ~Operation() = default;

  /// Works out the changes. It runs again after each conflict, so it may change only the draft and its own result.
  virtual void plan(Draft& /*draft*/) {}
  /// The last plan is committed and nothing had made it stale. The replica stands exactly after its transaction.
  virtual void finish() {}
  virtual void fail(const Error& /*error*/) {}

  bool writes() const { return mode == Mode::kWrite || mode == Mode::kBackgroundWrite; }

  const Mode mode;
  const Instant deadline;
};

}  // namespace muster::core
