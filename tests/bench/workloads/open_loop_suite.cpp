// Puts that come at a fixed rate, whether or not the earlier ones have been answered.
#include <fmt/format.h>

#include <cmath>
#include <random>

#include "tests/bench/workload.h"
#include "tests/bench/workloads/keys.h"

namespace muster::bench {
namespace {

/// Sends puts at random moments, as independent users would. A put's time counts from when it was due, so a stall
/// counts against every put that it holds up.
class OpenLoop {
 public:
  OpenLoop(Trial& trial, const Keys& keys)
      : keys_(keys), driver_(trial.driver()), clients_(connect_all(*driver_, {kConnections, 1})) {
    for (Slot& slot : slots_) {
      slot.done = [&slot](std::string_view) {
        *slot.took = Clock::now() - slot.due;
        slot.busy = false;
      };
    }
  }

  /// The time of each put, or none if the server fell far behind.
  std::vector<Seconds> run(double rate, Seconds duration) {
    std::vector<Seconds> times(static_cast<std::size_t>(std::ceil(rate * duration.count())));
    std::exponential_distribution<double> gap(rate);
    Clock::time_point due = Clock::now();
    std::size_t sent = 0;
    for (; sent < times.size() && Clock::now() < due + kFarBehind; ++sent) {
      due += std::chrono::duration_cast<Clock::duration>(Seconds(gap(random_)));
      driver_->idle_until(due);
      Slot& slot = slots_[sent % slots_.size()];
      driver_->until([&] { return !slot.busy; });
      slot.due = due;
      slot.took = &times[sent];
      slot.busy = true;
      clients_[sent % clients_.size()]->send(Op::kPut, key_of(sent), stamp(slot.value, sent), slot.done);
    }
    for (const Slot& slot : slots_) driver_->until([&] { return !slot.busy; });
    check(stamp_of(driver_->call(*clients_[0], Op::kGet, key_of(sent - 1))) == sent - 1,
          "an acknowledged put is not there");
    return sent == times.size() ? times : std::vector<Seconds>();
  }

 private:
  static constexpr std::size_t kConnections = 16;
  static constexpr std::size_t kMostInFlight = 1024;
  static constexpr std::chrono::seconds kFarBehind{2};

  struct Slot {
    std::string value = make_value();
    Done done;
    Clock::time_point due;
    Seconds* took = nullptr;
    std::atomic<bool> busy = false;
  };

  const std::string& key_of(std::size_t put) const { return keys_[put % keys_.size()]; }

  const Keys& keys_;
  std::vector<Slot> slots_ = std::vector<Slot>(kMostInFlight);
  std::unique_ptr<Driver> driver_;
  std::vector<Client*> clients_;
  std::mt19937_64 random_;
};

double percentile(const std::vector<Seconds>& sorted, double percent) {
  if (sorted.empty()) return std::numeric_limits<double>::infinity();
  return sorted[static_cast<std::size_t>(static_cast<double>(sorted.size()) * percent / 100)].count();
}

Workload at_rate(std::size_t thousands, std::size_t agents) {
  const auto run = [=](Trial& trial) -> Figures {
    trial.serve({.agents = trial.scaled(agents), .agent_flags = {"--event-retention", "2s"}});
    const Keys keys = preload(trial);
    const auto rate = static_cast<double>(trial.scaled(1000 * thousands, 100));
    OpenLoop loop(trial, keys);
    std::vector<Seconds> times;
    if (!loop.run(rate, trial.warm_up()).empty()) {
      trial.metered([&] {
        const auto start = Clock::now();
        times = loop.run(rate, 10 * trial.duration());
        return Timing{times.size(), Clock::now() - start};
      });
    }
    std::ranges::sort(times);
    return {percentile(times, 50), percentile(times, 99), percentile(times, 99.9)};
  };
  const std::string name = fmt::format("open-{}k", thousands);
  const std::string title = fmt::format("{},000 puts a second{}: ", thousands, agents > 1 ? " over 16 agents" : "");
  return {agents > 1 ? name + "-agents" : name,
          {Kind::kMuster, Kind::kPeer},
          {{title + "median", Unit::kSeconds},
           {title + "99th percentile", Unit::kSeconds},
           {title + "99.9th percentile", Unit::kSeconds}},
          run,
          agents > 1 ? name : ""};
}

}  // namespace

Suite open_loop_suite() { return {"open", "At a fixed rate", false, {at_rate(2, 1), at_rate(20, 1), at_rate(2, 16)}}; }

}  // namespace muster::bench
