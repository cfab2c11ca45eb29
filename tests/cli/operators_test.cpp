#include "tests/cli/fixture.h"
#include "tests/support/socket.h"

namespace muster::test {
namespace {

using Operators = AgentTest;
using NoDatabase = ShellTest;

TEST_F(Operators, StatusAndAgentsNameTheSameAgent) {
  EXPECT_THAT(out("muster status --ready"),
              ContainsRegex("ready +yes\n.*namespace +default\nregistry +[0-9a-f]{16}\n"));
  EXPECT_EQ(out("muster status --json | jq -c .accepted_risks"), "[]\n");
  EXPECT_TRUE(soon("muster put /a 1; muster status --json | jq -e '0 < .log_bytes and .log_bytes < .max_log_bytes'"));
  const std::string agent = out("muster status --json | jq -r .agent");
  EXPECT_EQ(out("muster agents --json | jq -r 'select(.alive).agent'"), agent);
  EXPECT_THAT(out("muster agents"), HasSubstr(agent.substr(0, 16) + "  alive"));
}

TEST_F(Operators, LocksAndSessionsShowWhoHoldsAndWhoWaits) {
  const Process holder = start("muster lock /l --name first");
  ASSERT_TRUE(prints(holder, "\n"));
  const Process waiter = start("muster lock /l --name second");
  ASSERT_TRUE(queue_reaches(2));
  EXPECT_EQ(out("muster locks --json | jq 'select(.held).token'"), holder.out());
  EXPECT_EQ(out("muster locks --json | jq 'select(.held | not).pid'"), std::to_string(waiter.pid()) + "\n");
  EXPECT_THAT(out("muster locks"), ContainsRegex("/l +held +[0-9]+m?s .* first .*/l +waiting .* second "));
  EXPECT_EQ(out("muster sessions --json | jq -r .session | sort"), out("muster locks --json | jq -r .session | sort"));
  EXPECT_THAT(out("muster sessions"), ContainsRegex("\n[0-9a-f]{16}  active  first "));
  EXPECT_EQ(out("muster locks /other --json"), "");
}

TEST_F(Operators, HistoryIsAlignedAndEscapedAndThenEnds) {
  out("muster put /名前 $'a\\e[0m\\xff' --name first; muster put /abcd b --name second; muster del /abcd --name third");
  const auto rows = lines_of(out("muster history /"));
  ASSERT_EQ(rows.size(), 4);
  EXPECT_THAT(rows[1], ContainsRegex("T[0-9:.]{12}Z  [0-9]+m?s +add     /名前  first   "));
  EXPECT_THAT(rows[1], testing::EndsWith("  a\\x1b[0m\\xff"));
  EXPECT_THAT(rows[3], HasSubstr("delete  /abcd  third   "));
  EXPECT_EQ(rows[0].find("VALUE"), rows[3].size() - 1);
  EXPECT_EQ(out("muster history /abcd --json | jq -r '.type + \" \" + .author.name'"), "add second\ndelete third\n");
}

TEST_F(Operators, EvictingAnUnknownSessionIsANo) { expect_failure("muster evict 00000000000000ab", 1, "no session"); }

TEST_F(NoDatabase, CommandsGive69AndStatusSaysWhy) {
  const AgentProcess agent("postgres://muster@127.0.0.1:" + std::to_string(free_port()) + "/muster", {.wait = false});
  socket_ = agent.socket();
  EXPECT_THAT(out("muster status --timeout 30s"), ContainsRegex("ready +no\nproblem "));
  EXPECT_EQ(sh("muster status --ready").status, 69);
  for (const char* words : {"put /a 1", "watch /a", "history /a", "register /a b -- echo ran", "lock /l -- echo ran"}) {
    const Finished finished = sh(std::string("muster --timeout 200ms ") + words);
    EXPECT_EQ(finished.status, 69) << words << ": " << finished.err;
    EXPECT_EQ(finished.out, "");
  }
}

}  // namespace
}  // namespace muster::test
