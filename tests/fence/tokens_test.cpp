// Which tokens pass, and what the fence refuses.
#include "tests/fence/fixture.h"

namespace muster::test {
namespace {

constexpr const char* kLevels[] = {"READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"};

TEST_F(Fence, AStaleTokenIsRefusedAndItsTransactionCannotCommit) {
  EXPECT_EQ(pass(5), "ok");
  EXPECT_EQ(pass(6), "ok");
  install();
  SqlConnection former = connect();
  EXPECT_EQ(enter(former, 5), kStale);
  EXPECT_THAT(former.answer(), HasSubstr("token 5 is stale: the lock /a has a newer holder"));
  EXPECT_NE(former.run("INSERT INTO ledger VALUES ('a', 5)"), "ok");
  former.run("COMMIT");
  EXPECT_EQ(database.value("SELECT count(*) FROM ledger"), "0");
  EXPECT_EQ(pass(6), "ok");
  EXPECT_EQ(pass(INT64_MAX), "ok");
  EXPECT_EQ(pass(INT64_MAX - 1), kStale);
}

TEST_F(Fence, AKeyHasOneSpellingAndIsComparedByteForByte) {
  EXPECT_EQ(pass(6, "a/é"), "ok");
  EXPECT_EQ(pass(5, "//a///é/"), kStale);
  for (const char* other : {"/A/é", "/a/e", "/a/é ", "/a"}) EXPECT_EQ(pass(5, other), "ok") << other;
  EXPECT_EQ(pass(5, std::string(1023, 'k')), "ok");
}

TEST_F(Fence, MisuseIsRefused) {
  SqlConnection connection = connect();
  for (const std::string& arguments : std::vector<std::string>{"'/a', NULL", "'/a', 0", "'/a', -1", "NULL, 1", "'', 1",
                                                               "'/a/../b', 1", "'/a\n', 1", "REPEAT('k', 1024), 1"}) {
    connection.run("BEGIN");
    EXPECT_EQ(connection.run(call(arguments)), "22023") << arguments;
    connection.run("ROLLBACK");
  }
  EXPECT_EQ(connection.run(call("'/a', 1")), "25P01") << connection.answer();
  connection.run("START TRANSACTION READ ONLY");
  EXPECT_EQ(connection.run(call("'/a', 1")), "25006");
  EXPECT_EQ(database.value("SELECT count(*) FROM muster_fence_token"), "0");
}

TEST_F(Fence, AHoldersTransactionsRunSideBySideAtEveryIsolationLevel) {
  ASSERT_EQ(pass(5), "ok");
  for (const char* level : kLevels) {
    std::vector connections{connect(), connect(), connect("west")};
    for (SqlConnection& connection : connections) {
      isolate(connection, level);
      EXPECT_EQ(enter(connection, 5), "ok") << level;
      EXPECT_EQ(connection.run("INSERT INTO ledger VALUES ('a', 5)"), "ok") << level;
    }
    for (SqlConnection& connection : connections) EXPECT_EQ(connection.run("COMMIT"), "ok") << level;
  }
}

TEST_F(Fence, AnOldSnapshotDoesNotLetAStaleTokenPass) {
  for (const std::string level : kLevels) {
    for (const bool known : {true, false}) {
      const std::string key = fmt::format("/{}/{}", level, known);
      if (known) pass(5, key);
      SqlConnection former = connect();
      isolate(former, level);
      former.run("BEGIN");
      former.run("SELECT count(*) FROM ledger");
      ASSERT_EQ(pass(6, key), "ok");
      // PostgreSQL's memory of the latest takeover is not to be what refuses it.
      ASSERT_EQ(pass(1, key + "/other"), "ok");
      EXPECT_THAT(former.run(call(fmt::format("'{}', 5", key))), AnyOf(kStale, kTryAgain)) << key;
    }
  }
}

TEST_F(Fence, ASuccessorWaitsForTheFormerHoldersCommitAndSeesIt) {
  for (const std::string level : kLevels) {
    pass(5, level);
    SqlConnection former = connect();
    SqlConnection successor = connect();
    isolate(successor, level);
    ASSERT_EQ(enter(former, 5, level), "ok");
    former.run(fmt::format("INSERT INTO ledger VALUES ('{}', 5)", level));
    auto entered = enter_later(successor, 6, level);
    ASSERT_TRUE(waiters_reach(1));
    ASSERT_EQ(former.run("COMMIT"), "ok");
    if (postgres() && level != kLevels[0]) {
      EXPECT_EQ(entered.get(), kTryAgain);
      successor.run("ROLLBACK");
      entered = enter_later(successor, 6, level);
    }
    EXPECT_EQ(entered.get(), "ok") << successor.answer();
    successor.run(fmt::format("SELECT count(*) FROM ledger WHERE name = '{}'", level));
    EXPECT_EQ(successor.answer(), "1") << level;
  }
}

TEST_F(Fence, ANewHoldersTransactionsThatArriveTogetherAllPass) {
  for (std::int64_t token = 1; token <= 20; ++token) {
    std::vector<std::future<std::string>> transactions(4);
    for (auto& transaction : transactions)
      transaction = std::async(std::launch::async, [=, this] { return pass(token); });
    for (auto& transaction : transactions) EXPECT_EQ(transaction.get(), "ok");
  }
}

TEST_F(Fence, ASuccessorThatRollsBackPassesAgain) {
  pass(5);
  SqlConnection successor = connect();
  SqlConnection second = connect();
  ASSERT_EQ(enter(successor, 6), "ok");
  auto entered = enter_later(second, 6);
  ASSERT_TRUE(waiters_reach(1));
  successor.run("ROLLBACK");
  EXPECT_EQ(entered.get(), "ok");
  second.run("COMMIT");
  EXPECT_EQ(pass(5), kStale);
}

TEST_F(Fence, DeletingItsRowsUndoesAWrongToken) {
  pass(5);
  pass(5'000'000);
  database.sql("DELETE FROM muster_fence_token WHERE lock_key = '/a'");
  if (!postgres()) database.sql("DELETE FROM muster_fence_slot WHERE lock_key = '/a'");
  EXPECT_EQ(pass(5), "ok");
  EXPECT_EQ(pass(5), "ok");
  EXPECT_EQ(pass(4), kStale);
}

TEST_F(MysqlFence, AnInterruptedTakeoverLeavesNoWayIn) {
  pass(5);
  SqlConnection former = connect();
  SqlConnection successor = connect();
  ASSERT_EQ(enter(former, 5), "ok");
  successor.run("SELECT CONNECTION_ID()");
  const std::string interrupt = "KILL QUERY " + successor.answer();
  auto entered = enter_later(successor, 6);
  ASSERT_TRUE(waiters_reach(1));
  database.sql(interrupt);
  EXPECT_NE(entered.get(), "ok");
  successor.run("COMMIT");
  former.run("COMMIT");
  EXPECT_EQ(pass(6), "ok");
  EXPECT_EQ(pass(5), kStale);
}

TEST_F(MysqlFence, AConnectionKeepsNamedLocksOnlyForItsLatestTakeovers) {
  SqlConnection connection = connect();
  for (int key = 0; key < 200; ++key) {
    ASSERT_EQ(enter(connection, 0b111, fmt::format("/orders/{}", key)), "ok");
    ASSERT_EQ(connection.run("COMMIT"), "ok");
  }
  connection.run("SELECT RELEASE_ALL_LOCKS()");
  EXPECT_EQ(std::stoi(connection.answer()), 1 + 64 * 3);
}

TEST_F(MysqlFence, ATransactionThatFreezesAfter64TakeoversIsEndedForTheFirstOfThem) {
  SqlConnection frozen = connect();
  ASSERT_EQ(enter(frozen, 4, "/0"), "ok");
  ASSERT_EQ(frozen.run(call("'/earlier', 4")), "ok");
  frozen.run("COMMIT");
  frozen.run("BEGIN");
  for (int key = 0; key < 64; ++key) ASSERT_EQ(frozen.run(call(fmt::format("'/{}', 5", key))), "ok");
  EXPECT_EQ(pass(6, "/0"), "ok");
  EXPECT_EQ(frozen.run("COMMIT"), "lost");
}

}  // namespace
}  // namespace muster::test
