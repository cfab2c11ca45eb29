#include "agent/core/admin/session_ends.h"

#include <fmt/format.h>

#include "libclient/base/path.h"

namespace muster::core {

SessionEnds::SessionEnds(const Common& common)
    : Common(common),
      subscriptions_{replica_.updated.subscribe(std::bind_front(&SessionEnds::updated, this)),
                     replica_.committed.subscribe(std::bind_front(&SessionEnds::committed, this))} {
  // A counter must be there at 0, or Prometheus misses its first increase.
  for (const std::string_view cause : {Cause::kExited, Cause::kExpired, Cause::kEvicted, Cause::kRewound}) {
    counts_.emplace(cause, 0);
  }
}

void SessionEnds::updated(const Event& event, const Record& previous) {
  if (event.record.kind() != Kind::kSession || event.action != Action::kDelete || !previous) return;
  Cause cause = cause_of(event.record);
  const auto count = counts_.find(cause.name);
  if (count == counts_.end()) return;
  ++count->second;
  if (cause.name == Cause::kExited) return;
  const std::optional<SessionDetail> detail = session_detail(previous);
  if ((detail && detail->agent == settings_.agent) || event.record.author()->json == self_->json) {
    to_log_[previous.owner()] = {std::move(cause), previous.author()};
  }
}

void SessionEnds::committed(std::span<const Event> transaction) {
  if (to_log_.empty()) return;
  for (const Event& event : transaction) {
    const auto found = to_log_.find(event.record.owner());
    if (found == to_log_.end()) continue;
    End& end = found->second;
    if (event.record.kind() == Kind::kData) ++end.keys;
    if (event.record.kind() == Kind::kLock && ++end.locks == 1) end.first_lock = lock_of(event.record);
  }
  for (const auto& [session, end] : to_log_) {
    const std::string by = end.cause.by ? " by " + end.cause.by->describe() : "";
    const std::string lock = end.locks > 0 ? ", among them " + base::quote(end.first_lock) : "";
    environment_.warn(fmt::format("the session {} of {} ended: {}{}; keys: {}, locks: {}{}", session_key(session),
                                  end.client->describe(), end.cause.name, by, end.keys, end.locks, lock));
  }
  to_log_.clear();
}

}  // namespace muster::core
