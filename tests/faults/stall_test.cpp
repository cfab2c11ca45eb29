// An agent that is frozen and cut off at any point of an append holds up nobody else for more than 3 s.
#include "libclient/wire/key_messages.h"
#include "tests/faults/observers.h"
#include "tests/support/database.h"
#include "tests/support/tcp_proxy.h"

namespace muster::test {
namespace {

class StuckAgent : public testing::Test {
 protected:
  static constexpr const char* kMark = "stop-here";
  static constexpr std::size_t kAll = SIZE_MAX;

  /// Sends a transaction that ends by writing the mark, and stops it in the proxy where the mark first shows.
  void stall(std::size_t withheld, std::vector<base::Step> steps = {}, std::vector<base::Condition> conditions = {}) {
    link_.blackhole_at(kMark, withheld);
    steps.push_back({base::Verb::kPut, "/stuck", kMark});
    request_ = writer_.send(
        wire::Txn{.conditions = std::move(conditions), .then_steps = std::move(steps), .timeout_ms = 60'000});
    ASSERT_TRUE(eventually([&] { return link_.blackholed(); }));
    stuck_.freeze();
  }

  /// More than the sockets between the server and the agent can hold.
  void write_much() {
    for (int index = 0; index < 6; ++index) other_.put("/large/" + std::to_string(index), large_).or_throw();
  }

  bool committed() { return static_cast<bool>(other_.get("/stuck")); }

  void expect_no_stall_and_one_write() {
    for (int count = 0; count < 3; ++count) {
      const Result put = other_.put("/other", "", {.timeout = 3s});
      EXPECT_TRUE(put) << put.message();
    }
    // Joining takes the counter row too.
    const AgentProcess newcomer(database_.url());

    stuck_.thaw();
    link_.restore();
    const auto reply = writer_.reply<wire::TxnReply>(request_);
    ASSERT_TRUE(reply) << reply.error().message;
    EXPECT_TRUE(reply->succeeded);
    Notes history;
    const Watch watch = other_.watch("/stuck", history.events(), {.flags = MUSTER_HISTORY});
    ASSERT_TRUE(history.await("end"));
    EXPECT_THAT(history.lines(), testing::ElementsAre("add /stuck=stop-here", "end"));
  }

  const std::string large_ = std::string(base::kMaxValueBytes, 'x');
  Database& database_ = Database::shared();
  AgentProcess healthy_{database_.fresh()};
  TcpProxy link_{database_.port()};
  AgentProcess stuck_{database_.url_through(link_.port())};
  Client other_ = connect(healthy_);
  RawClient writer_ = connect_raw(stuck_);
  wire::RequestId request_ = 0;
};

TEST_F(StuckAgent, WithARequestHalfSent) {
  stall(60);
  EXPECT_FALSE(committed());
  expect_no_stall_and_one_write();
}

/// PostgreSQL runs the statement, and then waits for the five bytes of Sync with no timeout.
TEST_F(StuckAgent, WithAllButTheEndOfARequestSent) {
  stall(5);
  expect_no_stall_and_one_write();
}

TEST_F(StuckAgent, WithTheReplyUnread) {
  stall(0);
  ASSERT_TRUE(eventually([&] { return committed(); }));
  expect_no_stall_and_one_write();
}

TEST_F(StuckAgent, WithAReplyUnreadThatTheServerCannotFinishSending) {
  stall(kAll);
  write_much();
  link_.pass_requests();
  ASSERT_TRUE(eventually([&] { return committed(); }));
  expect_no_stall_and_one_write();
}

TEST_F(StuckAgent, HoldingTheTurnAfterAConflict) {
  other_.put("/read", "same").or_throw();
  ASSERT_TRUE(writer_.call(wire::Get{"/read"}));
  stall(kAll, {}, {{base::Test::kValue, "/read", "same"}});
  other_.put("/read", "same").or_throw();
  link_.pass_requests();
  ASSERT_TRUE(eventually([&] {
    return !database_.sql("SELECT 1 FROM " + database_.reservations() + " WHERE reserved_until_ms > 0").empty();
  }));
  EXPECT_FALSE(committed());
  expect_no_stall_and_one_write();
}

TEST_F(StuckAgent, InTheMiddleOfSpooling) {
  write_much();
  // Deletes carry the last values, so the mark comes in the second part of the spool.
  other_.put("/large/2", std::string(kMark) + kMark + large_.substr(100)).or_throw();
  ASSERT_TRUE(writer_.call(wire::Get{"/large"}));
  stall(1, {{.op = base::Verb::kDelete, .key = "/large", .recursive = true}});
  EXPECT_NE(database_.value("SELECT count(*) FROM muster_spool"), "0");
  EXPECT_TRUE(other_.get("/large/0")) << "a part of the transaction shows";
  expect_no_stall_and_one_write();
  EXPECT_EQ(other_.status()->agent->keys, 2);
}

TEST_F(StuckAgent, ItsDelayedCommitIsNotMissedByAWatchThatStartsAfterLaterOnes) {
  stall(kAll);
  other_.put("/later", "1").or_throw();
  Notes events;
  const Watch watch = other_.watch("/", events.events(), {.flags = MUSTER_SNAPSHOT});
  other_.put("/later", "2").or_throw();
  link_.pass_requests();
  ASSERT_TRUE(events.await("add /stuck=stop-here"));
  EXPECT_THAT(events.lines(),
              testing::ElementsAre("snapshot /later=1", "synced", "update /later=2", "add /stuck=stop-here"));
}

}  // namespace
}  // namespace muster::test
