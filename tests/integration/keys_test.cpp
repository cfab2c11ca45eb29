// K1 to K6, and the limits.
#include <unistd.h>

#include <thread>

#include "tests/integration/registry.h"

namespace muster::test {
namespace {

using Keys = Registry;

TEST_F(Keys, HaveOneSpelling) {
  ASSERT_OK(client_.put("a//b/", "1"));
  for (const char* spelling : {"a/b", "/a/b", "/a//b", "/a/b/"}) EXPECT_EQ(client_.get(spelling).value(), "1");
  EXPECT_STREQ(client_.get("a/b")->entry->key, "/a/b");
  EXPECT_THAT(client_.get("/a"), Is(MUSTER_NOT_FOUND));
}

TEST_F(Keys, KeepTheirCreationAndCountTheirVersionsUntilTheyAreDeleted) {
  using Details = std::array<std::int64_t, 3>;
  const auto details = [](const muster_entry& entry) {
    return Details{entry.created, entry.created_ms, entry.version};
  };
  const auto add = [&](const char* key) {
    const std::int64_t revision = client_.put(key, "1").or_throw()->revision;
    return Details{revision, client_.get(key).or_throw()->entry->time_ms, 1};
  };
  Details updated = add("/k/a");
  add("/k/b");
  ASSERT_OK(client_.put("/k/a", "2"));
  updated.back() = 2;
  ASSERT_OK(client_.erase("/k/b"));
  const Details added_again = add("/k/b");

  const Result found = client_.get("/k/a").or_throw();
  const muster_entry copy = *found->entry;
  EXPECT_EQ(details(copy), updated);
  agent_.kill();
  agent_.start();
  std::vector<Details> listed;
  ASSERT_OK(client_.list("/k", [&](const muster_entry& entry) { listed.push_back(details(entry)); }));
  EXPECT_EQ(listed, (std::vector{updated, added_again}));

  const Lock lock(client_, "/leader");
  ASSERT_OK(lock.acquire());
  EXPECT_EQ(details(client_.leader("/leader").or_throw()->leader->entry), Details{});
}

TEST_F(Keys, AreRefusedWithDotsControlCharactersOrBadUtf8) {
  for (const std::string_view key : {""sv, "/a/./b"sv, "/a/.."sv, "/a\nb"sv, "/a\0b"sv, "/\xff"sv}) {
    EXPECT_THAT(client_.put(key, "v"), Is(MUSTER_INVALID)) << key;
  }
}

TEST_F(Keys, AreComparedByteForByteAndHoldAnyBytesAcrossARestart) {
  const Lines keys{"/k/%", "/k/A", "/k/_", "/k/a", "/k/a ", "/k/e\u0301", "/k/it's\\", "/k/\u00e9", "/k/\U0001F600"};
  std::string every_byte;
  for (int byte = 0; byte < 256; ++byte) every_byte += static_cast<char>(byte);
  for (const std::string& key : keys) ASSERT_OK(client_.put(key, every_byte + key));
  agent_.kill();
  agent_.start();
  EXPECT_EQ(keys_of(client_, "/k"), keys);
  for (const std::string& key : keys) EXPECT_EQ(client_.get(key).value(), every_byte + key);
}

TEST_F(Keys, SubtreesMatchWholeSegments) {
  for (const char* key : {"/w/d/1", "/w/d/2", "/wx/y"}) ASSERT_OK(client_.put(key, ""));
  Lines names;
  ASSERT_OK(client_.children("/w", [&](const char* name) { names.emplace_back(name); }));
  EXPECT_EQ(names, Lines{"d"});
  EXPECT_EQ(client_.erase("/w", {.flags = MUSTER_RECURSIVE})->deleted, 2);
  EXPECT_EQ(keys_of(client_, "/"), Lines{"/wx/y"});
}

TEST_F(Keys, DeletingTheRootNeedsAllAndDeletingNothingSucceeds) {
  ASSERT_OK(client_.put("/a", ""));
  EXPECT_THAT(client_.erase("/", {.flags = MUSTER_RECURSIVE}), Is(MUSTER_INVALID));
  EXPECT_EQ(client_.erase("/", {.flags = MUSTER_RECURSIVE | MUSTER_ALL})->deleted, 1);
  EXPECT_OK(client_.erase("/a"));
}

TEST_F(Keys, ConditionsGuardPutsAndDeletes) {
  const Options absent{.conditions = {{.test = MUSTER_IF_ABSENT, .key = "/a"}}};
  const std::int64_t revision = client_.put("/a", "1", absent).or_throw()->revision;
  EXPECT_THAT(client_.put("/a", "2", absent), Is(MUSTER_CONDITION));
  const Options unchanged{.conditions = {{.test = MUSTER_IF_REVISION, .key = "/a", .revision = revision}}};
  EXPECT_OK(client_.put("/a", "3", unchanged));
  EXPECT_THAT(client_.erase("/a", unchanged), Is(MUSTER_CONDITION));
  EXPECT_OK(client_.erase("/a", {.conditions = {{.test = MUSTER_IF_VALUE, .key = "/a", .value = bytes("3")}}}));
}

TEST_F(Keys, ATransactionRunsOneBranchAndARefusedStepUndoesItAll) {
  const Result result =
      client_.txn({{MUSTER_OP_PUT, "/then"}}, {{MUSTER_OP_PUT, "/else", bytes("v")}, {MUSTER_OP_GET, "/else"}},
                  {.conditions = {{.test = MUSTER_IF_EXISTS, .key = "/none"}}});
  ASSERT_OK(result);
  EXPECT_FALSE(result->succeeded);
  ASSERT_EQ(result->count, 2U);
  EXPECT_STREQ(result->steps[1].entry->value.data, "v");
  EXPECT_THAT(client_.txn({{MUSTER_OP_PUT, "/first"}, {MUSTER_OP_PUT, "/else", {}, MUSTER_EPHEMERAL}}),
              Is(MUSTER_OWNERSHIP));
  EXPECT_EQ(keys_of(client_, "/"), Lines{"/else"});
}

TEST_F(Keys, CompareAndSwapFromThreadsOnTwoAgentsLosesNoUpdateAndIsSeenWhole) {
  constexpr int kEach = 25;
  const Client far = connect(far_agent());
  ASSERT_OK(client_.txn({{MUSTER_OP_PUT, "/a", bytes("0")}, {MUSTER_OP_PUT, "/b", bytes("0")}}));
  const auto count_up = [](const Client& client) {
    for (int done = 0; done < kEach;) {
      const Result both = client.txn({{MUSTER_OP_GET, "/a"}, {MUSTER_OP_GET, "/b"}});
      ASSERT_OK(both);
      const muster_entry& a = *both->steps[0].entry;
      ASSERT_STREQ(a.value.data, both->steps[1].entry->value.data);
      const std::string next = std::to_string(std::stoi(a.value.data) + 1);
      const Result swap =
          client.txn({{MUSTER_OP_PUT, "/a", bytes(next)}, {MUSTER_OP_PUT, "/b", bytes(next)}}, {},
                     {.conditions = {{.test = MUSTER_IF_REVISION, .key = "/a", .revision = a.revision}}});
      ASSERT_OK(swap);
      done += swap->succeeded ? 1 : 0;
    }
  };
  {
    const std::array threads{std::jthread(count_up, client_), std::jthread(count_up, client_),
                             std::jthread(count_up, far), std::jthread(count_up, far)};
  }
  EXPECT_EQ(far.get("/b").value(), std::to_string(4 * kEach));
}

TEST_F(Keys, LosingARaceDoesNotMakeOtherAgentsWait) {
  const Client far = connect(far_agent());
  const Options absent{.conditions = {{.test = MUSTER_IF_ABSENT, .key = "/a"}}};
  ASSERT_OK(client_.put("/a", "", absent));
  EXPECT_THAT(far.put("/a", "", absent), Is(MUSTER_CONDITION));
  EXPECT_EQ(database_.value("SELECT count(*) FROM " + database_.reservations() +
                            " WHERE reserved_until_ms > reserved_from_ms"),
            "0");
}

TEST_F(Keys, AReadOnAnotherAgentSeesEveryAcknowledgedWrite) {
  const Client far = connect(far_agent());
  for (int round = 0; round < 50; ++round) {
    const std::int64_t written = client_.put("/a", std::to_string(round)).or_throw()->revision;
    ASSERT_EQ(far.get("/a").value(), std::to_string(round));
    ASSERT_GE(far.get("/a", {.flags = MUSTER_CACHED})->revision, written);
  }
}

TEST_F(Keys, AWriteIsUnknownOnlyIfTheAgentMayHaveHadIt) {
  Transcript told;
  const Client client = connect(agent_, {.on_state = told.states()});
  agent_.freeze();
  EXPECT_THAT(client.put("/late", "", {.timeout = 10ms}), Is(MUSTER_UNKNOWN_OUTCOME));
  ASSERT_OK(client.put("/in-flight", "", told.outcome("put")));
  EXPECT_THAT(client.get("/late", {.timeout = 10ms}), Is(MUSTER_UNAVAILABLE));
  agent_.kill();
  ASSERT_TRUE(told.wait_for("put unknown_outcome"));
  const Result unsent = client.put("/unsent", "", {.timeout = 50ms});
  EXPECT_THAT(unsent, Is(MUSTER_UNAVAILABLE));
  EXPECT_THAT(unsent.message(), HasSubstr(agent_.socket()));
  agent_.start();
  EXPECT_EQ(keys_of(client, "/"), Lines{});
}

TEST_F(Keys, WritesThroughARestartHappenExactlyOnce) {
  Transcript events;
  const Watch watch = client_.watch("/n", events.events());
  std::atomic<bool> restarted = false;
  Lines expected;
  std::jthread writer([&] {
    while (!restarted) {
      const std::string value = std::to_string(expected.size());
      ASSERT_OK(client_.put("/n", value));
      expected.push_back((expected.empty() ? "add /n=" : "update /n=") + value);
    }
  });
  events.wait(5);
  agent_.restart();
  restarted = true;
  writer.join();
  EXPECT_EQ(events.wait(expected.size()), expected);
}

TEST_F(Keys, KeepTheirKindAndOwner) {
  const Options ephemeral{.flags = MUSTER_EPHEMERAL};
  const Client other = connect(far_agent());
  ASSERT_OK(client_.put("/persistent", ""));
  ASSERT_OK(client_.put("/ephemeral", "1", ephemeral));
  EXPECT_THAT(client_.put("/persistent", "", ephemeral), Is(MUSTER_OWNERSHIP));
  EXPECT_THAT(client_.put("/ephemeral", ""), Is(MUSTER_OWNERSHIP));
  EXPECT_THAT(other.put("/ephemeral", "", ephemeral), Is(MUSTER_OWNERSHIP));
  EXPECT_OK(client_.put("/ephemeral", "2", ephemeral));
  EXPECT_EQ(other.get("/ephemeral")->entry->session, client_.session_id());
  EXPECT_EQ(other.erase("/ephemeral")->deleted, 1);
}

TEST_F(Keys, SayWhenAndByWhomTheyWereWritten) {
  ASSERT_OK(client_.put("/a", ""));
  const Result result = connect(far_agent()).get("/a").or_throw();
  const muster_author& author = result->entry->author;
  EXPECT_STREQ(author.name, "tester");
  EXPECT_STREQ(author.host, client_.status()->agent->host);
  EXPECT_EQ(author.uid, getuid());
  EXPECT_EQ(author.pid, getpid());
  EXPECT_LT(std::abs(result->entry->time_ms / 1000 - std::time(nullptr)), 60);
}

TEST_F(Keys, AListingStreamsFromOneRevision) {
  put_many(client_, "/big/", 3000, std::string(2000, 'v'));
  std::size_t listed = 0;
  ASSERT_OK(client_.list("/big", [&](const muster_entry& entry) {
    if (listed++ == 0) {
      EXPECT_EQ(client_.erase("/big", {.flags = MUSTER_RECURSIVE})->deleted, 3000);
    }
    EXPECT_EQ(entry.value.size, 2000U);
  }));
  EXPECT_EQ(listed, 3000U);
}

TEST_F(Keys, LimitsAllowTheirSizeAndRefuseOneMoreByName) {
  const auto expect_limit = [](const Result& result, const char* name) {
    EXPECT_THAT(result, Is(MUSTER_LIMIT));
    EXPECT_THAT(result.message(), HasSubstr(name));
  };
  EXPECT_OK(client_.put("/" + std::string(1023, 'k'), ""));
  expect_limit(client_.put("/" + std::string(1024, 'k'), ""), "1,024");

  const std::string mebibyte(1 << 20, 'v');
  EXPECT_OK(client_.put("/value", mebibyte));
  EXPECT_EQ(client_.get("/value").value().size(), mebibyte.size());
  expect_limit(client_.put("/value", mebibyte + "v"), "1 MiB");

  EXPECT_OK(client_.txn(std::vector<muster_step>(1000, {MUSTER_OP_PUT, "/step"})));
  expect_limit(client_.txn(std::vector<muster_step>(1001, {MUSTER_OP_PUT, "/step"})), "1,000");

  std::vector<muster_step> steps(4, {MUSTER_OP_PUT, "/value", bytes(mebibyte)});
  steps[0].value.size -= 100;
  expect_limit(client_.txn(steps), "4 MiB");
  steps[0].value.size -= 300;
  EXPECT_OK(client_.txn(steps));
}

TEST_F(Keys, AddsFromThreadsOnTwoAgentsNeverFailAndEachGetsItsOwnSum) {
  constexpr std::size_t kThreads = 6;
  constexpr std::size_t kEach = 40;
  std::vector<std::int64_t> sums(kThreads * kEach);
  {
    const std::array clients{client_, connect(far_agent())};
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (std::size_t thread = 0; thread < kThreads; ++thread) {
      threads.emplace_back([&, thread] {
        for (std::size_t add = 0; add < kEach; ++add)
          sums[thread * kEach + add] = clients[thread % 2].add("/n")->number;
      });
    }
  }
  std::ranges::sort(sums);
  for (std::size_t index = 0; index < sums.size(); ++index) ASSERT_EQ(sums[index], index + 1);
}

TEST_F(Keys, ExpireNoSoonerThanTheirTtlThoughTheirAgentIsGone) {
  const Transcript told;
  const Watch watch = client_.watch("/k", told.events());
  const Client writer = connect(far_agent());
  const std::int64_t began_ms = muster_now_ms();
  ASSERT_OK(writer.put("/k", "v", {.ttl = 800ms}));
  far_agent().kill();
  EXPECT_EQ(told.wait(2), (Lines{"add /k=v", "delete /k=v"}));
  EXPECT_GE(muster_now_ms() - began_ms, 800);
}

}  // namespace
}  // namespace muster::test
