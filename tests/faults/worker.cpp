// A client that the fault tests kill and freeze. It registers, reads, writes and takes locks, and records all of it.
// It also works on jobs.
//
// usage: fault_worker SOCKET NAME HISTORY
//
// Once its standard input ends it shows that it can still do each of those things, and exits with 0 if so.
#include "tests/faults/worker.h"

#include <atomic>
#include <iostream>
#include <muster.hpp>
#include <random>
#include <thread>

#include "tests/faults/history.h"
#include "tests/support/eventually.h"

namespace muster::test {
namespace {

using namespace std::chrono_literals;
using Kind = Fact::Kind;

/// Few, so that conditions often meet other agents' writes.
constexpr int kKeys = 3;
constexpr auto kPause = 25ms;

int pick(int count) {
  thread_local std::mt19937 random{std::random_device()()};
  return std::uniform_int_distribution(0, count - 1)(random);
}

class Worker {
 public:
  Worker(const std::string& socket, std::string name, const std::string& history)
      : name_(std::move(name)),
        recorder_(history),
        client_({.socket_path = socket,
                 .name = name_,
                 .session_timeout = kWorkerSessionTimeout,
                 .timeout = 1s,
                 .flags = MUSTER_NO_WAIT}) {}

  bool run() {
    while (!client_.register_key("/live/" + name_, name_)) std::this_thread::sleep_for(kPause);
    {
      const std::jthread keys = repeat([this] { use_a_key(); });
      // The leader stays long enough that faults often meet it in office.
      const std::jthread leader = repeat([this] { hold("/leader", 1, pick(1500) * 1ms); });
      const std::jthread mutex = repeat([this] { hold("/mutex", 1, pick(100) * 1ms); });
      const std::jthread semaphore = repeat([this] { hold("/semaphore", 2, pick(300) * 1ms); });
      const std::jthread tasks = repeat([this] { do_a_task(); });
      std::cin.get();
      stopping_ = true;
    }
    return eventually([this] { return hold("/leader", 1, 0ms) && client_.get("/live/" + name_); });
  }

 private:
  std::jthread repeat(std::function<void()> step) {
    return std::jthread([this, step = std::move(step)] {
      for (; !stopping_; std::this_thread::sleep_for(kPause)) step();
    });
  }

  void use_a_key() {
    const std::string key = "/key/" + std::to_string(pick(kKeys));
    if (pick(4) == 0) return void(write({.key = key}, {}));
    const std::string value = read(key, pick(3) == 0);
    if (value == kNone || pick(2) == 0) return;
    const std::string stored = padded(value);
    write({.key = key, .expected = value}, {{.test = MUSTER_IF_VALUE, .key = key.c_str(), .value = bytes(stored)}});
  }

  std::string read(const std::string& key, bool cached) {
    Fact fact{.kind = cached ? Kind::kCachedRead : Kind::kRead, .client = name_, .start_us = now_us(), .key = key};
    const Result found = client_.get(key, {.flags = cached ? unsigned{MUSTER_CACHED} : 0});
    if (!found) return kNone;
    record_read(fact, found->entry, found->revision);
    return unpadded(found.value());
  }

  void record_read(Fact fact, const muster_entry* entry, std::int64_t revision) {
    fact.end_us = now_us();
    fact.value = entry != nullptr ? unpadded(view(entry->value)) : kNone;
    fact.revision = revision;
    recorder_.record(fact);
  }

  /// Puts a new value if the conditions hold, and reads the key if not.
  bool write(Fact fact, std::vector<muster_condition> conditions) {
    fact.client = name_;
    fact.value = name_ + "." + std::to_string(++writes_);
    fact.start_us = now_us();
    recorder_.record(fact);

    const std::string stored = padded(fact.value);
    const Result result = client_.txn({{MUSTER_OP_PUT, fact.key.c_str(), bytes(stored)}},
                                      {{MUSTER_OP_GET, fact.key.c_str()}}, {.conditions = std::move(conditions)});
    if (result.status() == MUSTER_UNKNOWN_OUTCOME) return false;
    fact.kind = result->succeeded ? Kind::kDone : Kind::kRefused;
    fact.end_us = now_us();
    fact.revision = result->revision;
    recorder_.record(fact);
    if (result && !result->succeeded && fact.token == 0) {
      fact.kind = Kind::kRead;
      record_read(fact, result->steps[0].entry, result->revision);
    }
    return result->succeeded;
  }

  /// Gives whether it got the lock and wrote under it.
  bool hold(const std::string& key, int limit, std::chrono::milliseconds length) {
    const Lock lock(client_, key, {.limit = limit});
    const std::int64_t token = lock.acquire(pick(5) == 0 ? 0s : 3s)->token;
    Fact fact{.kind = Kind::kHold, .client = name_, .start_us = now_us(), .key = key, .token = token, .limit = limit};
    fact.session = client_.session_id();

    // It uses all the time that it is promised, since a holder that let go early would hide a grant that came too soon.
    const std::int64_t until_us = fact.start_us + std::chrono::microseconds(length).count();
    std::int64_t promised_us = 0;
    for (bool held = true; held; std::this_thread::sleep_for(2 * kPause)) {
      const std::int64_t at_us = now_us();
      const std::int64_t deadline_us = lock.deadline_ms() * 1000;
      if (lock.token() == 0 && promised_us == 0) return false;
      if (deadline_us > 0) promised_us = deadline_us;
      fact.end_us = std::min(at_us, promised_us);
      recorder_.record(fact);
      held = at_us < promised_us && deadline_us > 0 && at_us < until_us;
    }
    // Even if the lock is lost by now: then the condition must refuse it.
    const bool wrote = limit == 1 && write({.key = "/fenced" + key, .token = token},
                                           {{.test = MUSTER_IF_LOCK, .key = key.c_str(), .token = token}});
    lock.release();
    return wrote;
  }

  void do_a_task() {
    const Task task(client_, kJobType);
    const Result claimed = task.claim(500ms);
    if (!claimed) return;
    const std::string key(view(claimed->task->text));
    const std::string value = padded(claimed->task->label);
    std::vector<std::string> plan;
    plan.reserve(kTasksInAJob);
    for (int index = 0; index < kTasksInAJob; ++index) plan.push_back(std::to_string(index));
    if (!(claimed->task->number == 0 ? task.plan(plan) : task.stage({{key.c_str(), bytes(value)}}))) return;
    // Long enough that faults often meet it at work.
    std::this_thread::sleep_for(pick(800) * 1ms);
    std::ignore = task.finish({.good = 1});
  }

  std::string name_;
  Recorder recorder_;
  Client client_;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> writes_ = 0;
};

}  // namespace
}  // namespace muster::test

int main(int argc, char** argv) try {
  return argc == 4 && muster::test::Worker(argv[1], argv[2], argv[3]).run() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
