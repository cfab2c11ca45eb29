// The largest changes that Muster allows, and what they cost everyone else.
#include <fmt/format.h>

#include <future>
#include <thread>

#include "muster.hpp"
#include "tests/bench/systems/muster.h"
#include "tests/bench/workload.h"
#include "tests/bench/workloads/jobs.h"
#include "tests/bench/workloads/keys.h"

namespace muster::bench {
namespace {

/// A client that writes a small key every 10 ms, on a thread of its own.
class Bystander {
 public:
  Bystander(const Trial& trial, std::size_t agent)
      : client_(blocking_client(trial, agent)), key_(fmt::format("/bystander/{}", agent)) {
    client_.put(key_, "here").or_throw();
    longest_ = std::async(std::launch::async, [this] { return write_until_stopped(); });
  }
  ~Bystander() { stopped_ = true; }

  /// Gives the longest that one of its puts took.
  Seconds stop() {
    stopped_ = true;
    return longest_.get();
  }

 private:
  Seconds write_until_stopped() const {
    Seconds longest{};
    while (!stopped_) {
      const auto start = Clock::now();
      client_.put(key_, "here").or_throw();
      longest = std::max<Seconds>(longest, Clock::now() - start);
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    return longest;
  }

  muster::Client client_;
  std::string key_;
  std::atomic<bool> stopped_ = false;
  std::future<Seconds> longest_;
};

/// `change` goes through the first of two agents, and leaves `keys_left` keys in /bench.
Figures measure_change(Trial& trial, std::size_t keys_left, const std::function<void()>& change) {
  Bystander same(trial, 0);
  Bystander other(trial, 1);
  const PeakMemory memory(trial.server().pids());
  const auto start = Clock::now();
  change();
  const Seconds took = Clock::now() - start;
  check(count_children(blocking_client(trial, 1), "/bench") == keys_left, "the other agent lacks part of the change");
  // The bystanders go on, since folding the change into the checkpoint can hold them up too.
  std::this_thread::sleep_for(3 * trial.duration());
  const Seconds same_wait = same.stop();
  const Seconds other_wait = other.stop();
  return {took.count(), same_wait.count(), other_wait.count(), memory.start_mib(), memory.peak_mib()};
}

Workload bulk_workload(const std::string& name, const std::string& title, std::function<Figures(Trial&)> run) {
  using enum Unit;
  return {name,
          {Kind::kMuster},
          {{title, kSeconds},
           {"meanwhile, the longest put on the same agent", kSeconds},
           {"meanwhile, the longest put on another agent", kSeconds},
           {"the larger agent's memory before", kMib},
           {"the larger agent's memory at its peak", kMib}},
          std::move(run)};
}

Figures large_delete(Trial& trial) {
  constexpr std::size_t kBytes = 1'000'000;
  trial.serve({.agents = 2});
  const Keys keys = make_keys(trial.scaled(1'000));
  const muster::Client client = blocking_client(trial);
  const std::string value = make_value(kBytes);
  for (const std::string& key : keys) client.put(key, value).or_throw();
  return measure_change(trial, 0, [&] {
    const Result erased = client.erase("/bench", {.flags = MUSTER_RECURSIVE}).or_throw();
    check(std::cmp_equal(erased->deleted, keys.size()), "the delete counted the wrong number of keys");
  });
}

Figures large_job(Trial& trial) {
  // With their keys, 250,000 of these come to 127 MiB.
  constexpr std::size_t kBytes = 500;
  trial.serve({.agents = 2});
  const Keys keys = make_keys(trial.scaled(250'000));
  const std::string value = make_value(kBytes);
  std::vector<muster_row> rows;
  rows.reserve(keys.size());
  for (const std::string& key : keys) rows.push_back({key.c_str(), bytes(value)});
  const muster::Client client = blocking_client(trial);
  submit_and_plan(client, "large", 1);
  const Task task(client, kJobType);
  task.claim(kJobPatience).or_throw();
  task.stage(rows).or_throw();
  return measure_change(trial, keys.size(), [&] {
    task.finish({.good = std::ssize(rows)}).or_throw();
    await_finished(client, "large");
  });
}

}  // namespace

Suite bulk_suite() {
  return {"bulk",
          "Large changes",
          false,
          {bulk_workload("bulk-delete", "recursive delete of 1 GB, in 1,000 keys", large_delete),
           bulk_workload("bulk-job", "commit of a job of 127 MiB, in 250,000 keys", large_job)}};
}

}  // namespace muster::bench
