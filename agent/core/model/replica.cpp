#include "agent/core/model/replica.h"

#include <fmt/format.h>

#include <algorithm>

#include "libclient/base/path.h"

namespace muster::core {

Revision Replica::rewound_at() const {
  const Record marker = records_.find(Kind::kMarker, kRewoundKey);
  return marker ? marker.revision() : 0;
}

bool Replica::is_lost(Revision revision) const {
  // A watch that starts at a marker itself has missed nothing.
  return std::ranges::any_of(
      failovers_, [&](const Failover& each) { return revision > each.after && revision < each.marked_at - 1; });
}

void Replica::read_failovers() {
  failovers_.clear();
  for (const Record& marker : records_.with_prefix(Kind::kMarker, kFailoverPrefix)) {
    failovers_.push_back(
        {from_hex(marker.key().substr(kFailoverPrefix.size())), marker_number(marker, "after"), marker.revision()});
  }
}

void Replica::apply(std::span<Event> transaction) {
  for (Event& event : transaction) {
    // A copy frees the lender once its last borrower has been applied.
    if (event.record.borrows()) event.record = Record(event.record.fields());
    const Record previous = records_.apply(event.record, event.action);
    if (event.value_omitted()) event.deleted = previous;
    position_ = event.position();
    if (event.record.kind() == Kind::kMarker) read_failovers();
    updated.emit(event, previous);
  }
  committed.emit(transaction);
}

void Replica::discard_value(Kind kind, std::string_view key) {
  const Record record = records_.find(kind, key);
  if (!record) return;
  RecordFields fields = record.fields();
  fields.value = {};
  records_.apply(Record(std::move(fields)), Action::kUpdate);
}

void Replica::replace(Records records, Position position) {
  records_ = std::move(records);
  position_ = position;
  read_failovers();
  replaced.emit();
  reloaded.emit();
}

void Replica::report_unreadable(const Record& record) const {
  constexpr std::size_t kMaxReports = 100;
  if (reported_.size() == kMaxReports || !reported_.emplace(record.kind(), record.key()).second) return;
  environment_.warn(
      fmt::format("this agent cannot read the record {} of kind {}, written at revision {}, perhaps by a "
                  "later release; it keeps the record and does not act on it",
                  base::quote(record.key()), static_cast<int>(record.kind()), record.revision()));
}

}  // namespace muster::core
