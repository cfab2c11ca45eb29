// Listings of any size, a page at a time, from one revision.
#pragma once

#include <absl/container/btree_map.h>

#include "agent/core/router.h"
#include "agent/core/snapshots.h"
#include "libclient/wire/key_messages.h"

namespace muster::core {

class Listings final : public ConnectionObserver {
 public:
  Listings(Context& context, Router& router, Pipeline& pipeline, Snapshots& snapshots);

  void leaving(Connection& connection) override;

 private:
  struct Cursor {
    explicit Cursor(Timers& timers) : expiry(timers) {}

    wire::List asked;
    SnapshotPtr snapshot;
    std::size_t next = 0;
    Timer expiry;
  };
  using Name = std::pair<ConnectionId, base::CursorId>;
  using Cursors = absl::btree_map<Name, std::unique_ptr<Cursor>>;

  void list(Request request, wire::List message);
  void more(Request request, wire::More message);
  /// Keeps the cursor only if there is more to come.
  void send_page(Request& request, base::CursorId id, std::unique_ptr<Cursor> cursor);
  std::pair<Cursors::iterator, Cursors::iterator> cursors_of(const Connection& connection);

  Context& context_;
  Pipeline& pipeline_;
  Snapshots& snapshots_;
  Cursors cursors_;
  std::int64_t last_cursor_ = 0;
};

}  // namespace muster::core
