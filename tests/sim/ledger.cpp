#include "tests/sim/ledger.h"

#include <algorithm>

#include "agent/core/model/formats/session_record.h"
#include "libclient/base/path.h"
#include "tests/sim/scheduler.h"
#include "tests/sim/transcript.h"

namespace muster::sim {
namespace {

std::pair<core::Kind, std::string_view> name_of(const core::Record& record) { return {record.kind(), record.key()}; }

void check_fit(const core::Event& event, const core::Record& previous) {
  const core::Record& record = event.record;
  if ((event.action == core::Action::kAdd) == static_cast<bool>(previous)) {
    throw Violation("W1 event types", "{} does not fit the key's existence", render(event));
  }
  if (previous && previous.owner() != record.owner()) throw Violation("K5", "{} changes the owner", render(event));
  if (event.action == core::Action::kDelete && record.kind() == core::Kind::kData &&
      record.value() != previous.value()) {
    throw Violation("W1 last value", "{} lacks the last value", render(event));
  }
}

void check_owners(const Moment& moment) {
  for (const core::Record& record : moment.records) {
    const auto is_its_session = [&](const core::Record& other) {
      return other.kind() == core::Kind::kSession && other.owner() == record.owner();
    };
    if (record.owner() != core::SessionId{} && std::ranges::none_of(moment.records, is_its_session)) {
      throw Violation("S2", "{} outlives its session at revision {}", record.key(), moment.revision());
    }
  }
}

}  // namespace

core::Record Moment::find(core::Kind kind, std::string_view key) const {
  const auto found = std::ranges::lower_bound(records, std::pair(kind, key), {}, name_of);
  return found != records.end() && name_of(*found) == std::pair(kind, key) ? *found : core::Record{};
}

std::vector<core::Record> Moment::subtree(std::string_view root) const {
  std::vector<core::Record> found;
  for (const core::Record& record : records) {
    if (record.kind() == core::Kind::kData && base::within(record.key(), root)) found.push_back(record);
  }
  return found;
}

std::vector<core::Record> Moment::queue(std::string_view lock) const {
  std::vector<core::Record> found;
  for (const core::Record& record : records) {
    if (record.kind() == core::Kind::kLock && core::lock_of(record) == lock) found.push_back(record);
  }
  std::ranges::sort(found, {}, &core::Record::revision);
  return found;
}

bool Moment::holds(std::string_view lock, core::Revision token) const {
  const std::vector<core::Record> contenders = queue(lock);
  const auto own = std::ranges::find(contenders, token, &core::Record::revision);
  if (own == contenders.end()) return false;
  const auto agrees = [&](const core::Record& earlier) { return earlier.detail() == own->detail(); };
  const auto [limit, shared] = core::mode_of(*own);
  return (shared || own - contenders.begin() < limit) && std::all_of(contenders.begin(), own, agrees);
}

bool Moment::follows(const Moment& earlier) const {
  const Moment* moment = this;
  while (moment->revision() > earlier.revision()) moment = moment->previous;
  return moment == &earlier;
}

std::vector<const Moment*> between(const Moment& before, const Moment& last) {
  std::vector<const Moment*> moments;
  for (const Moment* moment = &last; moment != &before; moment = moment->previous) moments.push_back(moment);
  std::ranges::reverse(moments);
  return moments;
}

bool shows(const wire::Entry& entry, const core::Record& record) {
  return record && entry.key == record.key() && entry.value == record.value() && entry.revision == record.revision() &&
         entry.session == record.owner() && entry.time_ms == record.time_ms() &&
         entry.author.name == record.author()->name &&
         entry.created.value_or(record.lineage().created) == record.lineage().created &&
         entry.version.value_or(record.lineage().version) == record.lineage().version;
}

const Moment& Ledger::at(core::Position position) const {
  if (position == core::Position{}) return moments_.front();
  for (auto [next, end] = by_revision_.equal_range(position.revision); next != end; ++next) {
    if (next->second->event.batch == position.batch) return *next->second;
  }
  throw Violation("K2 durable", "revision {} was shown, and was never committed in that batch", position.revision);
}

void Ledger::add(const core::Event& event) {
  const core::Record previous = head_->find(event.record.kind(), event.record.key());
  check_fit(event, previous);
  event.record.set_lineage(previous ? core::Lineage{previous.lineage().created, previous.lineage().created_ms,
                                                    previous.lineage().version + 1}
                                    : core::Lineage{event.record.revision(), event.record.time_ms(), 1});
  Moment& moment = moments_.emplace_back(Moment{event, head_, head_->records});
  const auto place = std::ranges::lower_bound(moment.records, name_of(event.record), {}, name_of);
  if (event.action == core::Action::kAdd) moment.records.insert(place, event.record);
  if (event.action == core::Action::kUpdate) *place = event.record;
  if (event.action == core::Action::kDelete) moment.records.erase(place);
  by_revision_.emplace(moment.revision(), &moment);
  head_ = &moment;
  if (event.last) check_owners(moment);
}

void Ledger::rewind(core::Revision revision) {
  ++rewinds_;
  while (head_->revision() > revision) head_ = head_->previous;
  for (auto next = by_revision_.upper_bound(revision); next != by_revision_.end(); ++next) next->second->lost = true;
}

}  // namespace muster::sim
