#include "tests/bench/workloads/coordination.h"

#include <csignal>
#include <filesystem>
#include <thread>

#include "tests/bench/workload.h"
#include "tests/bench/workloads/keys.h"

namespace muster::bench {
namespace {

const std::string& watched_key() {
  static const std::string key = "/bench/watched-00000000000000000";
  return key;
}

const std::string& lock_key() {
  static const std::string key = "/bench/lock-00000000000000000000";
  return key;
}

struct Contest {
  Timing timing;
  std::size_t hand_overs = 0;
};

Contest contend(Trial& trial, std::size_t contenders) {
  constexpr std::size_t kNobody = std::string::npos;
  const auto driver = trial.driver();
  std::vector<Client*> clients(contenders);
  for (Client*& client : clients) client = &driver->connect({.alone = contenders == 1});
  std::atomic<std::size_t> last_holder = kNobody;
  std::atomic<std::size_t> hand_overs = 0;
  std::vector<Done> granted(contenders);
  Loop loop(*driver, contenders, [&](const Loop::Lane& lane) {
    if (lane.round == 0) {
      granted[lane.index] = [&](std::string_view) {
        if (last_holder.exchange(lane.index) != lane.index) ++hand_overs;
        clients[lane.index]->send(Op::kUnlock, lock_key(), {}, lane.done);
      };
    }
    clients[lane.index]->send(Op::kLock, lock_key(), {}, granted[lane.index]);
  });
  loop.run_for(trial.warm_up());
  hand_overs = 0;
  const Timing timing = trial.metered([&] { return loop.run_for(trial.duration()); });
  return {timing, hand_overs};
}

/// A lock that is given up at once cannot show that it excludes anybody, so this one is held for a while.
void check_exclusion(Trial& trial) {
  const auto driver = trial.driver();
  Client& holder = driver->connect();
  Client& waiter = driver->connect();
  std::atomic<bool> released = false;
  std::atomic<bool> granted = false;
  const Done on_grant = [&](std::string_view) {
    if (!released) driver->fail("two clients held the lock at once");
    granted = true;
  };
  driver->call(holder, Op::kLock, lock_key());
  waiter.send(Op::kLock, lock_key(), {}, on_grant);
  driver->idle_for(std::chrono::milliseconds(50));
  released = true;
  driver->call(holder, Op::kUnlock, lock_key());
  driver->until([&] { return granted.load(); });
  driver->call(waiter, Op::kUnlock, lock_key());
}

}  // namespace

Seconds time_put_to_watcher(Trial& trial, std::size_t watchers) {
  const auto driver = trial.driver();
  Client& writer = driver->connect();
  std::string value = make_value();
  driver->call(writer, Op::kPut, watched_key(), value);

  // A round ends when both the reply and the last event have come.
  const Loop::Lane* current = nullptr;
  std::atomic<int> awaited = 0;
  std::atomic<std::size_t> unseen = 0;
  Clock::time_point sent;
  std::vector<Seconds> samples;
  const Done arrived = [&](std::string_view) {
    if (--awaited == 0) current->done({});
  };
  const Done on_value = [&](std::string_view seen) {
    if (seen != value) return driver->fail("a watcher got the wrong value");
    if (--unseen > 0) return;
    samples.emplace_back(Clock::now() - sent);
    arrived({});
  };
  for (std::size_t count = 0; count < watchers; ++count) driver->watch(driver->connect(), watched_key(), on_value);
  Loop loop(*driver, 1, [&](const Loop::Lane& lane) {
    current = &lane;
    awaited = 2;
    unseen = watchers;
    stamp(value, lane.round + 1);
    sent = Clock::now();
    writer.send(Op::kPut, watched_key(), value, arrived);
  });
  const auto timed = static_cast<std::ptrdiff_t>(trial.measure(loop).rounds);
  return median_of({samples.end() - timed, samples.end()});
}

double time_fan_out(Trial& trial, std::size_t watchers) {
  struct Watcher {
    Done on_value;
    std::atomic<std::size_t> last = 0;
  };
  const auto driver = trial.driver();
  Client& writer = driver->connect();
  std::string value = make_value();
  driver->call(writer, Op::kPut, watched_key(), value);

  const bool may_skip = trial.system().traits().skips_events;
  std::atomic<std::size_t> events = 0;
  std::vector<Watcher> all(watchers);
  for (Watcher& watcher : all) {
    watcher.on_value = [&](std::string_view seen) {
      const std::size_t number = stamp_of(seen);
      if (may_skip ? number < watcher.last : number != watcher.last + 1) driver->fail("an event is out of order");
      if (number > watcher.last) ++events;
      watcher.last = number;
    };
    driver->watch(driver->connect(), watched_key(), watcher.on_value);
  }
  Loop loop(*driver, 1, [&](const Loop::Lane& lane) {
    writer.send(Op::kPut, watched_key(), stamp(value, lane.round + 1), lane.done);
  });
  const auto write_for = [&](Seconds time) {
    const auto start = Clock::now();
    events = 0;
    loop.run_for(time);
    const auto has_all = [&](const Watcher& watcher) { return watcher.last == loop.rounds_of(0); };
    driver->until([&] { return std::ranges::all_of(all, has_all); });
    return Timing{events, Clock::now() - start};
  };
  write_for(trial.warm_up());
  return trial.metered([&] { return write_for(trial.duration()); }).rate();
}

Timing time_lock_and_unlock(Trial& trial) { return contend(trial, 1).timing; }

double time_hand_overs(Trial& trial, std::size_t contenders) {
  check_exclusion(trial);
  const Contest contest = contend(trial, contenders);
  return static_cast<double>(contest.hand_overs) / contest.timing.elapsed.count();
}

Seconds time_killed_holder(Trial& trial) {
  const auto driver = trial.driver();
  Client& waiter = driver->connect();
  return sample(trial, [&] {
    const auto holder = start_victim({"--hold-lock", trial.system().traits().name, trial.server().addresses()[0]});
    std::atomic<Clock::time_point> granted{};
    const Done on_grant = [&](std::string_view) { granted = Clock::now(); };
    waiter.send(Op::kLock, lock_key(), {}, on_grant);
    driver->idle_for(std::chrono::milliseconds(50));
    const auto killed = Clock::now();
    holder->signal(SIGKILL);
    driver->until([&] { return granted.load() != Clock::time_point(); });
    check(granted.load() > killed, "the lock was granted while its holder lived");
    driver->call(waiter, Op::kUnlock, lock_key());
    return granted.load() - killed;
  });
}

void hold_lock(const System& system, const std::string& address) {
  const auto driver = system.driver({address});
  driver->call(driver->connect({.alone = true, .shortest_lease = true}), Op::kLock, lock_key());
  await_death();
}

void await_death() {
  std::puts("ready");
  std::fflush(stdout);
  std::this_thread::sleep_for(Driver::kPatience);
  throw std::runtime_error("nobody killed this process");
}

std::unique_ptr<test::Process> start_victim(const std::vector<std::string>& args) {
  test::Command command{.args = {std::filesystem::read_symlink("/proc/self/exe")}};
  command.args.insert(command.args.end(), args.begin(), args.end());
  auto victim = std::make_unique<test::Process>(command);
  await([&] { return !victim->out().empty() || !victim->running(); }, "the process that is to be killed");
  check(victim->running(), victim->err());
  return victim;
}

Seconds sample(const Trial& trial, const std::function<Seconds()>& once) {
  std::vector<Seconds> samples;
  const auto end = Clock::now() + trial.duration();
  while (samples.empty() || Clock::now() < end) samples.push_back(once());
  return median_of(std::move(samples));
}

}  // namespace muster::bench
