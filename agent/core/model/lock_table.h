// Every lock's queue, worked out from the records. All agents come to the same holders at the same revision.
#pragma once

#include <absl/container/btree_map.h>

#include <string>
#include <vector>

#include "agent/core/model/formats/lock_record.h"
#include "agent/core/model/replica.h"

namespace muster::core {

/// A holder of a lock, or a waiter for it. The revision of its record is its token.
struct Contender {
  Record record;
  LockMode mode;
  bool held = false;
  std::int64_t since_ms = 0;  ///< When it was granted, or if it waits, when it joined.
  bool grant_seen = false;    ///< A replica that was loaded after the grant knows only when the contender joined.
};

/// Whether a contender holds the lock, given that the `ahead` contenders before it all do and have the mode `theirs`.
inline bool is_granted(LockMode mode, std::int64_t ahead, LockMode theirs) {
  return (mode.shared ? 0 : ahead) < mode.limit && (ahead == 0 || mode == theirs);
}

/// When someone leaves a queue, others can only gain the lock. So it is never taken from a holder whose record stands.
/// A contender that this agent cannot read may hold the lock, so nobody behind it is granted.
/// During a pause, nobody is granted whose record is newer than the pause's.
class LockTable {
 public:
  explicit LockTable(const Replica& replica);

  const Contender* first(std::string_view lock) const;
  const Contender* find(std::string_view lock, Revision token) const;
  /// The contender that is just ahead of the one with this token, if there is one.
  const Contender* ahead_of(std::string_view lock, Revision token) const;
  /// The contenders of `path` and of the locks below it, in order.
  std::vector<Contender> under(std::string_view path) const;
  std::size_t contenders() const { return contenders_; }

  /// The contender with this record now holds its lock. After a reload, it is emitted for every holder.
  Signal<const Record&> granted;
  /// Another contender is now just ahead of this waiter, or none is. After a reload, it is emitted for every waiter.
  Signal<const Record&> moved;

 private:
  struct Lock {
    absl::btree_map<Revision, Contender> queue;  ///< By token.
    std::int64_t holders = 0;
    Revision last_granted = 0;
  };

  void add(const Record& record);
  void update(const Event& event, const Record& previous);
  void rebuild();
  void grant_next(Lock& lock, std::int64_t time_ms);
  void announce();

  const Replica& replica_;
  absl::btree_map<std::string, Lock, std::less<>> locks_;
  std::vector<Record> changed_;  ///< By the transaction that is being applied.
  std::vector<Record> grants_;   ///< Not yet announced.
  std::vector<Record> moves_;    ///< Likewise.
  Revision pause_ = 0;           ///< The revision of the pause's record, if there is one.
  std::size_t contenders_ = 0;
  Subscriptions subscriptions_;
};

}  // namespace muster::core
