#include "agent/core/keys/expiry_table.h"

#include <algorithm>

#include "agent/core/commit/key_rules.h"

namespace muster::core {
namespace {

using std::chrono::milliseconds;

/// A reading is rounded down, so the TTL may have begun up to a millisecond after it.
std::int64_t due_ms(const Ttl& ttl) { return ttl.from.ms + ttl.length_ms + 1; }

}  // namespace

ExpiryTable::ExpiryTable(const Common& common)
    : Common(common),
      subscriptions_{replica_.replaced.subscribe([this] { rebuild(); }),
                     replica_.updated.subscribe([this](const Event& event, const Record& previous) {
                       if (is_marker(event.record, kClocksKey)) learn_from(event.record);
                       // The add comes first, so that a clock is not forgotten while its only key is updated.
                       if (event.action != Action::kDelete) add(event.record);
                       remove(previous);
                       if (event.record.kind() == Kind::kNode) children_changed(event.record.key());
                     })} {}

std::int64_t ExpiryTable::time_left_ms(const Record& key) const {
  const std::optional<Ttl> ttl = key_detail(key).ttl;
  if (!ttl) return 0;
  // A listing can still show a key that has gone.
  const auto clock = clocks_.find(ttl->from.agent);
  if (clock == clocks_.end()) return 1;
  return std::clamp<std::int64_t>(to_ms(clock->second.reaches(due_ms(*ttl)) - timers_.now()), 1, ttl->length_ms);
}

ClockReadings ExpiryTable::readings() const {
  ClockReadings known{read_clock(*this)};
  for (const auto& [agent, clock] : clocks_) {
    known.readings.emplace_back(agent, to_ms(timers_.now().time_since_epoch() + clock.ahead));
  }
  return known;
}

/// How long ago a record's reading was taken, at least. Only an agent on the writer's machine can tell. Copies of a
/// virtual machine share a boot but not a clock, so the database's clock must say so too.
Duration ExpiryTable::least_age(const ClockReading& reading, const Record& record) const {
  if (reading.boot == 0 || reading.boot != settings_.boot) return {};
  const std::int64_t age_ms = std::min(read_clock(*this).ms - reading.ms - 1, database_.now_ms() - record.time_ms());
  return milliseconds(std::max<std::int64_t>(age_ms, 0));
}

/// The clock now reads at least `reading`.
void ExpiryTable::learn(AgentId agent, Clock& clock, Duration reading) {
  const Duration ahead = reading - timers_.now().time_since_epoch();
  clock.ahead = agent == settings_.agent ? Duration{} : std::max(clock.ahead, ahead);
  advanced.emit(agent, clock);
}

void ExpiryTable::learn_from(const Record& marker) {
  const auto [at, readings] = clocks_of(marker);
  for (const auto& [agent, ms] : readings) {
    const auto clock = clocks_.find(agent);
    if (clock != clocks_.end()) learn(agent, clock->second, milliseconds(ms) + least_age(at, marker));
  }
}

void ExpiryTable::add(const Record& key) {
  const std::optional<Ttl> ttl = key_detail(key).ttl;
  if (!ttl || is_spared(key, *ttl)) return;
  Clock& clock = clocks_[ttl->from.agent];
  clock.keys[{due_ms(*ttl), key.revision()}] = key;
  learn(ttl->from.agent, clock, milliseconds(ttl->from.ms) + least_age(ttl->from, key));
}

void ExpiryTable::remove(const Record& key) {
  const std::optional<Ttl> ttl = key_detail(key).ttl;
  if (!ttl) return;
  const auto clock = clocks_.find(ttl->from.agent);
  if (clock == clocks_.end()) return;
  clock->second.keys.erase({due_ms(*ttl), key.revision()});
  if (clock->second.keys.empty()) clocks_.erase(clock);
}

/// A node that its children keep from expiring is left out of the table meanwhile.
void ExpiryTable::children_changed(std::string_view path) {
  const Record key = replica_.records().find(Kind::kData, path);
  const std::optional<Ttl> ttl = key_detail(key).ttl;
  if (ttl && is_spared(key, *ttl)) return remove(key);
  if (ttl && ttl->of_node) add(key);
}

bool ExpiryTable::is_spared(const Record& key, const Ttl& ttl) const {
  return ttl.of_node && node_state(replica_.records().find(Kind::kNode, key.key())).children > 0;
}

/// What is known of the clocks stays true whatever became of the records, so it is kept.
void ExpiryTable::rebuild() {
  for (auto& [agent, clock] : clocks_) clock.keys.clear();
  for (const Record& key : replica_.records().with_prefix(Kind::kData)) add(key);
  absl::erase_if(clocks_, [](const auto& entry) { return entry.second.keys.empty(); });
  learn_from(replica_.records().find(Kind::kMarker, kClocksKey));
}

}  // namespace muster::core
