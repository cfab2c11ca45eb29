// The limits on what a namespace may take: of each agent's memory, and of the database's disk.
#pragma once

#include <optional>

#include "agent/core/commit/draft.h"
#include "agent/core/support/database_status.h"

namespace muster::core {

class Quota {
 public:
  /// A namespace that is full must still be able to elect a leader and register a service.
  enum class Use {
    kData,
    kRegistration,  ///< If it is small, it is allowed while the log is full.
    kLock,          ///< The same, and it may go an eighth past the limits on bytes and memory.
  };

  Quota(const Settings& settings, const DatabaseStatus& database) : settings_(settings), database_(database) {}

  /// Gives the reason to refuse the draft's open transaction, if there is one. Shrinking is always allowed.
  std::optional<Error> check(const Draft& draft, Use use = Use::kData) const;
  /// Every agent holds the whole namespace, so the one with the least memory sets the limit for all.
  std::size_t capacity_bytes() const;

 private:
  const Settings& settings_;
  const DatabaseStatus& database_;
};

}  // namespace muster::core
