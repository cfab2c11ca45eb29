// Whatever some clients do, the agent's memory is bounded, heartbeats commit, and other clients are served.
#include "tests/faults/overload.h"

#include <poll.h>
#include <sys/socket.h>

#include <deque>

#include "libclient/wire/admin_messages.h"

namespace muster::test {
namespace {

class Overload : public testing::Test {
 protected:
  /// Sends `bytes` again and again. With `reads` it throws the replies away, and without it stops when the agent does.
  static void flood(const RawClient& client, const std::string& bytes, bool reads, std::chrono::milliseconds length) {
    const auto end = std::chrono::steady_clock::now() + length;
    std::vector<char> replies(base::kMiB);
    for (std::size_t at = 0; std::chrono::steady_clock::now() < end;) {
      pollfd socket{.fd = client.fd(), .events = static_cast<short>(reads ? POLLIN | POLLOUT : POLLOUT)};
      if (poll(&socket, 1, 500) == 0 && !reads) return;
      ASSERT_EQ(socket.revents & POLLHUP, 0);
      if (reads) recv(client.fd(), replies.data(), replies.size(), MSG_DONTWAIT);
      const ssize_t sent = send(client.fd(), bytes.data() + at, bytes.size() - at, MSG_DONTWAIT | MSG_NOSIGNAL);
      at = (at + std::max<ssize_t>(sent, 0)) % bytes.size();
    }
  }

