// The store in memory, behind a network that delays and loses things.
#pragma once

#include <functional>
#include <map>

#include "tests/sim/ledger.h"
#include "tests/sim/memory_store.h"
#include "tests/sim/scenario.h"

namespace muster::sim {

class Database {
 public:
  /// A call that hangs fails after this long.
  static constexpr Duration kCallTimeout = 1500ms;

  /// An agent's connection. It outlives every call.
  struct Line {
    std::size_t host = 0;
    std::string_view name;
    std::function<void(core::Answer)> answered;
    std::function<void()> notified;
    int restarts = 0;  ///< A crash or a restore breaks the connections that were made before it.
  };

  enum class Trouble { kRefuses, kHangs, kRefusesWrites };

  /// `committed` is called for each transaction, with the moments before it and at its end.
  Database(Scheduler& scheduler, const Scenario& scenario, Ledger& ledger,
           std::function<void(const Moment&, const Moment&)> committed);

  void call(Line& line, const core::Call& call);

  void cut(std::size_t host, Trouble trouble, Duration length);
  void be_flaky(Duration length) { flaky_until_ = scheduler_.now() + length; }
  void shift_clock(Duration shift) { skew_ += shift; }
  void restore(const MemoryStore& backup);
  /// Promotes a standby that had got as far as this.
  void fail_over(const MemoryStore& standby);

  const MemoryStore& store() const { return store_; }
  /// The highest revision that was ever pruned, in any history.
  core::Revision pruned() const { return pruned_; }
  /// When the last reap that was held up arrives.
  Instant slow_until() const { return slow_until_; }
  /// When a heartbeat or a join of the agent last committed.
  Instant last_beat(core::AgentId agent) const { return beats_.at(agent).at; }

 private:
  using CallPtr = std::shared_ptr<const core::Call>;
  struct Beat {
    std::int64_t count = 0;
    Instant at;
  };
  struct Cut {
    Trouble trouble = Trouble::kRefuses;
    Instant until;
  };

  void arrive(Line& line, const CallPtr& call);
  void depart(Line& line, const CallPtr& call, core::Answer effect);
  core::Answer apply(Line& line, const core::Call& call);
  bool obstructed(Line& line, const core::Call& call);
  void fail(Line& line, Duration delay, std::string_view why);
  void crash();
  void record_durable_events();
  void notify_others(const Line& committer, core::Revision after);
  void go_back_to(const MemoryStore& state);
  bool mishap() { return scheduler_.now() < flaky_until_ && scheduler_.random.one_in(scenario_.mishap_rarity); }
  Duration delay();

  Scheduler& scheduler_;
  const Scenario& scenario_;
  Ledger& ledger_;
  std::function<void(const Moment&, const Moment&)> committed_;

  MemoryStore store_;
  std::map<core::AgentId, Line*> listeners_;
  std::map<core::AgentId, Beat> beats_;
  std::map<std::size_t, Cut> cuts_;
  Instant flaky_until_;
  Instant slow_until_;
  Duration skew_ = 24h * 365 * 50;
  int restarts_ = 0;
  std::size_t recorded_events_ = 0;
  core::Revision pruned_ = 0;
};

}  // namespace muster::sim
