// Every lock's queue, worked out from the records. All agents come to the same holders at the same revision.
#pragma once

#include <absl/container/btree_map.h>

#include <functional>
#include <string>
#include <vector>

#include "agent/core/model/replica.h"
#include "libclient/wire/lock_messages.h"

namespace muster::core {

struct Contender {
  Record record;
  std::int64_t limit = 1;
  bool held = false;
  std::int64_t since_ms = 0;

  wire::Contender view() const;
};

/// A contender holds the lock if fewer than its limit are before it, and all of those have the same limit. Leaving the
/// queue can only make that true for others, so a lock is never taken from a holder whose record stands.
class LockTable final : public Observer {
 public:
  /// By token, which is the revision at which each joined.
  using Queue = absl::btree_map<Revision, Contender>;

  struct Listener {
    std::function<void(const Record&)> granted;
    std::function<void(std::string_view lock)> changed;
  };

  explicit LockTable(const Replica& replica) : replica_(replica) {}
  void listen(Listener listener) { listener_ = std::move(listener); }

  const Contender* first(std::string_view lock) const;
  const Contender* find(std::string_view lock, Revision token) const;
  /// The contenders of `path` and the locks below it, in order.
  std::vector<Contender> under(std::string_view path) const;
  std::size_t contenders() const { return contenders_; }
  std::size_t bytes() const { return bytes_; }

  void applied(const Event& event, const Record& previous) override;
  void settled() override;
  void reloaded() override;

 private:
  struct Lock {
    Queue queue;
    std::int64_t holders = 0;
    Revision last_granted = 0;
  };

  void add(const Record& record);
  void promote(Lock& lock, std::int64_t time_ms) const;

  const Replica& replica_;
  Listener listener_;
  absl::btree_map<std::string, Lock, std::less<>> locks_;
  std::vector<Record> changed_;
  std::size_t contenders_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace muster::core
