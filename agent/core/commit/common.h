// What nearly every part above this folder works with.
#pragma once

#include "agent/core/commit/pipeline.h"
#include "agent/core/commit/quota.h"
#include "agent/core/model/lock_table.h"
#include "agent/core/model/session_table.h"

namespace muster::core {

/// A part derives from this, so that its constructor names only what is particular to it. With these it can read all
/// of the namespace, and can change that only through the pipeline.
struct Common {
  const Settings& settings_;
  const Environment& environment_;
  Timers& timers_;
  const DatabaseStatus& database_;
  const Replica& replica_;
  const SessionTable& session_table_;
  const LockTable& lock_table_;
  Pipeline& pipeline_;
  const Quota& quota_;
  const AuthorPtr& self_;  ///< The author of the agent's own writes.
};

}  // namespace muster::core
