#include "libclient/cli/jobs/differences.h"

#include <fmt/format.h>

#include <span>

#include "libclient/base/path.h"
#include "libclient/cli/failure.h"

namespace muster::cli {
namespace {

/// This follows the agent's rule in job_keys.cpp. Deleting a key that is not there is no difference.
std::optional<Difference> difference_of(const base::Row& row, const muster_entry* entry) {
  if (entry == nullptr) return row.erase ? std::nullopt : std::optional(Difference::kAdded);
  if (row.erase) return Difference::kDeleted;
  if (entry->session != 0) {
    throw Failure(kNo, fmt::format("the load would be cancelled, since the key {} is ephemeral, and belongs to {} (pid "
                                   "{} on {})",
                                   base::quote(row.key), base::quote(entry->author.name), entry->author.pid,
                                   base::quote(entry->author.host)));
  }
  const bool has_ttl = entry->ttl_ms != 0 || row.ttl_ms != 0;
  return view_of(entry->value) == row.value && !has_ttl ? Difference::kUnchanged : Difference::kChanged;
}

/// Null if the values are more than one transaction may get.
Reply get_together(Client& client, std::span<const base::Row> rows) {
  std::vector<muster_step> gets;
  gets.reserve(rows.size());
  for (const base::Row& row : rows) gets.push_back({.op = MUSTER_OP_GET, .key = row.key.c_str()});
  const muster_status expected = rows.size() > 1 ? MUSTER_LIMIT : MUSTER_OK;
  return client.ask_unless(expected, muster_txn, gets.data(), gets.size(), nullptr, std::size_t{0}, nullptr);
}

}  // namespace

void compare_rows(Client& client, const Spool& spool, const OnDifference& on_difference) {
  for (const Spool::Slice& slice : spool.slices()) {
    RowCounts unused;
    const std::vector<base::Row> rows = spool.read(slice, unused, Spool::Overruled::kSkip);
    std::size_t count = base::kMaxOperations;
    for (std::span rest(rows); !rest.empty();) {
      count = std::min(count, rest.size());
      const Reply reply = get_together(client, rest.first(count));
      if (!reply) {
        count /= 2;
        continue;
      }
      for (std::size_t row = 0; row < count; ++row) {
        const std::optional<Difference> difference = difference_of(rest[row], reply->steps[row].entry);
        if (difference) on_difference(*difference, rest[row].key);
      }
      rest = rest.subspan(count);
    }
  }
}

}  // namespace muster::cli
