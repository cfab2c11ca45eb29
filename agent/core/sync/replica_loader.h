// Builds a new set of records from the store: it scans the checkpoint, and then replays the log over that.
#pragma once

#include <optional>
#include <vector>

#include "agent/core/model/records.h"
#include "agent/core/model/store_calls.h"

namespace muster::core {

/// The checkpoint may move between pages, so no long transaction is needed. The replay starts where the first page
/// stood, and skips the events that a later page already reflects.
class ReplicaLoader {
 public:
  enum class Progress {
    kUnfinished,
    kFinished,
    /// The pages and the log do not belong together, as after pruning, a restore or a read from a stale standby.
    kMustRestart,
  };

  CallBody next_call() const { return scan_ ? CallBody(*scan_) : Read{position.revision}; }
  void add(const RecordPage& page);
  Progress replay(const LogPage& page);

  Records records;
  Position position;

 private:
  std::optional<Scan> scan_ = Scan{};  ///< It is empty once the whole checkpoint has been read.
  std::vector<Position> unverified_;   ///< The positions of the pages that the replay has yet to pass through.
};

}  // namespace muster::core