  const std::string large_ = std::string(base::kMaxValueBytes, 'x');
  CappedAgent agent_;
  std::optional<Bystander> bystander_{agent_};
  RawClient client_ = connect_raw(agent_);
};

TEST_F(Overload, TenThousandConnectionsAreEachServedAndGiveTheirDescriptorsBack) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  ASSERT_GT(limit.rlim_cur, 10'100U) << "raise ulimit -Hn";

  const long idle = descriptors(agent_.process());
  std::deque<RawClient> crowd;
  for (int index = 0; index < 10'000; ++index) {
    RawClient& client = crowd.emplace_back(agent_.socket());
    client.send(wire::Hello{.session_timeout_ms = 120'000});
    client.send(
        wire::Put{.key = "/crowd/" + std::to_string(index), .ephemeral = true, .timeout_ms = kPatience.count()});
  }
  for (RawClient& client : crowd) ASSERT_TRUE(client.reply<base::Position>(2));
  EXPECT_EQ(client_.call(wire::Status{})->clients, 10'002);
  crowd.clear();
  EXPECT_TRUE(eventually([&] { return client_.call(wire::Status{})->keys == 1; }));
  // SQLite's journal comes and goes.
  EXPECT_LE(descriptors(agent_.process()), idle + 2);
  agent_.expect_peak_below_mib(100);
}

TEST_F(Overload, AFloodOfWrites) {
  flood(client_, encoded(wire::Put{"/flood", "value"}, 1000), true, 4s);  // Longer than any write may be held up.
  agent_.expect_peak_below_mib(100);
}

TEST_F(Overload, AFloodOfRequestsThatEachGoThroughTheWholeNamespace) {
  fill(client_, "/many", 20);
  const base::Step remove{.op = base::Verb::kDelete, .key = "/many", .recursive = true};
  ASSERT_TRUE(client_.call(wire::Put{.key = "/ephemeral", .ephemeral = true}));
  // Each is refused at its last step, so the next has the same work to do.
  const wire::Txn futile{.then_steps = {remove, {base::Verb::kPut, "/ephemeral"}}};
  const wire::Watch snapshot{.path = "/many", .snapshot = true};
  std::string listings;
  for (int cursor = 1; cursor <= 1000; ++cursor) {
    listings += encoded(wire::List{.path = "/many", .children = true, .cached = true}) +
                encoded(wire::More{base::CursorId{cursor}, true});
  }
  for (const std::string& bytes : {listings, encoded(futile, 1000), encoded(snapshot, 1000)}) {
    const RawClient flooder = connect_raw(agent_);
    flood(flooder, bytes, true, 300ms);
    bystander_->expect_service();
  }
  agent_.expect_peak_below_mib(150);
}

TEST_F(Overload, AClientThatNeverReadsIsNoLongerRead) {
  ASSERT_TRUE(client_.call(wire::Put{"/large", large_}));
  for (int index = 1; index <= 2000; ++index) client_.send(wire::Lock{base::LockHandle{index}, "/queue", "", 2000});
  ASSERT_TRUE(client_.call(wire::Locks{}));
  for (const std::string& bytes :
       {encoded(wire::Ping{}, 1000), encoded(wire::Get{"/large"}, 1000), encoded(wire::Locks{}, 1000)}) {
    const auto began = std::chrono::steady_clock::now();
    flood(connect_raw(agent_), bytes, false, kPatience);
    EXPECT_LT(std::chrono::steady_clock::now() - began, kPatience);
  }
  agent_.expect_peak_below_mib(100);
}

TEST_F(Overload, WatchesThatComeAndGoLeaveNothingBehind) {
  const base::WatchId id{1};
  for (int round = 0; round < 50; ++round) {
    for (int index = 0; index < 1000; ++index) {
      client_.send(
          wire::Watch{.watch = id, .path = '/' + std::to_string(1000 * round + index) + std::string(1000, 'x')});
      client_.send(wire::Unwatch{id});
    }
    ASSERT_TRUE(client_.call(wire::Get{"/"}));
  }
  agent_.expect_peak_below_mib(80);
}

TEST_F(Overload, UnreadRepliesKeepABoundedAmountOfOldValues) {
  flood(client_, encoded(wire::Put{"/large", large_}) + encoded(wire::Get{"/large"}), false, kPatience);
  agent_.expect_peak_below_mib(200);
}

TEST_F(Overload, ManyThatLeaveLargeRepliesUnreadAreDroppedForOneThatReads) {
  ASSERT_TRUE(client_.call(wire::Put{"/large", large_}));
  std::deque<RawClient> idlers;
  for (int index = 0; index < 20; ++index) {
    idlers.push_back(connect_raw(agent_));
    idlers.back().send(repeated({base::Verb::kGet, "/large"}, 16));
  }
  const auto got = client_.call(wire::Get{"/large"});
  ASSERT_TRUE(got);
  EXPECT_EQ(got->entry->value.size(), large_.size());
  agent_.expect_peak_below_mib(250);
}

TEST_F(Overload, HalfMessagesAreDroppedOldestFirstAndShutNobodyOut) {
  const std::string message = encoded(repeated({base::Verb::kPut, "/half", large_}, 3));
  std::deque<RawClient> halves;
  for (int index = 0; index < 70; ++index) {
    halves.push_back(connect_raw(agent_));
    halves.back().send_bytes(std::string_view(message).substr(0, message.size() - 1));
  }
  EXPECT_TRUE(client_.call(repeated({base::Verb::kPut, "/whole", large_}, 3)));
  EXPECT_THAT(halves.front().notification<wire::Goodbye>()->reason, testing::HasSubstr("unfinished messages"));
  EXPECT_FALSE(client_.call(wire::Get{"/half"})->entry);
  halves.back().send_bytes(message.substr(message.size() - 1));
  EXPECT_TRUE(halves.back().reply<wire::TxnReply>(2));
  agent_.expect_peak_below_mib(250);
}

TEST_F(Overload, TheStartOfAMessageDoesNotKeepTheBufferOfALargeOne) {
  const std::string message = encoded(wire::Put{"", large_ + large_}) + "\x94";
  std::deque<RawClient> senders;
  for (int index = 0; index < 60; ++index) {
    senders.push_back(connect_raw(agent_));
    senders.back().send_bytes(message);
    EXPECT_EQ(senders.back().reply<base::Position>(2).error().code, base::Code::kInvalid);
  }
  agent_.expect_peak_below_mib(60);
}

TEST_F(Overload, WithNoDescriptorsLeftOldClientsAreServedAndNewOnesWait) {
  // SQLite needs descriptors for each commit, and the agent's reserve is only under the limit that it began with.
  bystander_.reset();
  const rlim_t before = agent_.set_limit(RLIMIT_NOFILE, descriptors(agent_.process()) + 10);
  std::deque<RawClient> crowd;
  for (int index = 0; index < 30; ++index) crowd.emplace_back(agent_.socket()).send(wire::Hello{});
  ASSERT_TRUE(eventually([&] { return agent_.log().find("cannot accept connections") != std::string::npos; }));
  EXPECT_TRUE(client_.call(wire::Get{.key = "/bystander", .cached = true}));
  agent_.set_limit(RLIMIT_NOFILE, before);
  for (RawClient& client : crowd) EXPECT_TRUE(client.reply<wire::HelloReply>(1));
  EXPECT_TRUE(client_.call(wire::Put{.key = "/after", .timeout_ms = kPatience.count()}));
}

TEST(OverloadFromTheStart, ALowLimitOnDescriptorsTurnsClientsAwayBeforeTheDatabaseRunsShort) {
  const TempDir directory;
  const std::string socket = directory / "agent.sock";
  const Process agent(
      {{"prlimit", "--nofile=64", built("muster-agent"), "--db", Database::shared().fresh(), "--socket", socket}});
  const Client client({.socket_path = socket, .timeout = kPatience});
  std::deque<RawClient> crowd;
  for (int index = 0; index < 100; ++index) crowd.emplace_back(socket);
  EXPECT_THAT(crowd.back().notification<wire::Goodbye>()->reason, testing::HasSubstr("connections"));
  EXPECT_TRUE(client.put("/key", ""));
}

/// A limit on the size of files stands in for the disk's, since that takes no privilege.
TEST_F(Overload, WithTheDiskFullNothingFalseIsAcknowledgedAndAllGoesOnAfterwards) {
  bystander_.reset();
  ASSERT_TRUE(client_.call(wire::Put{.key = "/member", .ephemeral = true}));
  const rlim_t before = agent_.set_limit(RLIMIT_FSIZE, 4 * base::kMiB);
  int acknowledged = 0;
  while (client_.call(wire::Put{.key = "/fill/" + std::to_string(acknowledged), .value = large_, .timeout_ms = 2000})) {
    ASSERT_LT(++acknowledged, 20);
  }
  EXPECT_TRUE(client_.call(wire::Get{.key = "/member", .cached = true})) << agent_.log();
  EXPECT_THAT(agent_.log(), testing::HasSubstr("disk"));

  agent_.set_limit(RLIMIT_FSIZE, before);
  EXPECT_TRUE(client_.call(wire::Put{.key = "/member", .ephemeral = true, .timeout_ms = kPatience.count()}));
  agent_.kill();
  agent_.start();
  const Client client = connect(agent_);
  EXPECT_GT(acknowledged, 0);
  for (int index = 0; index < acknowledged; ++index)
    EXPECT_TRUE(client.get("/fill/" + std::to_string(index)).value() == large_);
}

/// Nothing leaves the queue, so all that bounds it is what the agent refuses.
class OverloadWithNoDatabase : public testing::Test {
 protected:
  OverloadWithNoDatabase() {
    EXPECT_TRUE(eventually([&] { return RawClient(agent_.socket()).connected(); }));
  }

  const std::string large_ = std::string(base::kMaxValueBytes, 'x');
  AgentProcess agent_{"postgres://127.0.0.1:" + std::to_string(free_port()) + "/muster", {.wait = false}};
};

TEST_F(OverloadWithNoDatabase, ALockAskedForAgainAndAgainCountsEachTime) {
  RawClient client = connect_raw(agent_);
  wire::RequestId last = 0;
  for (int count = 0; count < 150; ++count) last = client.send(wire::Lock{base::LockHandle{1}, "/lock", large_});
  EXPECT_EQ(client.reply<wire::LockReply>(last, 5s).error().code, base::Code::kLimit);
  EXPECT_LT(peak_mib(agent_.process()), 100);
}

TEST_F(OverloadWithNoDatabase, RequestsCountAfterTheirConnectionHasGone) {
  const std::string message = encoded(
      wire::Txn{.then_steps = std::vector(3, base::Step{base::Verb::kPut, "/k", large_}), .timeout_ms = 600'000});
  for (int count = 0; count < 130; ++count) {
    RawClient client = connect_raw(agent_);
    ASSERT_TRUE(client.send_bytes(message));
  }
  EXPECT_LT(peak_mib(agent_.process()), 330);
  EXPECT_TRUE(connect_raw(agent_).call(wire::Status{}));
}

}  // namespace
}  // namespace muster::test
