// Three agents under load, while everything that can fail does. MUSTER_SOAK_SECONDS makes it a soak, and
// MUSTER_TEST_SEED repeats an order of faults.
#include <gmock/gmock.h>

#include <atomic>
#include <csignal>
#include <deque>
#include <muster.hpp>
#include <random>
#include <set>
#include <span>

#include "tests/faults/checker.h"
#include "tests/faults/usage.h"
#include "tests/faults/worker.h"
#include "tests/support/agent_process.h"
#include "tests/support/database.h"
#include "tests/support/tcp_proxy.h"

namespace muster::test {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int kHosts = 3;
constexpr int kNativeWorkers = 6;
constexpr int kWorkers = kNativeWorkers + 3;  // The rest are ZooKeeper's clients.

long number_from_environment(const char* name, long otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stol(text) : otherwise;
}

/// An agent, its link to the database, and a client that watches everything through it.
struct Host {
  Host(const Database& database, const std::string& name, const Recorder& recorder)
      : link(database.port()),
        agent(database.url_through(link.port()),
              {.flags = {"--event-retention=60s", "--zookeeper=" + zookeeper_port}, .wait = false}) {
    agent.wait_until_ready();
    client.emplace(Config{.socket_path = agent.socket(), .timeout = kPatience});
    watch = client->watch("/", [this, name, &recorder](const muster_event& event) {
      ASSERT_NE(event.entry, nullptr) << name << " got " << muster_event_name(event.type);
      if (is_zookeeper_key(event.entry->key)) return;
      recorder.record({.kind = event.type == MUSTER_EVENT_DELETE ? Fact::Kind::kDeleteEvent : Fact::Kind::kPutEvent,
                       .client = name,
                       .end_us = now_us(),
                       .key = event.entry->key,
                       .value = unpadded(view(event.entry->value)),
                       .revision = event.revision,
                       .session = event.entry->session});
      watched = event.revision;
    });
  }

  std::string zookeeper_port = std::to_string(free_port());
  TcpProxy link;
  AgentProcess agent;
  std::optional<Client> client;
  std::atomic<std::int64_t> watched = 0;
  Watch watch;
  std::vector<long> memory_samples_kib;
  std::vector<long> descriptor_samples;
};

class Chaos : public testing::Test {
 protected:
  struct Fault {
    std::string name;
    const void* target;  ///< Has one fault at a time.
    std::function<void()> begin;
    std::function<void()> end;
  };

  Chaos() {
    for (int host = 0; host < kHosts; ++host)
      hosts_.emplace_back(database_, "watcher" + std::to_string(host), recorder_);
    for (int worker = 0; worker < kWorkers; ++worker) start_worker(worker);
  }

  void start_worker(int index) {
    const std::string name = "worker" + std::to_string(++workers_started_);
    std::vector<std::string> args{built("fault_worker"), hosts_[index % kHosts].agent.socket(), name, history_};
    if (index >= kNativeWorkers) {
      args = {built("zookeeper_worker"), name, history_};
      for (const Host& host : hosts_) args.push_back(host.zookeeper_port);
    }
    workers_[index].emplace(Command{.args = std::move(args), .interactive = true});
  }

  int pick(int count) { return std::uniform_int_distribution(0, count - 1)(random_); }

  /// One of each kind, in any order.
  std::vector<Fault> deal_faults() {
    std::vector<Fault> faults;
    const auto add_for_host = [&](const char* name, int index, auto begin, auto end) {
      Host& host = hosts_[index];
      faults.push_back(
          {name + std::to_string(index), &host, [&host, begin] { begin(host); }, [&host, end] { end(host); }});
    };
    const auto start = [](Host& host) { host.agent.start(); };
    const auto mend = [](Host& host) { host.link.restore(); };
    // A leak shows only in an agent that lives through the whole soak.
    const auto mortal = [&] { return soaking() ? 0 : pick(kHosts); };
    add_for_host("kill agent ", mortal(), [](Host& host) { host.agent.kill(); }, start);
    add_for_host("stop agent ", mortal(), [](Host& host) { stop(host.agent); }, start);
    add_for_host(
        "freeze agent ", pick(kHosts), [](Host& host) { host.agent.freeze(); }, [](Host& host) { host.agent.thaw(); });
    add_for_host("cut link ", pick(kHosts), [](Host& host) { host.link.cut(); }, mend);
    add_for_host("silence link ", pick(kHosts), [](Host& host) { host.link.blackhole(); }, mend);
    add_for_host("slow link ", pick(kHosts), [](Host& host) { host.link.delay(40ms); }, mend);
    for (int count = 0; count < 2; ++count) {
      // Only an append has a value in it.
      add_for_host("drop commit reply ", pick(kHosts), [](Host& host) { host.link.drop_reply_to("worker"); }, mend);
    }

    const int killed = pick(kWorkers);
    faults.push_back({"kill client", &workers_[killed], [=, this] { workers_[killed]->kill(); },
                      [=, this] { start_worker(killed); }});
    std::optional<Process>& frozen = workers_[pick(kWorkers)];
    faults.push_back({"freeze client", &frozen, [&] { frozen->freeze(); }, [&] { frozen->thaw(); }});
    faults.push_back({"kill database", &database_, [this] { database_.kill(); }, [this] { database_.start(); }});
    faults.push_back({"freeze database", &database_, [this] { database_.freeze(); }, [this] { database_.thaw(); }});
    std::ranges::shuffle(faults, random_);
    return faults;
  }

