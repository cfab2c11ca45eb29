#include "agent/core/keys/listings.h"

namespace muster::core {
namespace {

constexpr std::size_t kListingPageRecords = 2000;
constexpr std::size_t kListingPageBytes = 256 * kKiB;
/// An unfinished listing keeps old versions of records alive, and all clients share the room for that.
constexpr std::size_t kMaxListingsPerClient = 256;

}  // namespace

Listings::Listings(const Common& common, Snapshots& snapshots, const ExpiryTable& expiries, const Clients& clients)
    : Common(common),
      snapshots_(snapshots),
      expiries_(expiries),
      subscription_(clients.departed.subscribe([this](Client& client) { cursors_.erase(client.id); })) {}

void Listings::list(Request<ListingPage> request, ListQuery query, Consistency consistency) {
  if (auto error = request.principal().authorize(Right::kRead, query.path)) return request.reply(*error);
  if (replica_.records().has_more_below(query.path, kFewRecords)) request.count_scan(ScanCost::kRecords);
  auto serve = [this, query = std::move(query)](Request<ListingPage>& asked) {
    SnapshotPtr snapshot =
        snapshots_.take(query.path, query.children ? Snapshots::Of::kChildren : Snapshots::Of::kSubtree);
    if (!snapshot) {
      return asked.reply(
          Error{Code::kLimit, "the agent's open listings hold as many keys as it has room for; finish some first"});
    }
    asked.reply(page_of(asked.client(), base::CursorId{++last_cursor_}, {query, std::move(snapshot)}));
  };
  read(pipeline_, std::move(request), std::move(serve), consistency);
}

Result<ListingPage> Listings::next_page(const Client& client, base::CursorId cursor) {
  auto found = cursors_[client.id].extract(cursor);
  if (!found) return Error{Code::kHistoryGone, "the listing was left unread for too long; start it again"};
  if (auto error = client.principal.authorize(Right::kRead, found.mapped().query.path)) return *error;
  return page_of(client, cursor, std::move(found.mapped()));
}

void Listings::close(const Client& client, base::CursorId cursor) { cursors_[client.id].erase(cursor); }

/// Takes the next page off the cursor, and keeps the cursor only if there is more to come.
Result<ListingPage> Listings::page_of(const Client& client, base::CursorId id, Cursor cursor) {
  const auto rest = std::span(cursor.snapshot->records).subspan(cursor.next);
  const bool with_values = !cursor.query.children && !cursor.query.keys_only;
  ListingPage page{cursor.query, cursor.snapshot};
  std::size_t count = 0;
  for (; count < std::min(rest.size(), kListingPageRecords) && page.bytes < kListingPageBytes; ++count) {
    page.bytes += with_values ? rest[count].bytes() : rest[count].key().size();
    if (!cursor.query.children) page.expires_in_ms.push_back(expiries_.time_left_ms(rest[count]));
  }
  page.records = rest.first(count);
  if (count == rest.size()) return page;

  if (auto error = cursor.next == 0 ? check_room(client) : std::nullopt) return *error;
  page.cursor = id;
  if (!client.connected()) return page;
  cursor.next += count;
  cursor.expiry = std::make_unique<Timer>(timers_);
  cursor.expiry->set(timers_.now() + kSnapshotTimeout, [this, &client, id] { close(client, id); });
  cursors_[client.id][id] = std::move(cursor);
  return page;
}

std::optional<Error> Listings::check_room(const Client& client) const {
  const auto open = cursors_.find(client.id);
  if (open == cursors_.end()) return std::nullopt;
  std::size_t listed = 0;
  for (const auto& [id, cursor] : open->second) listed += cursor.snapshot->records.size();
  if (open->second.size() < kMaxListingsPerClient && listed < snapshots_.max_records() / 4) return std::nullopt;
  return Error{Code::kLimit,
               "a client is limited to 256 unfinished listings, and a quarter of the agent's room for them; finish or "
               "close some first"};
}

}  // namespace muster::core
