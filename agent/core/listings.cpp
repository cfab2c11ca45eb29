#include "agent/core/listings.h"

namespace muster::core {
namespace {

constexpr std::size_t kListingPageRecords = 2000;
constexpr std::size_t kListingPageBytes = 256 * base::kKiB;
/// For each client, since each keeps old versions of records alive.
constexpr std::ptrdiff_t kMaxOpenListings = 256;

}  // namespace

Listings::Listings(Context& context, Router& router, Pipeline& pipeline, Snapshots& snapshots)
    : context_(context), pipeline_(pipeline), snapshots_(snapshots) {
  router.on(*this, &Listings::list);
  router.on(*this, &Listings::more);
}

void Listings::list(Request request, wire::List message) {
  if (auto error = context_.access.admit(request.peer(), Right::kRead, message.path)) return request.fail(*error);
  if (context_.replica.records().has_more_below(message.path, kFewRecords)) request.count_as(ScanLoad::kRecords);
  read(pipeline_, std::move(request), message.cached, context_.deadline(message.timeout_ms),
       [this, message](Request& asked) {
         auto cursor = std::make_unique<Cursor>(context_.timers);
         cursor->asked = message;
         cursor->snapshot =
             snapshots_.take(message.path, message.children ? Snapshots::Of::kChildren : Snapshots::Of::kSubtree);
         if (!cursor->snapshot) {
           return asked.fail({Code::kLimit, "the agent's open listings hold 16 million keys; finish some first"});
         }
         send_page(asked, base::CursorId{++last_cursor_}, std::move(cursor));
       });
}

void Listings::more(Request request, wire::More message) {
  auto found = cursors_.extract({request.connection().id, message.cursor});
  if (message.close) return request.reply(wire::Page{});
  if (!found) return request.fail({Code::kHistoryGone, "the listing was left unread for too long; start it again"});
  if (auto error = context_.access.admit(request.peer(), Right::kRead, found.mapped()->asked.path)) {
    return request.fail(*error);
  }
  send_page(request, message.cursor, std::move(found.mapped()));
}

void Listings::send_page(Request& request, base::CursorId id, std::unique_ptr<Cursor> cursor) {
  const std::vector<Record>& records = cursor->snapshot->records;
  const bool with_values = !cursor->asked.children && !cursor->asked.keys_only;
  const std::size_t begin = cursor->next;
  std::size_t end = begin;
  std::size_t bytes = 0;
  for (; end < records.size() && end - begin < kListingPageRecords && bytes < kListingPageBytes; ++end) {
    bytes += with_values ? records[end].bytes() : records[end].key().size();
  }
  const bool last = end == records.size();
  if (const auto [first, beyond] = cursors_of(request.connection());
      !last && std::distance(first, beyond) >= kMaxOpenListings) {
    return request.fail({Code::kLimit, "a client is limited to 256 unfinished listings; finish or close some first"});
  }

  request.reply_with(
      [snapshot = cursor->snapshot, asked = cursor->asked, begin, end, next = last ? base::CursorId{} : id] {
        wire::Page page{.cursor = next, .at = snapshot->at};
        for (std::size_t index = begin; index < end; ++index) {
          const Record& record = snapshot->records[index];
          if (asked.children) {
            page.children.push_back(Snapshots::child_name(record.key(), asked.path));
          } else {
            page.entries.push_back(record.entry());
            if (asked.keys_only) page.entries.back().value = {};
          }
        }
        return page;
      },
      bytes + kEntryOverheadBytes * (end - begin));

  if (last || request.connection().left) return;
  const Name name{request.connection().id, id};
  cursor->next = end;
  cursor->expiry.set(context_.now + kSnapshotPatience, [this, name] { cursors_.erase(name); });
  cursors_[name] = std::move(cursor);
}

std::pair<Listings::Cursors::iterator, Listings::Cursors::iterator> Listings::cursors_of(const Connection& connection) {
  return {cursors_.lower_bound({connection.id, {}}),
          cursors_.upper_bound({connection.id, base::CursorId{last_cursor_}})};
}

void Listings::leaving(Connection& connection) {
  const auto [first, beyond] = cursors_of(connection);
  cursors_.erase(first, beyond);
}

}  // namespace muster::core
