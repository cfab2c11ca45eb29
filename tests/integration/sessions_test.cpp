// S1 to S6. S7 needs a database that can stop, and is in server_test.cpp.
#include "tests/integration/registry.h"

namespace muster::test {
namespace {

class Sessions : public Registry {
 protected:
  /// Another process, which registers /scheduler/workers/w.
  static std::unique_ptr<Process> worker(const AgentProcess& agent, milliseconds timeout) {
    return std::make_unique<Process>(
        Command{.args = {built("example_scheduler"), "worker", "w", std::to_string(timeout.count())},
                .env = {{"MUSTER_SOCKET", agent.socket()}}});
  }

  static constexpr const char* kJoined = "add /scheduler/workers/w=ready";
  static constexpr const char* kLeft = "delete /scheduler/workers/w=ready";

  Transcript events_;
  Transcript told_;
  Watch watch_ = client_.watch("/", events_.events());
};

TEST_F(Sessions, HaveTheirOwnNameAndTimeout) {
  const Client other = connect(agent_, {.name = "other", .session_timeout = 1h});
  ASSERT_OK(other.register_key("/a", ""));
  const Result sessions = client_.sessions();
  ASSERT_EQ(sessions->count, 1U);
  EXPECT_EQ(sessions->sessions[0].session, other.session_id());
  EXPECT_STREQ(sessions->sessions[0].client.name, "other");
  EXPECT_EQ(sessions->sessions[0].session_timeout_ms, 3'600'000);
  EXPECT_THROW(connect(agent_, {.session_timeout = 999ms}), Error);
  EXPECT_THROW(connect(agent_, {.session_timeout = 1h + 1ms}), Error);
}

TEST_F(Sessions, ClosingTakesKeysAndLocksWithIt) {
  {
    const Client other = connect(agent_, {.session_timeout = 1h});
    muster_lock* lock = nullptr;
    ASSERT_EQ(muster_lock_open(other.native(), "/l", nullptr, &lock), MUSTER_OK);
    ASSERT_EQ(muster_lock_acquire(lock, 0, nullptr, nullptr), MUSTER_OK);
    ASSERT_OK(other.register_key("/a", "1"));
    ASSERT_OK(other.register_key("/b", "2"));
  }
  EXPECT_EQ(keys_of(client_, "/"), Lines{});
  EXPECT_EQ(client_.locks("/")->count, 0U);
  EXPECT_THAT(events_.wait(4), testing::UnorderedElementsAre("add /a=1", "add /b=2", "delete /a=1", "delete /b=2"));
}

TEST_F(Sessions, AKilledProcessGoesWithoutWaitingForItsTimeout) {
  const auto process = worker(far_agent(), 1h);
  ASSERT_TRUE(events_.wait_for(kJoined));
  process->kill();
  EXPECT_EQ(events_.wait(2), (Lines{kJoined, kLeft}));
}

TEST_F(Sessions, AFrozenProcessExpiresAndRegistersAgainWhenItThaws) {
  const auto process = worker(agent_, kShortSession);
  ASSERT_TRUE(events_.wait_for(kJoined));
  const std::int64_t frozen_ms = muster_now_ms();
  process->freeze();
  ASSERT_TRUE(events_.wait_for(kLeft));
  // Its last renewal was a ping, which a busy machine can put well before the freeze.
  EXPECT_GE(muster_now_ms() - frozen_ms, kShortSession.count() / 2);
  process->thaw();
  EXPECT_EQ(events_.wait(3), (Lines{kJoined, kLeft, kJoined}));
  EXPECT_TRUE(eventually([&] { return process->out().find("disconnected") != std::string::npos; }));
}

TEST_F(Sessions, KillingAClientAndItsAgentGivesOneDeleteWithTheLastValue) {
  const auto process = worker(far_agent(), kShortSession);
  ASSERT_TRUE(events_.wait_for(kJoined));
  far_agent().kill();
  process->kill();
  ASSERT_TRUE(events_.wait_for(kLeft));
  ASSERT_OK(client_.put("/marker", ""));
  EXPECT_EQ(events_.wait(3), (Lines{kJoined, kLeft, "add /marker="}));
}

TEST_F(Sessions, AnAgentsRestartOrCrashLosesNothing) {
  const Client client = connect(agent_, {.on_state = told_.states()});
  const Lock lock(client, "/l", {.on_lost = told_.says("lost")});
  const std::int64_t token = lock.acquire().or_throw()->token;
  const std::int64_t session = client.session_id();
  ASSERT_OK(client.register_key("/a", "1"));

  agent_.restart();
  EXPECT_EQ(told_.wait(3), (Lines{"connected", "suspended", "reconnected"}));
  agent_.kill();
  ASSERT_OK(connect(far_agent()).put("/meanwhile", ""));
  agent_.start();
  EXPECT_EQ(told_.wait(5), (Lines{"connected", "suspended", "reconnected", "suspended", "reconnected"}));

  EXPECT_EQ(client.session_id(), session);
  EXPECT_EQ(lock.token(), token);
  ASSERT_OK(client.put("/fenced", "", {.conditions = {{.test = MUSTER_IF_LOCK, .key = "/l", .token = token}}}));
  EXPECT_EQ(events_.wait(3), (Lines{"add /a=1", "add /meanwhile=", "add /fenced="}));
}

TEST_F(Sessions, AnEvictedClientGetsANewSessionWithItsKeysAndWatchesButNotItsLocks) {
  Transcript own_events;
  const Client client = connect(far_agent(), {.on_state = told_.states()});
  const Watch own_watch = client.watch("/", own_events.events());
  const Lock lock(client, "/l", {.on_lost = told_.says("lost")});
  ASSERT_OK(lock.acquire());
  ASSERT_OK(client.register_key("/a", "1"));
  const std::int64_t session = client.session_id();

  ASSERT_OK(client_.evict(session));
  ASSERT_TRUE(told_.wait_for("lost"));
  EXPECT_EQ(lock.token(), 0);
  EXPECT_THAT(lock.release(), Is(MUSTER_SESSION_ENDED));
  EXPECT_EQ(told_.wait(4), (Lines{"connected", "lost", "disconnected", "connected"}));
  EXPECT_EQ(own_events.wait(3), (Lines{"add /a=1", "delete /a=1", "add /a=1"}));
  EXPECT_NE(client.session_id(), session);
  EXPECT_EQ(client_.locks("/")->count, 0U);
}

TEST_F(Sessions, KeysAreNotRestoredForAClientThatSaysSo) {
  const Client client = connect(agent_, {.flags = MUSTER_NO_RESTORE, .on_state = told_.states()});
  ASSERT_OK(client.register_key("/a", "1"));
  ASSERT_OK(client_.evict(client.session_id()));
  EXPECT_EQ(told_.wait(3), (Lines{"connected", "disconnected", "connected"}));
  ASSERT_TRUE(events_.wait_for("delete /a=1"));
  ASSERT_OK(client.put("/marker", ""));
  EXPECT_EQ(keys_of(client, "/"), Lines{"/marker"});
}

TEST_F(Sessions, ASessionThatNobodyEndedIsResumedWithoutItsLocks) {
  const Client client = connect(agent_, {.session_timeout = kShortSession, .on_state = told_.states()});
  const Lock lock(client, "/l");
  ASSERT_OK(lock.acquire());
  ASSERT_OK(client.register_key("/a", "1"));
  const std::int64_t session = client.session_id();
  agent_.kill();
  ASSERT_TRUE(told_.wait_for("disconnected"));
  lock.release();
  agent_.start();
  ASSERT_OK(client.put("/marker", ""));
  EXPECT_EQ(client.session_id(), session);
  EXPECT_EQ(client.locks("/")->count, 0U);
  EXPECT_EQ(events_.wait(2), (Lines{"add /a=1", "add /marker="}));
}

TEST_F(Sessions, RegisteringWaitsWhileAnotherSessionHasTheKey) {
  const Client other = connect(agent_);
  ASSERT_OK(client_.register_key("/a", "first"));
  EXPECT_THAT(other.register_key("/a", "impatient", {.timeout = 1s}), Is(MUSTER_BUSY));
  ASSERT_OK(other.deregister("/a"));
  ASSERT_OK(other.register_key("/a", "second", told_.outcome("register")));
  ASSERT_OK(client_.deregister("/a"));
  EXPECT_EQ(told_.wait(1), Lines{"register ok"});
  EXPECT_EQ(events_.wait(3), (Lines{"add /a=first", "delete /a=first", "add /a=second"}));

  ASSERT_OK(client_.put("/persistent", ""));
  EXPECT_THAT(other.register_key("/persistent", ""), Is(MUSTER_OWNERSHIP));
}

}  // namespace
}  // namespace muster::test
