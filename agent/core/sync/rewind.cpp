#include "agent/core/sync/rewind.h"

#include "agent/core/model/formats/session_record.h"

namespace muster::core {
namespace {

/// Others may have seen a little further than whoever notices first.
constexpr Revision kMargin = 1'000'000;

void put_marker(Draft& draft, std::string_view key, const AuthorPtr& author) {
  draft.put(make_marker(key, author), draft.get(Kind::kMarker, key));
}

}  // namespace

Revision beyond_lost_revisions(Revision head, std::int64_t now_ms) {
  // The lost commits may include such a jump themselves, so no distance from the head is sure to be enough. The time in
  // microseconds is: it gains faster than revisions do. It stays below 2^53, which is as far as JSON's readers count
  // exactly, until the year 2255. On a server whose clock is behind, the jump is by a distance that still varies with
  // the time, so that two jumps from one head do not give the same revisions.
  constexpr Revision kLeastJump = 1'000'000'000;
  const Revision by_clock = now_ms * 1000;
  return by_clock > head ? by_clock : head + kLeastJump + by_clock % kLeastJump;
}

void plan_rewind(Draft& draft, Revision seen, const AuthorPtr& author) {
  const Record marker = draft.get(Kind::kMarker, kRewoundKey);
  if (marker && marker.revision() > seen) return;
  draft.raise_floor(seen + kMargin);
  if (marker && !marker.committed()) return;

  // The sessions are evicted and not ended, so that each holder is told before its lock goes to anyone else.
  for (const Record& session : draft.with_prefix(Kind::kSession, {})) {
    std::optional<SessionDetail> detail = session_detail(session);
    if (!detail || detail->evicted) continue;
    detail->evicted = true;
    detail->eviction = Cause::kRewound;
    draft.put(make_session_record(session.owner(), *detail, session.author()), session);
  }
  put_marker(draft, kRewoundKey, author);
}

void plan_skip(Draft& draft, Revision seen, const AuthorPtr& author) {
  draft.raise_floor(seen + kMargin);
  put_marker(draft, kSkippedKey, author);
}

}  // namespace muster::core
