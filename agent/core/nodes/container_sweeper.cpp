#include "agent/core/nodes/container_sweeper.h"

#include <algorithm>

namespace muster::core {
namespace {

/// More containers than this go in several transactions, with clients' writes in between.
constexpr std::size_t kMaxSweptContainers = 4096;
constexpr Duration kPauseAfterSweep = 100ms;

bool is_empty_container(const NodeState& state) {
  return state.container_ms && state.creates > 0 && state.children == 0;
}

}  // namespace

ContainerSweeper::ContainerSweeper(const Common& common, const AgentMonitor& monitor)
    : Common(common),
      monitor_(monitor),
      next_look_(timers_),
      subscriptions_{monitor.observed.subscribe([this] { look(); }),
                     replica_.updated.subscribe([this](const Event& event, const Record&) {
                       if (event.record.kind() == Kind::kNode) note(event.record, event.action != Action::kDelete);
                     }),
                     replica_.replaced.subscribe([this] {
                       empty_.clear();
                       for (const Record& record : replica_.records().with_prefix(Kind::kNode)) note(record, true);
                     })} {}

void ContainerSweeper::note(const Record& record, bool exists) {
  const NodeState state = exists ? node_state(record) : NodeState{};
  if (is_empty_container(state)) {
    empty_[std::string(record.key())] = timers_.after_ms(*state.container_ms);
  } else {
    empty_.erase(record.key());
  }
}

void ContainerSweeper::look() {
  const auto is_due = [&](const auto& container) { return container.second <= timers_.now(); };
  if (sweeping_ || !monitor_.is_leader() || std::ranges::none_of(empty_, is_due)) return;
  sweeping_ = true;
  pipeline_.submit([this](Draft& draft) { plan(draft); },
                   [this] {
                     sweeping_ = false;
                     next_look_.set(timers_.now() + kPauseAfterSweep, [this] { look(); });
                   });
}

void ContainerSweeper::plan(Draft& draft) const {
  std::size_t swept = 0;
  for (const auto& [path, due] : empty_) {
    if (due > timers_.now()) continue;
    // A record that is not committed is from a client's write in this very batch.
    const Record node = draft.tree().read(path);
    const Record key = draft.get(Kind::kData, path);
    if (node && node.committed() && key) draft.erase(key, self_);
    if (++swept == kMaxSweptContainers) return;
  }
}

}  // namespace muster::core
