// Commands that are started while the database is away.
#include "tests/cli/fixture.h"
#include "tests/support/database.h"
#include "tests/support/tcp_proxy.h"

namespace muster::test {
namespace {

class DuringAnOutage : public ShellTest {
 protected:
  DuringAnOutage() { socket_ = agent_.socket(); }

  std::string url_through_proxy() const {
    std::string url = database_.url();
    const std::string port = ':' + std::to_string(database_.port());
    return url.replace(url.find(port), port.size(), ':' + std::to_string(network_.port()));
  }
  void cut() {
    network_.cut();
    ASSERT_TRUE(soon("! muster status --ready"));
  }
  Process start_state_watch() const {
    return start(
        R"x(muster watch /s --state --timeout 2s -- sh -c 'echo "${MUSTER_CACHED:-live}" $(jq -r ".[].key")')x");
  }

  Database database_{{.engine = Engine::kPostgres}};
  TcpProxy network_{database_.port()};
  AgentProcess agent_{url_through_proxy()};
};

TEST_F(DuringAnOutage, CommandsStartFromMemoryAndCatchUp) {
  const AgentProcess unaffected(database_.url());
  out("muster put /s/old 1; muster put /s/stays 1");
  const Process holder = start("muster lock /l --name backup --session-timeout 10m");
  ASSERT_TRUE(prints(holder, "\n"));
  EXPECT_EQ(out("muster locks --json 2>&1 | jq .cached"), "false\n");
  cut();

  const Finished locks = sh("muster locks --json | jq -c [.name,.held,.cached]");
  EXPECT_EQ(locks.out, "[\"backup\",true,true]\n");
  EXPECT_THAT(locks.err, ContainsRegex("from the agent's memory, as of [0-9]+m?s ago, since it has no database"));
  EXPECT_THAT(out("muster top --interval 1ms"), ContainsRegex("from the agent's memory.*\n/l [^\n]* backup "));

  const Process watch = start_state_watch();
  EXPECT_TRUE(prints(watch, "1 /s/old /s/stays\n"));
  EXPECT_TRUE(reports(watch, "from the agent's memory"));
  const Process service =
      start("muster register /s/new v --timeout 200ms --check true -- sh -c 'echo up; exec sleep 600'");
  EXPECT_TRUE(prints(service, "up"));
  EXPECT_TRUE(reports(service, "waiting for the agent"));

  out("muster del /s/old --socket " + unaffected.socket());
  network_.restore();
  EXPECT_TRUE(prints(watch, "live /s/new /s/stays\n"));
  out("muster del /s/new");
  EXPECT_TRUE(soon("muster exists /s/new"));
}

TEST_F(DuringAnOutage, AnAgentWithNothingInMemoryGivesNoEmptyState) {
  out("muster put /s/a 1");
  cut();
  const AgentProcess fresh(url_through_proxy(), {.wait = false});
  socket_ = fresh.socket();
  ASSERT_TRUE(soon("muster status"));
  const Process watch = start_state_watch();
  Process service = start("muster register /t v --check true --drain 1h -- sh -c 'echo up; exec sleep 600'");
  ASSERT_TRUE(reports(watch, "waiting for the agent"));
  expect_failure("muster locks --timeout 200ms", 69, "muster: ");
  ASSERT_TRUE(prints(service, "up"));
  service.signal(SIGTERM);
  EXPECT_EQ(service.wait(), 128 + SIGTERM);

  network_.restore();
  ASSERT_TRUE(prints(watch, "\n"));
  EXPECT_EQ(watch.out(), "live /s/a\n");
}

}  // namespace
}  // namespace muster::test
