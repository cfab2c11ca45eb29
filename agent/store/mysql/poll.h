// MySQL cannot notify an agent, so one that waits for changes polls the log.
#pragma once

#include <memory>
#include <vector>

#include "agent/store/mysql/connection.h"

namespace muster::store {

/// A poll reads the mask and the key range of each chunk that no poll has yet seen. While nobody writes it only asks
/// for the head, which costs half as much.
class MysqlPoll {
 public:
  /// The next poll starts again from the agent's own revision, unless these are the interests of the last call.
  void set_interests(std::shared_ptr<const std::vector<core::Dependency>> interests);

  /// Whether an event after this revision may break one of the interests.
  Task<bool> is_woken(MysqlConnection& db, Arguments& arguments, core::Revision after);

 private:
  enum Column : std::uint8_t { kLastRevision, kEventMask, kKeyRange };

  bool may_concern(std::int64_t event_mask, std::string_view key_range) const;

  std::shared_ptr<const std::vector<core::Dependency>> interests_;
  /// The events after the first of these, up to the second, are known to break no interest.
  core::Revision clear_after_ = 0;
  core::Revision clear_until_ = 0;
  bool quiet_ = false;  ///< Whether the last poll found no new chunk.
};

}  // namespace muster::store
