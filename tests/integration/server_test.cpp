// What clients see when a database server, or the way to it, fails. SQLite has neither.
#include "tests/integration/registry.h"
#include "tests/support/tcp_proxy.h"

namespace muster::test {
namespace {

/// `remote_` reaches the database through a proxy.
class Server : public Registry {
 protected:
  Transcript told_;
  Transcript events_;
  TcpProxy proxy_{database_.port()};
  AgentProcess remote_{database_.url_through(proxy_.port())};
};

TEST_F(Server, AShortOutageSuspendsServesCachedReadsAndLosesNothing) {
  const Client client = connect(remote_, {.on_state = told_.states()});
  const Lock lock(client, "/l");
  const std::int64_t token = lock.acquire().or_throw()->token;
  ASSERT_OK(client.register_key("/a", "1"));
  proxy_.cut();
  ASSERT_TRUE(told_.wait_for("suspended"));
  EXPECT_EQ(client.get("/a", {.flags = MUSTER_CACHED}).value(), "1");
  EXPECT_THAT(client.get("/a", {.timeout = 50ms}), Is(MUSTER_UNAVAILABLE));
  EXPECT_FALSE(client.status()->agent->ready);
  proxy_.restore();
  EXPECT_EQ(told_.wait(3), (Lines{"connected", "suspended", "reconnected"}));
  EXPECT_EQ(lock.token(), token);
}

TEST_F(Server, ClientsOfACutOffAgentAreDisconnectedAndThenRegisterAgain) {
  const Watch watch = client_.watch("/", events_.events());
  const Client client = connect(remote_, {.session_timeout = kShortSession, .on_state = told_.states()});
  const Lock holder(client, "/l", {.on_lost = told_.says("lost")});
  ASSERT_OK(holder.acquire());
  ASSERT_OK(client.register_key("/a", "1"));
  proxy_.blackhole();
  const Lock next(client_, "/l");
  ASSERT_OK(next.acquire(kPatience));
  EXPECT_THAT(told_.lines(), Contains("lost"));
  ASSERT_TRUE(told_.wait_for("disconnected"));
  proxy_.restore();
  EXPECT_EQ(events_.wait(3), (Lines{"add /a=1", "delete /a=1", "add /a=1"}));
  EXPECT_EQ(holder.token(), 0);
}

TEST_F(Server, ALongOutageKeepsRegistrationsAndSendsNoDeletes) {
  const Watch watch = client_.watch("/", events_.events());
  const Client client = connect(remote_, {.session_timeout = kShortSession, .on_state = told_.states()});
  ASSERT_OK(client.register_key("/a", "1"));
  const std::int64_t session = client.session_id();
  database_.freeze();
  EXPECT_THAT(client.put("/b", "", {.timeout = 2 * kShortSession}).status(),
              testing::AnyOf(MUSTER_UNKNOWN_OUTCOME, MUSTER_UNAVAILABLE));
  EXPECT_THAT(told_.lines(), testing::IsSupersetOf({"suspended", "disconnected"}));
  database_.thaw();
  ASSERT_OK(client.put("/marker", ""));
  ASSERT_TRUE(events_.wait_for("add /marker="));
  EXPECT_EQ(client.session_id(), session);
  EXPECT_THAT(events_.lines(), Not(Contains("delete /a=1")));
}

TEST_F(Server, ALostCommitReplyLeavesClientAndDatabaseAgreed) {
  const Watch watch = client_.watch("/", events_.events());
  const Client client = connect(remote_);
  const Lock lock(client, "/l");
  const auto losing_a_reply = [&](const std::function<void(const Options&)>& request) {
    const std::size_t dropped = proxy_.dropped_replies();
    const std::size_t outcomes = told_.lines().size();
    proxy_.drop_replies();
    request(told_.outcome("request"));
    ASSERT_TRUE(eventually([&] { return proxy_.dropped_replies() > dropped; }));
    proxy_.restore();
    EXPECT_EQ(told_.wait(outcomes + 1).back(), "request ok");
  };
  losing_a_reply([&](const Options& options) { lock.acquire(kForever, options); });
  EXPECT_EQ(client_.leader("/l").or_throw()->leader->entry.revision, lock.token());
  losing_a_reply([&](const Options& options) { lock.release(options); });
  EXPECT_EQ(client_.locks("/")->count, 0U);
  losing_a_reply([&](const Options& options) { client.put("/a", "1", options); });
  ASSERT_OK(client.put("/marker", ""));
  EXPECT_EQ(events_.wait(2), (Lines{"add /a=1", "add /marker="}));
}

TEST_F(Server, AClientStartedBeforeItsAgentAndDatabaseWaitsAndSucceeds) {
  AgentProcess late(database_.url_through(proxy_.port()), {.wait = false});
  late.kill();
  proxy_.cut();
  auto opening = std::async(std::launch::async, [&] { return connect(late, {.on_state = told_.states()}); });
  late.start();
  const Client client = opening.get();
  ASSERT_OK(client.register_key("/a", "1", told_.outcome("register")));
  EXPECT_EQ(client.state(), MUSTER_CONNECTING);
  proxy_.restore();
  EXPECT_THAT(told_.wait(2), testing::UnorderedElementsAre("connected", "register ok"));
}

}  // namespace
}  // namespace muster::test
