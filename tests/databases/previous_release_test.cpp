// An upgrade from the real 0.1.0, whose agent and command are in $MUSTER_TEST_PREVIOUS_BIN. `./dev check-upgrade`
// builds them from the git history. The clients here are 0.1.0's command, with 0.1.0's library in it.
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "tests/databases/fixture.h"

namespace muster::test {
namespace {

class PreviousRelease : public testing::TestWithParam<Engine> {
 protected:
  static std::string previous(const std::string& program) {
    const char* directory = std::getenv("MUSTER_TEST_PREVIOUS_BIN");
    if (directory == nullptr) throw std::runtime_error("run this test with ./dev check-upgrade");
    return std::string(directory) + "/" + program;
  }

  Command agent(const std::string& program) const { return {{program, "--db", database.url(), "--socket", socket}}; }

  Command client(std::vector<std::string> args) const {
    args.insert(args.begin(), {previous("muster"), "--socket", socket, "--session-timeout", "5m", "--timeout", "30s"});
    return {.args = std::move(args), .directory = files.path()};
  }
  std::string muster(std::vector<std::string> args) const { return run_checked(client(std::move(args))); }
  bool comes_to_show(const std::vector<std::string>& args, const std::string& text) const {
    return eventually([&] { return testing::Value(run(client(args)).out, HasSubstr(text)); });
  }

  /// Its second task lasts until the file "go" exists. Each run of a task adds a line to the file "runs".
  Command worker() const {
    return client({"job", "work", "pair", "--plan", "printf 'one\\ntwo\\n'", "--run",
                   R"(read -r task; echo $task >>runs; while [ $task = two ] && [ ! -e go ]; do sleep 0.1; done;
                      printf '{"key": "%s", "value": "done"}\n' $task)"});
  }

  std::vector<std::string> all_that_is_stored() const {
    return {muster({"export", "/"}),
            muster({"--json", "get", "/config/mode"}),
            muster({"--json", "history", "/"}),
            muster({"--json", "locks"}),
            muster({"--json", "get", "/services/web"}),
            muster({"--json", "job", "show", "finished"}),
            muster({"--json", "job", "show", "cancelled"}),
            muster({"--json", "job", "show", "running"})};
  }

  Database database{{.engine = GetParam()}};
  TempDir files;
  std::string socket = files / "agent.sock";
};

TEST_P(PreviousRelease, ItsDataOpensWholeAndItsClientsGoOn) {
  Process old_agent(agent(previous("muster-agent")));
  muster({"--name", "setup", "put", "/config/mode", "test"});
  muster({"--name", "setup", "put", "/config/mode", "live"});
  muster({"load", files.write("rows.csv", "key,value\na,1\né,☃\n"), "--prefix", "/loaded", "--label", "finished"});
  muster({"del", "/loaded/a"});
  muster({"job", "submit", "cancelled", "--type", "none", "--prefix", "/none"});
  muster({"job", "cancel", "cancelled"});
  muster({"job", "submit", "running", "--type", "pair", "--prefix", "/pair"});
  const Process working(worker());
  Process holder(client({"--name", "holder", "lock", "/locks/a"}));
  ASSERT_TRUE(comes_to_show({"locks"}, "holder"));
  const Process waiter(client({"--name", "waiter", "lock", "/locks/a"}));
  const Process service(client({"register", "/services/web", "up"}));
  const Process watcher(client({"watch", "/config"}));
  ASSERT_TRUE(comes_to_show({"locks"}, "waiter") && comes_to_show({"get", "/services/web"}, "up"));
  ASSERT_TRUE(
      eventually([&] { return std::filesystem::exists(files / "runs") && read_file(files / "runs") == "one\ntwo\n"; }));
  const std::vector<std::string> before = all_that_is_stored();

  // The old agent would ignore a TTL or a mode, so the new command must not let it.
  for (const std::vector<std::string>& words : {std::vector<std::string>{"put", "/new", "v", "--ttl", "1h"},
                                                {"add", "/new"},
                                                {"lock", "/new", "-s", "--", "true"}}) {
    Command command = client(words);
    command.args.front() = built("muster");
    EXPECT_THAT(run(command).err, HasSubstr("has no method"));
  }

  // Neither `migrate` nor a new agent changes the tables under the old agent.
  const Finished refused = run({{built("muster-agent"), "migrate", "--db", database.url()}});
  EXPECT_NE(refused.status, 0);
  EXPECT_THAT(refused.err, HasSubstr("stop them all"));
  AgentProcess early(database.url(), {.wait = false});
  ASSERT_TRUE(eventually([&] { return testing::Value(early.log(), HasSubstr("stop them all")); })) << early.log();
  EXPECT_EQ(database.value("SELECT max(version) FROM muster_schema"), "1");
  EXPECT_EQ(all_that_is_stored(), before);

  old_agent.signal(SIGTERM);
  ASSERT_EQ(old_agent.wait(), 0);
  early.wait_until_ready();
  const Process new_agent(agent(built("muster-agent")));
  EXPECT_EQ(all_that_is_stored(), before);

  muster({"put", "/config/mode", "upgraded"});
  EXPECT_TRUE(eventually([&] { return testing::Value(watcher.out(), HasSubstr("upgraded")); }));
  files.write("go", "");
  muster({"job", "wait", "running"});
  EXPECT_EQ(muster({"ls", "/pair"}), "one\ntwo\n");
  EXPECT_THAT(read_file(files / "runs"), testing::MatchesRegex("one\n(two\n)+"));

  EXPECT_TRUE(holder.running());
  EXPECT_EQ(waiter.out(), "");
  holder.signal(SIGTERM);
  ASSERT_TRUE(eventually([&] { return !waiter.out().empty(); }));
  EXPECT_GT(std::stoll(waiter.out()), std::stoll(holder.out()));

  const Finished too_old = run({{previous("muster-agent"), "--db", database.url(), "--socket", files / "late.sock"}});
  EXPECT_THAT(too_old.out + too_old.err, HasSubstr("too new"));
}

INSTANTIATE_TEST_SUITE_P(On, PreviousRelease, testing::Values(Engine::kSqlite, Engine::kPostgres, Engine::kMariadb));

}  // namespace
}  // namespace muster::test
