// Each limit of the agent, just below and just above, with no library to refuse the request first.
#include "tests/faults/overload.h"

namespace muster::test {
namespace {

template <class Reply>
void expect_limit(const base::Result<Reply>& reply, const std::string& name) {
  ASSERT_FALSE(reply) << name;
  EXPECT_EQ(reply.error().code, base::Code::kLimit);
  EXPECT_THAT(reply.error().message, testing::HasSubstr(name));
}

void expect_goodbye(RawClient& client, const std::string& name) {
  const auto goodbye = client.notification<wire::Goodbye>();
  ASSERT_TRUE(goodbye) << name;
  EXPECT_THAT(goodbye->reason, testing::HasSubstr(name));
}

/// A ping with id 2, and with `value` in a field that the agent ignores.
std::string ping_with(const std::string& value) { return std::string("\x94\x00\x02\xa4ping\x91\x81\xa1x", 12) + value; }

TEST(Limits, OnKeysValuesAndTransactions) {
  CappedAgent agent;
  RawClient client = connect_raw(agent);
  EXPECT_TRUE(client.call(wire::Put{"/" + std::string(1023, 'k')}));
  expect_limit(client.call(wire::Put{"/" + std::string(1024, 'k')}), "1,024");
  EXPECT_TRUE(client.call(wire::Put{"/large", std::string(base::kMiB, 'x')}));
  expect_limit(client.call(wire::Put{"/large", std::string(base::kMiB + 1, 'x')}), "1 MiB");
  EXPECT_TRUE(client.call(repeated({base::Verb::kPut, "/k"}, 1000)));
  expect_limit(client.call(repeated({base::Verb::kPut, "/k"}, 1001)), "1,000");
  EXPECT_TRUE(client.call(repeated({base::Verb::kGet, "/large"}, 31)));
  expect_limit(client.call(repeated({base::Verb::kGet, "/large"}, 32)), "32 MiB");
  const base::Step remove{.op = base::Verb::kDelete, .key = "/k", .recursive = true};
  EXPECT_TRUE(client.call(repeated(remove, 4)));
  expect_limit(client.call(repeated(remove, 5)), "recursive deletes");
  agent.expect_peak_below_mib(120);
}

TEST(Limits, OnAMessagesSizeDepthAndValues) {
  CappedAgent agent;
  const auto expect_edge = [&](const std::function<std::string(std::size_t)>& value, std::size_t most,
                               const char* name) {
    RawClient client = connect_raw(agent);
    client.send_bytes(ping_with(value(most)));
    EXPECT_TRUE(client.reply<wire::PingReply>(2)) << name;
    client.send_bytes(ping_with(value(most + 1)));
    expect_goodbye(client, name);
  };
  const auto text = [](std::size_t size) {
    std::string bytes;
    base::Writer(bytes).binary(std::string(size, 'x'));
    return bytes;
  };
  const auto list = [](std::size_t size) {
    std::string bytes;
    base::Writer(bytes).array(size);
    return bytes.append(size, '\x01');
  };
  // The frame around the value has 12 bytes, 3 levels and 7 values.
  expect_edge(text, 4 * base::kMiB - 12 - 5, "4 MiB");
  expect_edge([](std::size_t depth) { return std::string(depth, '\x91') + '\x01'; }, 16 - 3, "16");
  expect_edge(list, 100'000 - 7 - 1, "100000 values");

  RawClient boaster = connect_raw(agent);
  boaster.send_bytes("\xdd\x7f\xff\xff\xff");
  expect_goodbye(boaster, "values");
  agent.expect_peak_below_mib(60);
}

TEST(Limits, OnANamespaceLeaveDeletesAndLocksWorking) {
  CappedAgent agent({"--max-keys=2", "--max-bytes=1MiB"});
  RawClient client = connect_raw(agent);
  EXPECT_TRUE(client.call(wire::Put{"/a", std::string(base::kMiB - 4, 'x')}));
  EXPECT_TRUE(client.call(wire::Put{"/b"}));
  expect_limit(client.call(wire::Put{"/c"}), "max-keys");
  expect_limit(client.call(wire::Put{"/b", "x"}), "max-bytes");

  // Locks may go 1 MiB past a limit as small as this.
  const auto lock = [&](std::int64_t number) {
    return client.call(
        wire::Lock{base::LockHandle{number}, '/' + std::to_string(number), std::string(400 * base::kKiB, 'x')});
  };
  EXPECT_TRUE(lock(1));
  EXPECT_TRUE(lock(2));
  expect_limit(lock(3), "max-bytes");
  EXPECT_TRUE(lock(2)) << "a handle keeps its place";
  EXPECT_TRUE(client.call(wire::Unlock{base::LockHandle{2}}));
  EXPECT_TRUE(lock(3));

  EXPECT_TRUE(client.call(wire::Delete{"/a"}));
  EXPECT_TRUE(client.call(wire::Put{"/c"}));
}

TEST(Limits, OnConnectionsWatchesAndRequestsInFlight) {
  CappedAgent agent({"--max-connections=2", "--max-watches=2", "--max-requests=2"});
  RawClient holder = connect_raw(agent);
  RawClient client = connect_raw(agent);
  RawClient third(agent.socket());
  expect_goodbye(third, "max-connections");

  for (const int id : {1, 2}) EXPECT_TRUE(client.call(wire::Watch{base::WatchId{id}, "/"}));
  expect_limit(client.call(wire::Watch{base::WatchId{3}, "/"}), "max-watches");

  ASSERT_TRUE(holder.call(wire::Lock{base::LockHandle{1}, "/lock"}));
  client.send(wire::Lock{base::LockHandle{1}, "/lock"});
  EXPECT_TRUE(client.call(wire::Get{"/k"}));
  client.send(wire::Lock{base::LockHandle{2}, "/lock"});
  expect_limit(client.call(wire::Get{"/k"}), "max-requests");
  EXPECT_TRUE(client.call(wire::Ping{}));
  EXPECT_TRUE(client.call(wire::Unlock{base::LockHandle{2}}));
  EXPECT_TRUE(client.call(wire::Get{"/k"}));
}

TEST(Limits, OnUnfinishedListingsButNotOnPipelinedOnes) {
  CappedAgent agent;
  RawClient client = connect_raw(agent);
  for (const char* key : {"/two/a", "/two/b"})
    ASSERT_TRUE(client.call(wire::Put{key, std::string(256 * base::kKiB, 'x')}));
  for (int count = 0; count < 256; ++count) ASSERT_TRUE(client.call(wire::List{"/two"}));
  expect_limit(client.call(wire::List{"/two"}), "256 unfinished listings");
  EXPECT_TRUE(client.call(wire::More{base::CursorId{1}}));
  EXPECT_TRUE(client.call(wire::List{"/two"}));

  fill(client, "/many", 1);
  std::vector<wire::RequestId> ids;
  ids.reserve(40);
  for (int count = 0; count < 40; ++count)
    ids.push_back(client.send(wire::List{.path = "/many", .cached = count >= 20}));
  for (const wire::RequestId id : ids) ASSERT_TRUE(client.reply<wire::Page>(id));
}

}  // namespace
}  // namespace muster::test
