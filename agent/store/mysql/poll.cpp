#include "agent/store/mysql/poll.h"

#include <algorithm>

#include "agent/store/mysql/chunk.h"
#include "agent/store/mysql/key_range.h"

namespace muster::store {

void MysqlPoll::set_interests(std::shared_ptr<const std::vector<core::Dependency>> interests) {
  if (interests == interests_) return;
  interests_ = std::move(interests);
  clear_until_ = clear_after_;
}

Task<bool> MysqlPoll::is_woken(MysqlConnection& db, Arguments& arguments, core::Revision after) {
  if (!interests_) co_return false;
  if (after != clear_after_) clear_after_ = clear_until_ = after;
  if (quiet_) {
    MysqlReply head = co_await db.call("head", arguments.start());
    if (head[0].integer(0) == clear_until_) co_return false;
  }
  MysqlReply reply = co_await db.call("poll", arguments.start().add("after", clear_until_));
  quiet_ = !reply[0];
  std::size_t chunks = 0;
  for (MysqlRows& chunk = reply[0]; chunk; chunk.next(), ++chunks) {
    if (may_concern(chunk.integer(kEventMask), chunk.bytes(kKeyRange))) co_return true;
    clear_until_ = chunk.integer(kLastRevision);
  }
  // After a full page there may be more.
  co_return chunks == core::kPageRows;
}

bool MysqlPoll::may_concern(std::int64_t event_mask, std::string_view key_range) const {
  return std::ranges::any_of(*interests_, [&](const core::Dependency& interest) {
    return (event_mask & breaking_mask(interest.on, interest.kind)) != 0 && range_may_cover(key_range, interest);
  });
}

}  // namespace muster::store
