// Listings of any size, a page at a time, all from one revision.
#pragma once

#include <absl/container/btree_map.h>

#include <span>

#include "agent/core/keys/expiry_table.h"
#include "agent/core/keys/snapshots.h"
#include "agent/core/sessions/request.h"

namespace muster::core {

struct ListQuery {
  std::string path;
  bool children = false;  ///< Whether only the names one level down are wanted.
  bool keys_only = false;
};

struct ListingPage {
  ListQuery query;
  SnapshotPtr snapshot;
  std::span<const Record> records;          ///< A part of the snapshot.
  std::size_t bytes = 0;                    ///< Of the keys and values that the query wants.
  base::CursorId cursor{};                  ///< It is none on the last page.
  std::vector<std::int64_t> expires_in_ms;  ///< For each record, unless only names are wanted.
};

class Listings : private Common {
 public:
  Listings(const Common& common, Snapshots& snapshots, const ExpiryTable& expiries, const Clients& clients);

  void list(Request<ListingPage> request, ListQuery query, Consistency consistency);
  Result<ListingPage> next_page(const Client& client, base::CursorId cursor);
  void close(const Client& client, base::CursorId cursor);

 private:
  struct Cursor {
    ListQuery query;
    SnapshotPtr snapshot;
    std::size_t next = 0;
    std::unique_ptr<Timer> expiry;
  };

  Result<ListingPage> page_of(const Client& client, base::CursorId id, Cursor cursor);
  std::optional<Error> check_room(const Client& client) const;

  Snapshots& snapshots_;
  const ExpiryTable& expiries_;
  absl::btree_map<ClientId, absl::btree_map<base::CursorId, Cursor>> cursors_;
  std::int64_t last_cursor_ = 0;
  Subscription subscription_;
};

}  // namespace muster::core
