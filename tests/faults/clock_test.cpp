// Wall clocks matter to nothing. libfaketime moves those of the database and of two agents, each its own way. It cannot
// be put under a client, since it moves timers on CLOCK_BOOTTIME too.
#include <semaphore.h>
#include <sys/mman.h>

#include <filesystem>
#include <thread>

#include "tests/faults/observers.h"
#include "tests/support/database.h"

namespace muster::test {
namespace {

/// In a time zone with daylight-saving time.
class WallClock {
 public:
  explicit WallClock(std::chrono::seconds offset) { set(offset); }

  void set(std::chrono::seconds offset) const {
    const std::string next = directory_.write("next", (offset < 0s ? "" : "+") + std::to_string(offset.count()));
    std::filesystem::permissions(next, std::filesystem::perms::others_read, std::filesystem::perm_options::add);
    std::filesystem::rename(next, directory_ / "offset");
  }

  std::map<std::string, std::string> env() const {
    return {{"LD_PRELOAD", MUSTER_FAKETIME_LIBRARY},
            {"FAKETIME_TIMESTAMP_FILE", directory_ / "offset"},
            {"FAKETIME_NO_CACHE", "1"},
            {"FAKETIME_DONT_FAKE_MONOTONIC", "1"},
            // By default libfaketime also shifts timed waits on the monotonic clock, which stalls MySQL's commits.
            {"FAKETIME_FORCE_MONOTONIC_FIX", "0"},
            {"TZ", "EST5EDT,M3.2.0,M11.1.0"},
            {"ASAN_OPTIONS", "verify_asan_link_order=0"}};
  }

 private:
  TempDir directory_;
};

/// Removes the shared memory that libfaketime leaves behind in a process that is killed.
class FaketimeNames {
 public:
  void of(const Process& process) { pids_.push_back(std::to_string(process.pid())); }

  ~FaketimeNames() {
    for (const std::string& pid : pids_) {
      shm_unlink(("/faketime_shm_" + pid).c_str());
      sem_unlink(("/faketime_sem_" + pid).c_str());
    }
  }

 private:
  std::vector<std::string> pids_;
};

std::chrono::seconds offset_to(std::chrono::sys_seconds time) {
  return time - std::chrono::ceil<std::chrono::seconds>(std::chrono::system_clock::now());
}

TEST(WallClocks, SkewsJumpsAndDaylightSavingChangeNothing) {
  using namespace std::chrono;
  constexpr seconds kTimeout = 4s;
  FaketimeNames names;
  const WallClock database_clock(0s);
  const WallClock ahead(days(30));
  const WallClock behind(-days(30));
  Database database({.env = database_clock.env()});
  AgentProcess holders_agent(database.url(), {.env = ahead.env()});
  AgentProcess other_agent(database.url(), {.env = behind.env()});
  for (const Process* faked : {&database.process(), &holders_agent.process(), &other_agent.process()}) {
    names.of(*faked);
  }
  Notes events;
  const Client client = connect(other_agent);
  const Watch watch = client.watch("/member", events.events());
  const auto hold = [&](const char* command, const char* key, const char* value) {
    return Command{
        .args = {built("muster"), "--socket", holders_agent.socket(), "--session-timeout", "4s", command, key, value}};
  };
  const Process member(hold("register", "/member", "1"));
  Process leader(hold("elect", "/leader", "1"));
  ASSERT_TRUE(events.await("add /member=1"));
  ASSERT_TRUE(eventually([&] { return static_cast<bool>(client.leader("/leader")); }));
  const std::int64_t token = client.leader("/leader")->leader->entry.revision;

  client.put("/lasts", "", {.ttl = 1h}).or_throw();
  run_checked({{built("muster"), "--socket", holders_agent.socket(), "put", "/lasts/too", "", "--ttl", "1h"}});

  // An agent takes the first time that it reads on trust, so the first offset is none.
  // Each lasts past a heartbeat. The last two begin a second before the clocks go forward, and back.
  for (const seconds offset :
       {0s, seconds(days(2)), seconds(-days(2)), offset_to(sys_days(2032y / March / 14) + 7h - 1s),
        offset_to(sys_days(2032y / November / 7) + 6h - 1s)}) {
    database_clock.set(offset);
    ahead.set(offset + 1s);
    behind.set(-offset);
    std::this_thread::sleep_for(kTimeout / 3.0);
    client.put("/tick", "").or_throw();
    const sys_time<milliseconds> written(milliseconds(client.get("/tick").or_throw()->entry->time_ms));
    EXPECT_LT(abs(written - offset - system_clock::now()), 20min) << "the database's clock, in UTC";
  }
  EXPECT_TRUE(leader.running()) << leader.err();
  EXPECT_EQ(client.leader("/leader").or_throw()->leader->entry.revision, token);
  EXPECT_THAT(events.lines(), testing::ElementsAre("add /member=1"));
  Notes history;
  const Watch from_the_start = client.watch("/member", history.events(), {.from_revision = 1});
  EXPECT_TRUE(history.await("add /member=1"));

  // Nor does a jump back keep a dead host's sessions alive, or its keys that have a TTL.
  run_checked({{built("muster"), "--socket", holders_agent.socket(), "put", "/member/brief", "", "--ttl", "1s"}});
  holders_agent.kill();
  database_clock.set(-days(9));
  EXPECT_TRUE(events.await("delete /member=1"));
  EXPECT_TRUE(events.await("delete /member/brief="));
  EXPECT_EQ(leader.wait(), 75);
  EXPECT_TRUE(client.get("/lasts") && client.get("/lasts/too"));
}

}  // namespace
}  // namespace muster::test
