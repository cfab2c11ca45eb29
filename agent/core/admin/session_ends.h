// Counts the namespace's sessions as they end, and logs those that did not end by their clients' wish.
#pragma once

#include <absl/container/btree_map.h>

#include "agent/core/commit/common.h"

namespace muster::core {

/// Every agent counts every end. Only the session's own agent and the one that reaped it log it.
class SessionEnds : private Common {
 public:
  /// By the name of the cause.
  using Counts = absl::btree_map<std::string, std::size_t, std::less<>>;

  explicit SessionEnds(const Common& common);

  const Counts& counts() const { return counts_; }

 private:
  struct End {
    Cause cause;
    AuthorPtr client;
    std::size_t keys = 0;
    std::size_t locks = 0;
    std::string first_lock;
  };

  void updated(const Event& event, const Record& previous);
  void committed(std::span<const Event> transaction);

  Counts counts_;
  absl::btree_map<SessionId, End> to_log_;  ///< From the transaction that is being applied.
  Subscriptions subscriptions_;
};

}  // namespace muster::core
