// Faults that users of other such systems have reported.
#include <thread>

#include "libclient/wire/key_messages.h"
#include "tests/faults/observers.h"
#include "tests/support/database.h"
#include "tests/support/tcp_proxy.h"

namespace muster::test {
namespace {

using testing::ElementsAre;

class Outage : public testing::Test {
 protected:
  static constexpr std::chrono::milliseconds kTimeout = 3s;

  /// Waits for the lock, and notes the grant.
  void contend(const Lock& lock) {
    lock.acquire(kForever, {.done =
                                [this](const muster_result& result) {
                                  told_.add(result.status == MUSTER_OK ? "granted" : muster_status_name(result.status));
                                }})
        .or_throw();
    ASSERT_TRUE(eventually([&] { return client_.locks("/")->count == 2; }));
  }

  Database& database_ = Database::shared();
  AgentProcess near_{database_.fresh()};
  TcpProxy link_{database_.port()};
  AgentProcess far_{database_.url_through(link_.port())};
  Notes told_;
  Notes events_;
  Client client_ = connect(near_);
};

TEST_F(Outage, ALeaderRestartedUnderTheSameNameWaitsForItsOldSelfAndGetsAHigherToken) {
  const Config same{.name = "scheduler", .session_timeout = kTimeout};
  const Lock old_self(connect(far_, same), "/leader", {.on_lost = told_.note("lost")});
  const std::int64_t old_token = old_self.acquire().or_throw()->token;
  const Lock new_self(connect(near_, same), "/leader");
  EXPECT_FALSE(new_self.try_lock());
  contend(new_self);
  far_.kill();
  ASSERT_TRUE(told_.await("granted"));
  EXPECT_THAT(told_.lines(), ElementsAre("lost", "granted"));
  EXPECT_GT(new_self.token(), old_token);
  EXPECT_EQ(client_.locks("/")->count, 1U);
}

TEST_F(Outage, AHolderWhoseAgentsPacketsAreDroppedIsToldBeforeTheNextGrant) {
  const Lock holder(connect(far_, {.session_timeout = kTimeout}), "/leader", {.on_lost = told_.note("lost")});
  holder.lock();
  const Lock next(client_, "/leader");
  contend(next);
  link_.blackhole();
  ASSERT_TRUE(told_.await("granted"));
  EXPECT_LE(holder.deadline_ms(), muster_now_ms());
  EXPECT_THAT(told_.lines(), ElementsAre("lost", "granted"));
}

TEST_F(Outage, WithTheDatabaseStoppedForTwoTimeoutsLeadersNeverOverlapAndRegistrationsSurvive) {
  const Watch watch = client_.watch("/", events_.events());
  const Client member = connect(far_, {.session_timeout = kTimeout});
  member.register_key("/member", "1").or_throw();
  const std::int64_t session = member.session_id();
  const Lock holder(member, "/leader", {.on_lost = told_.note("lost")});
  holder.lock();
  const Lock next(client_, "/leader");
  contend(next);

  database_.stop();
  std::this_thread::sleep_for(2 * kTimeout);
  EXPECT_THAT(told_.lines(), ElementsAre("lost"));
  database_.start();
  ASSERT_TRUE(told_.await("granted"));
  EXPECT_EQ(holder.token(), 0);
  member.put("/after", "1").or_throw();
  ASSERT_TRUE(events_.await("add /after=1"));
  EXPECT_THAT(events_.lines(), ElementsAre("add /member=1", "add /after=1"));
  EXPECT_EQ(member.session_id(), session);
}

TEST_F(Outage, WithTheDatabaseFrozenDeadlinesFireClientsAreSuspendedAndTheAgentIsNotReady) {
  const auto readiness = [&] {
    return run({{built("muster"), "--socket", near_.socket(), "status", "--ready"}}).status;
  };
  const Client client = connect(near_, {.on_state = told_.states()});
  client.put("/a", "1").or_throw();
  EXPECT_EQ(readiness(), 0);

  database_.freeze();
  EXPECT_EQ(client.get("/a", {.timeout = 200ms}).status(), MUSTER_UNAVAILABLE);
  EXPECT_THAT(client.put("/b", "1", {.timeout = 200ms}).status(),
              testing::AnyOf(MUSTER_UNAVAILABLE, MUSTER_UNKNOWN_OUTCOME));
  EXPECT_TRUE(told_.await("suspended"));
  EXPECT_EQ(readiness(), 69);
  EXPECT_EQ(client.get("/a", {.flags = MUSTER_CACHED}).value(), "1");
  database_.thaw();
  EXPECT_TRUE(told_.await("reconnected"));
  EXPECT_EQ(readiness(), 0);
}

/// Each revision is one event, so a gap shows.
TEST(Pruning, AWatchFromTheOldestKeptRevisionGetsEveryEventOrARefusal) {
  const std::string url = Database::shared().fresh();
  const AgentProcess pruner(url, {.flags = {"--event-retention=1s"}});
  const AgentProcess agent(url, {.flags = {"--event-retention=1s"}});
  const Client writer = connect(pruner);
  // Large enough that the oldest events are not in the agent's memory.
  const std::string value(100 * base::kKiB, 'x');
  const std::jthread writing([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(15ms)) EXPECT_TRUE(writer.put("/k", value));
  });

  RawClient watcher = connect_raw(agent);
  int prunings = 0;
  int whole = 0;
  base::Revision from = 1;
  const auto watch_once = [&]() -> std::optional<base::Error> {
    const auto started = watcher.call(wire::Watch{.path = "/", .from = from, .history = true});
    if (!started) return started.error();
    for (base::Revision due = from;; ++due) {
      const auto event = watcher.notification<wire::Event>();
      if (!event) return event.error();
      if (event->type == base::EventType::kEnd) {
        EXPECT_TRUE(event->error || due == started->revision + 1);
        return event->error;
      }
      EXPECT_EQ(event->at.revision, due);
    }
  };
  EXPECT_TRUE(eventually([&] {
    const std::optional<base::Error> refusal = watch_once();
    EXPECT_TRUE(!refusal || refusal->code == base::Code::kHistoryGone) << refusal->message;
    if (!refusal) ++whole;
    const base::Revision oldest = std::stoll(Database::shared().value("SELECT oldest FROM muster_checkpoint"));
    if (std::exchange(from, oldest + 1) != oldest + 1) ++prunings;
    return prunings >= 3 && whole >= 3;
  }));
}

}  // namespace
}  // namespace muster::test
