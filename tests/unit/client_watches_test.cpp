#include "tests/unit/client_script.h"

namespace muster::client {
namespace {

class ClientWatches : public ClientScript {
 protected:
  using Type = base::EventType;

  ClientWatches() { open(); }

  /// Opens a watch, which the agent starts at revision 10.
  void watch(wire::Watch request = {}) {
    request.path = "/w";
    id_ = session_.watches().open(std::move(request), in(5s), record(), kIgnore);
    accept();
  }

  Watches::OnEvent record() {
    return [this](const wire::Event& event) {
      transcript_.push_back(std::string(base::name_of(event.type)) + " " + std::to_string(event.at.revision));
      if (event.horizon) transcript_.push_back("horizon " + std::to_string(event.horizon->revision));
    };
  }

  wire::Watch accept(base::Revision revision = 10) {
    Sent<wire::Watch> request = take<wire::Watch>();
    route_ = request.watch;
    answer(request, {.revision = revision});
    return request;
  }

  void event(Type type, base::Revision revision) {
    notify(wire::Event{.type = type, .at = {.revision = revision}, .watch = route_});
  }

  wire::Watch carry_over(const wire::HelloReply& reply = resumed()) {
    drop_connection();
    answer(reconnect(), reply);
    heard();
    return accept(99);
  }

  base::WatchId id_{};
  base::WatchId route_{};
};

TEST_F(ClientWatches, GoOnFromWhereTheyStartedOrFromTheirLastEvent) {
  watch();
  EXPECT_EQ(carry_over().from, 11);
  EXPECT_EQ(carry_over().from, 11);
  event(Type::kAdd, 15);
  const wire::Watch again = carry_over();
  EXPECT_EQ(again.from, 16);
  EXPECT_TRUE(again.resume);
}

TEST_F(ClientWatches, OneFromThePastDoesNotSkipToItsReply) {
  watch({.from = 3});
  EXPECT_EQ(carry_over().from, 3);
}

TEST_F(ClientWatches, AQuietOneMovesOnWithProgress) {
  watch();
  pass(1s);
  answer(take<wire::Ping>(), {.lease_ms = 12'000, .in_touch = true, .progress = 50});
  EXPECT_EQ(carry_over().from, 51);
}

TEST_F(ClientWatches, AnUnfinishedSnapshotStartsOverWithAReset) {
  watch({.snapshot = true});
  event(Type::kSnapshot, 4);
  EXPECT_TRUE(carry_over().reset);
  event(Type::kSynced, 99);
  EXPECT_EQ(carry_over().from, 100);
}

TEST_F(ClientWatches, AreResetByARewindOrAnotherRegistry) {
  watch();
  wire::HelloReply other = fresh(kSecond);
  other.rewound = true;
  EXPECT_TRUE(carry_over(other).reset);
  event(Type::kSynced, 2);
  other.rewound = false;
  other.registry = base::RegistryId{8};
  EXPECT_TRUE(carry_over(other).reset);
}

TEST_F(ClientWatches, APauseDropsLateEventsAndFetchesThemAgain) {
  watch();
  event(Type::kAdd, 11);
  session_.watches().pause(id_);
  EXPECT_EQ(take<wire::Unwatch>().watch, route_);
  session_.watches().unpause(id_);
  event(Type::kUpdate, 12);
  EXPECT_EQ(accept().from, 12);
  event(Type::kUpdate, 12);
  EXPECT_EQ(heard(), (Lines{"add 11", "update 12"}));
}

TEST_F(ClientWatches, AHistoryKeepsItsEndAndItsHorizonAcrossConnections) {
  watch({.history = true});
  event(Type::kAdd, 8);
  EXPECT_EQ(carry_over().from, 9);
  event(Type::kUpdate, 10);
  event(Type::kUpdate, 11);
  notify(wire::Event{.type = Type::kEnd, .at = {.revision = 99}, .horizon = wire::Horizon{7}, .watch = route_});
  EXPECT_EQ(heard(), (Lines{"update 10", "end 10", "horizon 7"}));
}

TEST_F(ClientWatches, TryAgainAfterAnOutageButEndOnARefusal) {
  watch();
  drop_connection();
  answer(reconnect(), resumed());
  refuse(take<wire::Watch>(), base::Code::kUnavailable);
  pass(kRetryDelay);
  refuse(take<wire::Watch>(), base::Code::kDenied);
  EXPECT_EQ(heard(), (Lines{"suspended", "reconnected", "end 0"}));
}

TEST_F(ClientWatches, AFollowerHearsOfEachLeaderOnce) {
  const auto led_by = [](base::Revision token) { return wire::LeaderReply{wire::Contender{{.revision = token}}}; };
  std::vector<base::Revision> tokens;
  const auto on_leader = [&](const auto& now) { tokens.push_back(now.leader ? now.leader->entry.revision : 0); };
  session_.watches().follow("/e", in(5s), on_leader, record(), kIgnore);
  answer(take<wire::Leader>(), led_by(5));
  drop_connection();
  answer(reconnect(), resumed());
  const auto again = take<wire::Leader>();
  answer(again, led_by(5));
  notify(wire::LeaderChanged{again.follow, {}});
  EXPECT_EQ(tokens, (std::vector<base::Revision>{5, 0}));
}

}  // namespace
}  // namespace muster::client
