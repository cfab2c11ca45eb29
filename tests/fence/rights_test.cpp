// Whose connections the fence ends, and whose it leaves alone.
#include "tests/fence/fixture.h"

namespace muster::test {
namespace {

TEST_F(Fence, ASuccessorEndsAFormerHoldersTransactionsAndNoOthers) {
  let_the_owner_end_connections();
  pass(5);
  pass(5, "/b");
  SqlConnection idle = connect();
  SqlConnection busy = connect();
  SqlConnection moved_on = connect();
  SqlConnection other_lock = connect();
  for (SqlConnection* connection : {&idle, &busy, &moved_on}) ASSERT_EQ(enter(*connection, 5), "ok");
  ASSERT_EQ(enter(other_lock, 5, "/b"), "ok");
  idle.run("INSERT INTO ledger VALUES ('a', 5)");
  auto statement =
      std::async(std::launch::async, [&] { return busy.run(postgres() ? "SELECT pg_sleep(25)" : "DO SLEEP(25)"); });

  SqlConnection successor = connect("west");
  successor.run(postgres() ? "SET lock_timeout = 1" : "SET innodb_lock_wait_timeout = 2");
  auto entered = enter_later(successor, INT64_MAX);
  ASSERT_TRUE(waiters_reach(1));
  // A pooler would now hand this connection to another client.
  ASSERT_EQ(moved_on.run("COMMIT"), "ok");
  moved_on.run("BEGIN");
  moved_on.run("INSERT INTO ledger VALUES ('unfenced', 0)");

  EXPECT_EQ(entered.get(), "ok") << successor.answer();
  successor.run(postgres() ? "SHOW lock_timeout" : "SELECT @@innodb_lock_wait_timeout");
  EXPECT_EQ(successor.answer(), postgres() ? "1ms" : "2");
  EXPECT_EQ(statement.get(), "lost");
  EXPECT_EQ(idle.run("COMMIT"), "lost");
  EXPECT_EQ(moved_on.run("COMMIT"), "ok");
  EXPECT_EQ(other_lock.run("COMMIT"), "ok");
  EXPECT_EQ(database.sql("SELECT name FROM ledger"), Rows{{"unfenced"}});
}

TEST_F(Fence, WithNoPrivilegeASuccessorEndsOnlyItsOwnRolesTransactions) {
  SqlConnection same_role = connect("west");
  SqlConnection other_role = connect("east");
  // These are frozen in their own takeovers, so their tokens are not committed.
  ASSERT_EQ(enter(same_role, 5, "/a"), "ok");
  ASSERT_EQ(enter(other_role, 5, "/b"), "ok");
  std::vector successors{connect("west"), connect("west")};
  auto allowed = enter_later(successors[0], 6, "/a");
  EXPECT_EQ(enter(successors[1], 6, "/b"), "42501");
  EXPECT_THAT(successors[1].answer(), HasSubstr("may not end"));
  EXPECT_EQ(allowed.get(), "ok") << successors[0].answer();
  EXPECT_EQ(same_role.run("COMMIT"), "lost");
  EXPECT_EQ(other_role.run("COMMIT"), "ok");
}

TEST_F(Fence, TheCurrentHoldersLongTransactionIsLeftAlone) {
  let_the_owner_end_connections();
  pass(4);
  std::vector connections{connect(), connect(), connect()};
  const std::int64_t token = (std::int64_t{1} << 40) + (std::int64_t{1} << 31);
  ASSERT_EQ(enter(connections[0], token), "ok");
  auto sibling = enter_later(connections[1], token);
  auto former = enter_later(connections[2], 5);
  EXPECT_EQ(sibling.wait_for(std::chrono::seconds(7)), std::future_status::timeout);
  EXPECT_EQ(connections[0].run("COMMIT"), "ok");
  EXPECT_EQ(sibling.get(), "ok");
  // If it began to wait before the sibling did, the sibling has ended it as overdue.
  EXPECT_THAT(former.get(), testing::AnyOf(kStale, "lost"));
}

TEST_F(Fence, AFormerHolderThatKeepsStartingTransactionsDoesNotStarveItsSuccessor) {
  pass(5);
  std::atomic<int> passed = 0;
  std::vector<std::future<std::string>> formers(4);
  for (auto& former : formers) {
    former = std::async(std::launch::async, [&] {
      SqlConnection connection = connect();
      std::string state;
      while ((state = enter(connection, 5)) == "ok" && ++passed < 2000) {
        connection.run(postgres() ? "SELECT pg_sleep(0.05)" : "DO SLEEP(0.05)");
        connection.run("COMMIT");
      }
      return state;
    });
  }
  ASSERT_TRUE(eventually([&] { return passed > 8; }));
  EXPECT_EQ(pass(6), "ok");
  for (auto& former : formers) EXPECT_THAT(former.get(), AnyOf(kStale, kTryAgain));
}

TEST_F(Fence, OnlyARoleWithTheGrantMayCallIt) {
  SqlConnection stranger = connect("stranger");
  EXPECT_THAT(enter(stranger, 5), AnyOf("42501", "42000"));
  EXPECT_THAT(connect().run("DELETE FROM muster_fence_token"), AnyOf("42501", "42000"));
}

TEST_F(MysqlFence, AShortStatementTimeoutStillEndsAFrozenHolder) {
  pass(5);
  SqlConnection former = connect();
  SqlConnection successor = connect();
  ASSERT_EQ(enter(former, 5), "ok");
  ASSERT_EQ(successor.run("SET /*M! max_statement_time = 4 */ /*!80000 max_execution_time = 4000 */"), "ok");
  EXPECT_EQ(enter(successor, 6), "ok") << successor.answer();
  EXPECT_EQ(former.run("COMMIT"), "lost");
}

TEST_F(PostgresFence, AShortStatementTimeoutStillEndsAFrozenHolderBehindPgBouncer) {
  const TempDir files;
  const int port = free_port();
  const std::string configuration = fmt::format(
      "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\n"
      "unix_socket_dir =\nauth_type = trust\nauth_file = {}\npool_mode = transaction\ndefault_pool_size = 2\n",
      database.port(), port, files.write("users", "\"east\" \"\"\n"));
  const Process pooler(
      {.args = {"/usr/sbin/pgbouncer", files.write("pgbouncer.ini", configuration)}, .user = unprivileged_user()});
  ASSERT_TRUE(eventually([&] { return static_cast<bool>(connect_loopback(port)); })) << pooler.err();
  database.sql(fmt::format("ALTER DATABASE {} SET statement_timeout = '4s'", database.name()));
  pass(5);
  SqlConnection former(database, "east", port);
  SqlConnection successor(database, "east", port);
  ASSERT_EQ(enter(former, 5), "ok");
  EXPECT_EQ(enter(successor, 6), "ok") << successor.answer();
  EXPECT_EQ(successor.run("COMMIT"), "ok");
  EXPECT_EQ(former.run("COMMIT"), "lost");
  EXPECT_EQ(database.value("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"), "0");
}

}  // namespace
}  // namespace muster::test