  /// One that has only just been started, with the database down, may not be handling signals yet.
  static void stop(AgentProcess& agent) { EXPECT_THAT(agent.stop(), testing::AnyOf(0, 128 + SIGTERM)) << agent.log(); }

  /// Faults overlap. Some are over before any session times out, and some are not.
  void inflict(Fault fault) {
    const auto on_target = [&](const auto& entry) { return entry.second.target == fault.target; };
    if (const auto busy = std::ranges::find_if(active_, on_target); busy != active_.end()) pass_time_until(busy->first);
    const auto length = pick(2) == 0 ? (100 + pick(500)) * 1ms : kWorkerSessionTimeout + pick(1500) * 1ms;
    recorded_faults_ << now_us() << ' ' << fault.name << " for " << length.count() << " ms\n";
    submit_a_job();
    fault.begin();
    active_.emplace(Clock::now() + length, std::move(fault));
    ++faults_;
    pass_time_until(Clock::now() + (500 + pick(1200)) * 1ms);
  }

  /// Whether it arrives is left to chance, and so is whether a cancellation is in time.
  void submit_a_job() {
    // Agents keep ended jobs for days, which a soak would take for a leak.
    constexpr int kMaxJobs = 50;
    if (faults_ >= kMaxJobs) return;
    const Jobs jobs(*hosts_[pick(kHosts)].client);
    const Options hurry{.timeout = 100ms};
    std::ignore = jobs.submit("job" + std::to_string(faults_), kJobType, {.prefix = kJobPrefix}, hurry);
    if (pick(4) == 0) std::ignore = jobs.cancel("job" + std::to_string(faults_ - 1), hurry);
  }

  void pass_time_until(Clock::time_point until) {
    for (; !active_.empty() && active_.begin()->first <= until; active_.erase(active_.begin())) {
      std::this_thread::sleep_until(active_.begin()->first);
      active_.begin()->second.end();
    }
    std::this_thread::sleep_until(until);
  }

  /// Ends every fault, and measures the agents once they serve again.
  void calm() {
    if (!active_.empty()) pass_time_until(active_.rbegin()->first);
    for (Host& host : hosts_) {
      host.agent.wait_until_ready();
      host.memory_samples_kib.push_back(memory_kib(host.agent.process()));
      host.descriptor_samples.push_back(descriptors(host.agent.process()));
    }
  }

  void expect_progress() {
    const auto is_decided = [](const muster_job& job) { return job.state >= MUSTER_JOB_COMMITTED; };
    EXPECT_TRUE(eventually([&] {
      const Result listed = Jobs(*hosts_[0].client).list();
      return listed && std::ranges::all_of(std::span(listed->jobs, listed->count), is_decided);
    })) << "a job neither committed nor was cancelled";
    for (auto& worker : workers_) worker->close_input();
    for (auto& worker : workers_) EXPECT_EQ(worker->wait(2 * kPatience), 0) << worker->err();
    const Client& client = *hosts_[0].client;
    EXPECT_TRUE(eventually([&] {
      const Result sessions = client.sessions();
      return sessions && sessions->count == 0;
    })) << "a session, with its keys and locks, outlived its client";

    const Result last = client.put("/end", "end", {.flags = MUSTER_EPHEMERAL}).or_throw();
    for (Host& host : hosts_) EXPECT_TRUE(eventually([&] { return host.watched == last->revision; }));
  }

  void expect_sound_history() {
    const std::vector<Fact> history = read_history(history_);
    const Verdict verdict = check_history(history);
    EXPECT_THAT(verdict.violations, testing::IsEmpty());
    for (const std::string& violation : verdict.violations) std::cout << violation << '\n';
    for (Host& host : hosts_) {
      std::map<std::string, std::string> replica;
      host.client->list("/", [&](const muster_entry& entry) { replica[entry.key] = unpadded(view(entry.value)); })
          .or_throw();
      std::erase_if(replica, [](const auto& entry) { return is_zookeeper_key(entry.first); });
      EXPECT_EQ(replica, verdict.state);
    }

    const auto count = [&](Fact::Kind kind) { return std::ranges::count(history, kind, &Fact::kind); };
    std::set<std::int64_t> tokens;
    for (const Fact& fact : history) tokens.insert(fact.token);
    std::size_t dropped_replies = 0;
    for (const Host& host : hosts_) dropped_replies += host.link.dropped_replies();
    using enum Fact::Kind;
    std::cout << faults_ << " faults, " << dropped_replies << " dropped replies; " << count(kDone) << " writes done, "
              << count(kRefused) << " refused, " << count(kUnknown) - count(kDone) - count(kRefused) << " unknown; "
              << count(kRead) + count(kCachedRead) << " reads; " << tokens.size() - 1 << " grants; "
              << count(kDeleteEvent) / kHosts << " sessions ended\n";
    for (const Fact::Kind kind : {kDone, kRefused, kRead, kCachedRead, kHold}) EXPECT_GT(count(kind), 10);
    EXPECT_GT(std::ranges::count(history, kZooKeeperLock, &Fact::key), 10)
        << "ZooKeeper's clients seldom had their lock";
  }

