// No command waits long, or does nothing, without saying why.
#include "tests/cli/fixture.h"
#include "tests/support/database.h"

namespace muster::test {
namespace {

using Notices = AgentTest;
using Failover = ShellTest;

TEST_F(Notices, AWaiterNamesTheHolder) {
  const Process holder = start("muster lock /l --name first");
  ASSERT_TRUE(prints(holder, "\n"));
  const Process quiet = start("muster lock /l --quiet");
  EXPECT_TRUE(queue_reaches(2));
  const Process waiter = start("muster elect /l second");
  EXPECT_TRUE(reports(waiter, "waiting for the lock '/l', which first holds (pid " + std::to_string(holder.pid())));
  EXPECT_EQ(quiet.err(), "");
}

TEST_F(Failover, StatusAndWaitersSayWhyAndForHowLongNoLockIsGranted) {
  Database primary({.engine = Engine::kPostgres});
  const Database standby({.engine = Engine::kPostgres, .standby_of = &primary});
  std::string both = primary.url();
  const AgentProcess agent(both.insert(both.rfind('/'), ",127.0.0.1:" + std::to_string(standby.port())));
  socket_ = agent.socket();
  const Process holder = start("muster lock /held --name first");
  ASSERT_TRUE(prints(holder, "\n"));
  const Process early = start("muster lock /held");
  ASSERT_TRUE(reports(early, "which first holds"));
  EXPECT_EQ(out("muster status --json | jq .grants_resume_in_ms"), "0\n");
  const std::string replayed =
      "SELECT pg_last_wal_replay_lsn() >= '" + primary.value("SELECT pg_current_wal_lsn()") + "'";
  ASSERT_TRUE(eventually([&] { return standby.value(replayed) == "t"; }));

  primary.kill();
  ASSERT_EQ(standby.value("SELECT pg_promote()"), "t");
  ASSERT_TRUE(soon("muster status --json | jq -e '.ready and .grants_resume_in_ms > 0'"));
  const std::string why = "no lock is granted for another [0-9ms]+, because the database failed over";
  EXPECT_THAT(out("muster status"), ContainsRegex("\nlocks +" + why));
  const Finished refused = sh("muster lock -n /free");
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err, ContainsRegex(why));
  const Process late = start("muster elect /free me");
  EXPECT_TRUE(reports(late, "waiting for the lock '/free': no lock is granted"));
  EXPECT_TRUE(reports(early, "waiting for the lock '/held': no lock is granted"));
}

TEST_F(Notices, AMissingAgentIsReportedAndSoIsItsReturn) {
  out("muster put /w 1");
  const Process watch = start("muster watch /w --snapshot");
  ASSERT_TRUE(prints(watch, "/w"));
  agent_.kill();
  Process get = start("muster get /w --timeout 1h");
  EXPECT_TRUE(reports(get, "waiting for an agent at " + socket_));
  EXPECT_TRUE(reports(watch, "waiting for the agent at " + socket_));
  agent_.start();
  EXPECT_EQ(get.wait(), 0);
  EXPECT_TRUE(reports(watch, "answer again"));
}

TEST_F(Notices, FindingNothingSucceedsWithANote) {
  out("muster put /a/b 1");
  expect_failure("muster del /a", 0, "nothing was deleted: there is no key '/a'; -r");
  expect_failure("muster del -r /b", 0, "nothing was deleted");
  expect_failure("muster ls /b", 0, "there are no keys below '/b'");
  expect_failure("muster history /b --json", 0, "found no events");
  EXPECT_EQ(out("muster history /a --json 2>&1 > /dev/null; muster del /a/b 2>&1"), "");
}

TEST_F(Notices, HistorySaysHowFarBackItLooked) {
  const AgentProcess forgetful("sqlite:" + directory_ / "forgetful.db", {.flags = {"--event-retention", "1s"}});
  socket_ = forgetful.socket();
  out("muster put /rare 1");
  ASSERT_TRUE(soon("muster put /other 1; [ -z \"$(muster history /rare --json)\" ]"));
  expect_failure("muster history /rare --json", 0, "no longer kept");
}

TEST_F(Notices, HistoryDoesNotShowAValueThatWasNotKeptAsEmpty) {
  out("for key in 1 2 3 4 5 6; do printf %1000000s x | muster put /big/$key; done");
  out("muster del -r /big");
  agent_.kill();
  agent_.start();
  EXPECT_THAT(out("muster history /big/6 | tail -1"), testing::HasSubstr("(not kept)"));
  EXPECT_THAT(out("muster history /big/6 --json | tail -1"), testing::HasSubstr(R"("value":null)"));
}

}  // namespace
}  // namespace muster::test
