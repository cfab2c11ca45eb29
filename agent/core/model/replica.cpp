#include "agent/core/model/replica.h"

#include <fmt/format.h>

#include "libclient/base/path.h"

namespace muster::core {

Revision Replica::rewound_at() const {
  const Record marker = records_.find(Kind::kMarker, kRewoundKey);
  return marker ? marker.revision() : 0;
}

void Replica::apply(std::span<const Event> transaction) {
  for (const Event& event : transaction) {
    const Record previous = records_.apply(event.record, event.action);
    position_ = event.position();
    updated.emit(event, previous);
  }
  committed.emit(transaction);
}

void Replica::replace(Records records, Position position) {
  records_ = std::move(records);
  position_ = position;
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