  /// A job that committed wrote each of its keys once, with no other write between them, and any other job wrote none.
  void expect_whole_jobs() {
    std::map<std::string, std::set<std::int64_t>> revisions;
    for (const Fact& fact : read_history(history_)) {
      if (fact.key.starts_with(kJobPrefix)) revisions[fact.value].insert(fact.revision);
    }
    const Result listed = Jobs(*hosts_[0].client).list().or_throw();
    int committed = 0;
    for (const muster_job& job : std::span(listed->jobs, listed->count)) {
      const std::set<std::int64_t>& written = revisions[job.label];
      const bool commits = job.state == MUSTER_JOB_COMMITTED || job.state == MUSTER_JOB_FINISHED;
      ASSERT_EQ(std::ssize(written), commits ? kTasksInAJob : 0) << job.label;
      if (!commits) continue;
      EXPECT_EQ(*written.rbegin() - *written.begin(), kTasksInAJob - 1) << job.label;
      ++committed;
    }
    EXPECT_EQ(revisions.size(), listed->count) << "a write came from no job";
    std::cout << committed << " of " << listed->count << " jobs committed\n";
    EXPECT_GT(committed, 0);
  }

  /// Buffers fill during the first quarter, so this sets the second against the last.
  void expect_flat_usage(const Host& host) {
    const auto median_of_quarter = [](const std::vector<long>& samples, long quarter) {
      const long size = std::ssize(samples);
      std::vector<long> part(samples.begin() + size * (quarter - 1) / 4, samples.begin() + size * quarter / 4);
      std::ranges::sort(part);
      return part.at(part.size() / 2);
    };
    const auto expect_flat = [&](const char* what, const std::vector<long>& samples, long slack) {
      std::cout << what << " by quarter:";
      for (const long quarter : {1, 2, 3, 4}) std::cout << ' ' << median_of_quarter(samples, quarter);
      std::cout << '\n';
      EXPECT_LE(median_of_quarter(samples, 4), median_of_quarter(samples, 2) + slack) << what;
    };
    expect_flat("an agent's memory in KiB", host.memory_samples_kib, 1024);
    // A client may be between connections when the sample is taken.
    expect_flat("an agent's descriptors", host.descriptor_samples, 2);
  }

  bool soaking() const { return soak_ > 0s; }

  void TearDown() override {
    if (!HasFailure()) return;
    const std::string kept = testing::TempDir() + "muster-history-" + std::to_string(getpid());
    std::filesystem::copy_file(history_, kept, std::filesystem::copy_options::overwrite_existing);
    std::cout << "MUSTER_TEST_SEED=" << seed_ << "; the history is in " << kept << '\n' << recorded_faults_.str();
    for (const Host& host : hosts_) std::cout << host.agent.log() << '\n';
  }

  const std::chrono::seconds soak_{number_from_environment("MUSTER_SOAK_SECONDS", 0)};
  const long seed_ = number_from_environment("MUSTER_TEST_SEED", std::random_device()());
  std::mt19937 random_{static_cast<std::mt19937::result_type>(seed_)};
  TempDir directory_;
  std::string history_ = directory_ / "history";
  Recorder recorder_{history_};
  Database database_;
  std::deque<Host> hosts_;
  std::array<std::optional<Process>, kWorkers> workers_;
  int workers_started_ = 0;
  std::multimap<Clock::time_point, Fault> active_;
  std::ostringstream recorded_faults_;
  int faults_ = 0;
};

TEST_F(Chaos, TheHistoryIsLinearizableAndLocksWatchesAndSessionsKeepTheirPromises) {
  const auto end = Clock::now() + soak_;
  pass_time_until(Clock::now() + 1s);
  do {
    for (Fault& fault : deal_faults()) inflict(std::move(fault));
    calm();
  } while (Clock::now() < end);

  Jobs(*hosts_[0].client).submit("last", kJobType, {.prefix = kJobPrefix, .max_attempts = 100}).or_throw();
  expect_progress();
  expect_sound_history();
  expect_whole_jobs();
  // In a shorter soak the buffers are still filling.
  for (int host = 1; host < kHosts && soak_ >= 10min; ++host) expect_flat_usage(hosts_[host]);
}

}  // namespace
}  // namespace muster::test
