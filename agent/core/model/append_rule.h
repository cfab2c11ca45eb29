// The rule that decides how an Append ends, for the stores that decide it in C++. The SQL of each server has a copy.
#pragma once

#include <algorithm>
#include <functional>
#include <set>
#include <tuple>

#include "agent/core/model/store_calls.h"

namespace muster::core {

/// The right of one agent to commit next, for a span of the database's clock.
struct Reservation {
  AgentId agent{};
  std::int64_t from_ms = 0;
  std::int64_t until_ms = 0;
};

/// A batch's dependencies, indexed so that each event is tested quickly. It views the keys that it was made from.
class DependencyIndex {
 public:
  explicit DependencyIndex(const std::vector<Dependency>& dependencies) {
    for (const Dependency& dependency : dependencies) {
      keys_.emplace(dependency.on, dependency.kind, dependency.key);
      if (dependency.on == On::kPrefix || dependency.on == On::kDelete) prefix_sizes_.insert(dependency.key.size());
      if (dependency.on == On::kOwner) owners_.insert(dependency.owner);
    }
  }

  bool is_broken_by(Action action, Kind kind, std::string_view key, SessionId owner) const {
    const auto has_prefix = [&](std::size_t size) {
      return keys_.contains({On::kPrefix, kind, key.substr(0, size)}) ||
             (action == Action::kDelete && keys_.contains({On::kDelete, kind, key.substr(0, size)}));
    };
    return (action != Action::kUpdate && keys_.contains({On::kExistence, kind, key})) ||
           keys_.contains({On::kRecord, kind, key}) || std::ranges::any_of(prefix_sizes_, has_prefix) ||
           owners_.contains(owner);
  }

 private:
  using On = Dependency::On;

  std::set<std::tuple<On, Kind, std::string_view>> keys_;
  std::set<std::size_t> prefix_sizes_;
  std::set<SessionId> owners_;
};

/// What a store finds while it holds the counter row for an Append.
struct AppendState {
  std::int64_t now_ms = 0;
  Reservation reservation;
  Revision oldest = 0;
  std::int64_t epoch = 0;   ///< From the caller's row, or 0 if it has none.
  std::size_t spooled = 0;  ///< How many of the batch's first `Append::spooled` changes are in the spool.
  BatchId base_batch{};     ///< The batch of the log's entry at the base's revision, if there is one.
  std::function<std::int64_t(AgentId)> heartbeat_count;
  /// Whether any event after the base breaks a dependency.
  std::function<bool()> has_broken_dependency;
};

inline Outcome judge_append(Caller caller, const Append& append, const AppendState& state) {
  const auto& [reserved_for, from_ms, until_ms] = state.reservation;
  if (reserved_for != caller.agent && state.now_ms >= from_ms && state.now_ms < until_ms) return Outcome::kBusy;
  if (state.epoch != caller.epoch || state.spooled != append.spooled) return Outcome::kFenced;
  const bool has_base = append.base.revision == 0 ? state.oldest == 0 : state.base_batch == append.base.batch;
  const bool all_silent = std::ranges::all_of(append.expected_heartbeats, [&](const ExpectedHeartbeat& expected) {
    return state.heartbeat_count(expected.agent) == expected.heartbeat_count;
  });
  return has_base && all_silent && !state.has_broken_dependency() ? Outcome::kCommitted : Outcome::kConflict;
}

}  // namespace muster::core
