#include "agent/core/sync/replica_loader.h"

namespace muster::core {

void ReplicaLoader::add(const RecordPage& page) {
  if (unverified_.empty()) position = page.checkpoint;
  if (unverified_.empty() || unverified_.back() != page.checkpoint) unverified_.push_back(page.checkpoint);
  for (const Record& record : page.records) records.apply(record, Action::kAdd);
  scan_.reset();
  if (page.more) scan_ = Scan{page.records.back().kind(), std::string(page.records.back().key())};
}

ReplicaLoader::Progress ReplicaLoader::replay(const LogPage& page) {
  if (position.revision < page.oldest || position.revision > page.head || position.batch != page.start_batch) {
    return Progress::kMustRestart;
  }
  std::erase(unverified_, position);
  for (const Event& event : page.events) {
    const Record scanned = records.find(event.record.kind(), event.record.key());
    if (!scanned || scanned.revision() < event.record.revision()) records.apply(event.record, event.action);
    position = event.position();
    std::erase(unverified_, position);
  }
  if (page.more) return Progress::kUnfinished;
  return unverified_.empty() ? Progress::kFinished : Progress::kMustRestart;
}

}  // namespace muster::core
