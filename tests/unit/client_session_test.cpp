#include "tests/unit/client_script.h"

namespace muster::client {
namespace {

using base::Code;

class ClientSession : public ClientScript {
 protected:
  void put(const std::string& key, const std::string& value = "v", bool ephemeral = false) {
    session_.submit(wire::Put{key, value, ephemeral}, in(5s), note("put"));
  }

  void own(const std::string& key, const std::string& value = "v") {
    put(key, value, true);
    answer(take<wire::Put>(), {.revision = 5});
    EXPECT_EQ(heard(), Lines{"put: ok"});
  }

  void replace_session() {
    notify(wire::Ended{kFirst, "evicted"});
    answer(take<wire::Hello>(), fresh(kSecond));
  }
};

TEST_F(ClientSession, PipelinesRequestsBehindAFreshHello) {
  put("/a");
  session_.connected();
  EXPECT_EQ(unread(), (Lines{"hello", "put"}));
}

TEST_F(ClientSession, SendsOnlyLocalReadsBehindAResume) {
  open();
  drop_connection();
  put("/a");
  session_.submit(wire::Get{.key = "/a"}, in(5s), note("get"));
  session_.submit(wire::Status{}, in(5s), note("status"));
  const auto hello = reconnect();
  session_.submit(wire::Get{.key = "/a", .cached = true}, in(5s), note("cached"));
  EXPECT_EQ(unread(), (Lines{"status", "get"}));
  EXPECT_EQ(hello.resume->session, kFirst);
  EXPECT_EQ(hello.resume->secret, "secret");
  answer(hello, resumed());
  EXPECT_EQ(unread(), (Lines{"status", "get", "put", "get"}));
  EXPECT_EQ(heard(), (Lines{"suspended", "reconnected"}));
}

TEST_F(ClientSession, ReadsMessagesThatArriveAByteAtATime) {
  open();
  put("/a");
  std::string bytes;
  wire::write_reply(bytes, take<wire::Put>().id, base::Position{.revision = 5});
  for (const char& byte : bytes) session_.receive({&byte, 1}, now_);
  EXPECT_EQ(heard(), Lines{"put: ok"});
}

TEST_F(ClientSession, BacksOffFromMillisecondsToAFractionOfTheTimeout) {
  session_.connect_failed("no such file");
  EXPECT_EQ(session_.wake_at(), in(2ms));
  for (int attempt = 0; attempt < 20; ++attempt) session_.connect_failed("no such file");
  EXPECT_EQ(session_.wake_at(), in(500ms));
  EXPECT_THAT(session_.obstacle(), testing::HasSubstr("/agent.sock: no such file"));
}

TEST_F(ClientSession, StaysConnectedWhilePingsAreAnswered) {
  open();
  pass_in_touch(60s);
  EXPECT_EQ(heard(), Lines{});
}

TEST_F(ClientSession, IsSuspendedAndThenDisconnectedByASilentAgent) {
  open();
  pass(4s);
  EXPECT_EQ(heard(), Lines{"suspended"});
  pass(6s);
  EXPECT_EQ(heard(), Lines{"disconnected"});
  EXPECT_FALSE(session_.wants_hangup());
  answer(take<wire::Hello>(), resumed());
  EXPECT_EQ(heard(), Lines{"connected"});
}

TEST_F(ClientSession, IsSuspendedWhenItsLeaseIsNotBeingRenewed) {
  open();
  for (std::int64_t lease_ms = 11'000; lease_ms >= 6000; lease_ms -= 1000) {
    EXPECT_EQ(heard(), Lines{});
    pass(1s);
    answer(take<wire::Ping>(), {.lease_ms = lease_ms, .in_touch = true});
  }
  EXPECT_EQ(heard(), Lines{"suspended"});
}

TEST_F(ClientSession, HasNothingToLoseBeforeItsFirstLease) {
  session_.connected();
  answer(take<wire::Hello>(), {.session = kFirst});
  answer(take<wire::Ping>(), {});
  pass(60s);
  answer(take<wire::Ping>(), {});
  EXPECT_EQ(heard(), Lines{});
  notify(wire::Touch{true});
  pass_in_touch(1s);
  EXPECT_EQ(heard(), Lines{"connected"});
}

TEST_F(ClientSession, LosesNothingWhenASessionThatOwnedNothingIsReplaced) {
  open();
  drop_connection();
  answer(reconnect(), fresh(kSecond));
  EXPECT_EQ(heard(), (Lines{"suspended", "reconnected"}));
  EXPECT_EQ(session_.id(), kSecond);
}

TEST_F(ClientSession, DoesNotRepeatAWriteThatMayHaveArrived) {
  open();
  put("/a");
  session_.submit(wire::Get{.key = "/a"}, in(5s), note("get"));
  unread();
  drop_connection();
  EXPECT_EQ(heard(), (Lines{"put: unknown_outcome", "suspended"}));
  answer(reconnect(), resumed());
  EXPECT_EQ(unread(), Lines{"get"});
}

TEST_F(ClientSession, RepeatsAWriteThatWasCutShort) {
  open();
  put("/a");
  session_.wrote(session_.output().size() - 1);
  drop_connection();
  answer(reconnect(), resumed());
  answer(take<wire::Put>(), {});
  EXPECT_EQ(heard(), (Lines{"suspended", "reconnected", "put: ok"}));
}

TEST_F(ClientSession, RepeatsAWriteAfterGoodbyeWithTheTimeThatIsLeft) {
  open();
  put("/a");
  EXPECT_EQ(take<wire::Put>().timeout_ms, 5000);
  notify(wire::Goodbye{"stopping"});
  drop_connection();
  pass(2s);
  answer(reconnect(), resumed());
  EXPECT_EQ(take<wire::Put>().timeout_ms, 3000);
}

TEST_F(ClientSession, AWriteThatWasNeverSentIsKnownNotToHaveHappened) {
  put("/a");
  pass(5s);
  EXPECT_EQ(heard(), Lines{"put: unavailable"});
  session_.connected();
  EXPECT_EQ(unread(), Lines{"hello"});
}

TEST_F(ClientSession, GivesTheAgentAGraceAndThenCompletesOnce) {
  open();
  session_.submit(wire::Put{"/a"}, in(100ms), note("put"));
  const auto sent = take<wire::Put>();
  pass(599ms);
  EXPECT_EQ(heard(), Lines{});
  pass(10ms);
  answer(sent, {});
  EXPECT_EQ(heard(), Lines{"put: unknown_outcome"});
}

TEST_F(ClientSession, BoundsItsOutputWhenTheAgentDoesNotRead) {
  open();
  for (int count = 0; count < 10; ++count) put("/a", std::string(base::kMiB, 'v'));
  EXPECT_LT(session_.output().size(), 2 * base::kMiB);
  pass(6s);
  EXPECT_EQ(std::ranges::count(heard(), "put: unavailable"), 9);
}

TEST_F(ClientSession, StoppingCompletesEveryRequest) {
  open();
  put("/a");
  session_.submit(wire::Get{.key = "/a"}, kNever, note("get"));
  session_.stop();
  EXPECT_EQ(heard(), (Lines{"put: unknown_outcome", "get: cancelled"}));
}

TEST_F(ClientSession, AsksTheDatabaseWhenACachedReadWouldGoBackwards) {
  open();
  own("/a");
  session_.submit(wire::Get{.key = "/a", .cached = true}, in(5s), note("get"));
  answer(take<wire::Get>(), {.at = {.revision = 4}});
  EXPECT_EQ(heard(), Lines{});
  EXPECT_FALSE(take<wire::Get>().cached);
}

TEST_F(ClientSession, ACursorDoesNotOutliveItsConnection) {
  open();
  base::CursorId cursor{};
  session_.submit(wire::List{}, in(5s), [&](const auto& page) { cursor = page->cursor; });
  answer(take<wire::List>(), {.cursor = base::CursorId{1}});
  drop_connection();
  answer(reconnect(), resumed());
  heard();
  session_.submit(wire::More{cursor}, in(5s), note("more"));
  EXPECT_EQ(heard(), Lines{"more: history_gone"});
}

TEST_F(ClientSession, RestoresTheLastValueOfEachKeyThatItDidNotDelete) {
  open();
  own("/kept", "old");
  own("/kept", "new");
  own("/gone/a");
  session_.submit(wire::Delete{.key = "/gone", .recursive = true}, in(5s), note("delete"));
  answer(take<wire::Delete>(), {});
  replace_session();
  EXPECT_EQ(heard(), (Lines{"delete: ok", "disconnected", "connected"}));
  EXPECT_EQ(unread(), Lines{"put"});
  const auto restored = take<wire::Put>();
  EXPECT_EQ(restored.key + "=" + restored.value, "/kept=new");
  EXPECT_TRUE(restored.ephemeral);
}

TEST_F(ClientSession, ARestoreDoesNotOvertakeTheUsersOwnWrite) {
  open();
  own("/a", "old");
  drop_connection();
  put("/a", "new", true);
  answer(reconnect(), fresh(kSecond));
  answer(take<wire::Put>(), {});
  EXPECT_EQ(unread(), Lines{});
}

TEST_F(ClientSession, ARestoreWaitsForAnotherSessionToLetGo) {
  open();
  own("/a");
  replace_session();
  refuse(take<wire::Put>(), Code::kOwnership);
  const auto watch = take<wire::Watch>();
  answer(watch, {});
  const wire::Entry theirs{.key = "/a", .session = base::SessionId{999}};
  notify(wire::Event{.type = base::EventType::kSnapshot, .entry = theirs, .watch = watch.watch});
  notify(wire::Event{.type = base::EventType::kSynced, .watch = watch.watch});
  EXPECT_EQ(unread(), Lines{});
  notify(wire::Event{.type = base::EventType::kDelete, .entry = theirs, .watch = watch.watch});
  EXPECT_EQ(unread(), (Lines{"unwatch", "put"}));
}

TEST_F(ClientSession, RestoresAKeyThatTheOldSessionGotAtTheLastMoment) {
  open();
  put("/a", "v", true);
  const auto late = take<wire::Put>();
  replace_session();
  answer(late, {});
  EXPECT_EQ(take<wire::Put>().key, "/a");
}

TEST_F(ClientSession, HangsUpOnNonsense) {
  open();
  session_.receive("\xc1", now_);
  EXPECT_EQ(heard(), Lines{"disconnected"});
  EXPECT_TRUE(session_.wants_hangup());
}

}  // namespace
}  // namespace muster::client
