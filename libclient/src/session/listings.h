// The listings that a client has open.
#pragma once

#include <map>

#include "libclient/src/session/calls.h"
#include "libclient/wire/key_messages.h"

namespace muster::client {

/// Gives callers cursors of its own. The agent's cursor from an old connection could name another listing on a new one.
class Listings {
 public:
  explicit Listings(Calls& calls) : calls_(calls) {}

  void list(wire::List request, Time deadline, Done<wire::Page> done) {
    const Policy policy{.deadline = deadline, .needs = gate_for(request)};
    calls_.send(std::move(request), policy, with_own_cursor(std::move(done)));
  }

  void list(wire::More request, Time deadline, Done<wire::Page> done) {
    const auto cursor = cursors_.extract(request.cursor);
    if (cursor.empty())
      return done(base::Error{base::Code::kHistoryGone, "the listing is no longer open; start it again"});
    request.cursor = cursor.mapped();
    calls_.send(request, {deadline, Repeat::kNo, Gate::kLocal}, with_own_cursor(std::move(done)));
  }

  void connection_ended() { cursors_.clear(); }

 private:
  /// Past this many unfinished listings, the oldest is forgotten.
  static constexpr std::size_t kMaxCursors = 1024;

  Done<wire::Page> with_own_cursor(Done<wire::Page> done) {
    return [this, done = std::move(done)](base::Result<wire::Page> page) {
      if (page && page->cursor != base::CursorId{}) {
        const base::CursorId own{++last_cursor_};
        cursors_[own] = page->cursor;
        page->cursor = own;
        if (cursors_.size() > kMaxCursors) cursors_.erase(cursors_.begin());
      }
      done(page);
    };
  }

  Calls& calls_;
  std::map<base::CursorId, base::CursorId> cursors_;  ///< The agent's cursor for each of the client's.
  std::int64_t last_cursor_ = 0;
};

}  // namespace muster::client
