#include "agent/store/common/page.h"

namespace muster::store {

bool PageBuilder::add(core::RecordPage& page, const StoredRow& row) {
  if (full()) {
    page.more = true;
    return false;
  }
  page.records.push_back(make(row));
  return true;
}

bool PageBuilder::add(core::LogPage& page, const StoredRow& row, core::Revision goal) {
  if (full()) return false;
  page.events.push_back({make(row), core::BatchId{row.batch}, static_cast<core::Action>(row.action), row.last});
  page.more = row.revision < goal;
  return true;
}

core::Record PageBuilder::make(const StoredRow& row) {
  if (!last_author_ || last_author_->json != row.author) last_author_ = authors_.intern(row.author);
  core::Record record({static_cast<core::Kind>(row.kind), row.key, row.value, row.detail, core::SessionId{row.owner},
                       last_author_, row.revision, row.time_ms, row.lineage});
  ++rows_;
  bytes_ += record.bytes();
  return record;
}

}  // namespace muster::store
