// Flags, variables and the file, and the commands that do not serve.
#include <filesystem>

#include "libclient/wire/key_messages.h"
#include "libclient/wire/session_messages.h"
#include "tests/agent/fixture.h"
#include "tests/support/sql_client.h"

namespace muster::test {
namespace {

class Configuration : public AgentTest {
 protected:
  std::string checked(Words args, Variables env = {}) const {
    args.insert(args.begin(), "check-config");
    return run_checked(command(std::move(args), std::move(env)));
  }

  std::string file(const std::string& text) const { return directory_.write("agent.toml", text); }
};

TEST_F(Configuration, AFlagBeatsAVariableWhichBeatsTheFile) {
  const std::string config = file("db = 'sqlite:/from-file'\nnamespace = 'from-file'\nsocket = '/from-file'");
  const Variables env{{"MUSTER_CONFIG", config},
                      {"MUSTER_DB", ""},
                      {"MUSTER_NAMESPACE", "from-variable"},
                      {"MUSTER_SOCKET", "/from-variable"}};
  EXPECT_THAT(checked({"--socket", "/from-flag"}, env),
              testing::StartsWith("database: sqlite:/from-file\nnamespace: from-variable\nsocket: /from-flag\n"));
}

TEST_F(Configuration, CheckConfigShowsDefaultsAndRulesAndTouchesNothing) {
  EXPECT_EQ(checked({"--db", url_, "--memory", "512MiB"}),
            "database: " + url_ +
                "\nnamespace: default\nsocket: /run/muster/agent.sock\n"
                "memory: 512 MiB, of which 192 MiB can hold the namespace\n"
                "access: everything, for whoever can open the socket\n");
  const std::string rules =
      "[[rule]]\nuid = 'root'\npath = '/'\naccess = 'admin'\n[[rule]]\ngid = 7\npath = 'a//b/'\naccess = 'Read'";
  EXPECT_THAT(checked({"--dev", "--config", file(rules)}),
              testing::EndsWith("access: uid 0 may administer /\naccess: gid 7 may read /a/b\n"));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(directory_.path()), {}), 1);
}

TEST_F(Configuration, DevAndDbAreOneChoiceThatIsNeverMadeForYou) {
  EXPECT_THAT(refusal({}), HasSubstr("give --db URL, or --dev"));
  EXPECT_THAT(refusal({"--dev", "--db", url_}), HasSubstr("not both"));
  EXPECT_THAT(checked({"--dev"}, {{"MUSTER_DB", url_}}), HasSubstr("/dev.db"));
  EXPECT_THAT(checked({"--db", url_}, {{"MUSTER_DEV", "1"}}), HasSubstr(url_));
}

TEST_F(Configuration, ABadValueIsNamedWithItsSource) {
  const std::tuple<std::string, std::string, std::string> cases[] = {
      {"namespace", "a b", "letters"},        {"socket-mode", "0680", "octal"},
      {"socket-mode", "1777", "octal"},       {"socket-group", "no-such-group", "not a group"},
      {"event-retention", "2 h", "duration"}, {"event-retention", "10ms", "at least 1s"},
      {"max-keys", "0", "above 0"},           {"max-bytes", "-1", "above 0"},
      {"log-level", "loud", "debug info"},    {"db-password-file", "", "empty"}};
  for (const auto& [name, value, problem] : cases) {
    EXPECT_THAT(refusal({"check-config", "--dev", "--" + name, value}),
                testing::AllOf(HasSubstr("--" + name + ": "), HasSubstr(problem)));
  }
  EXPECT_THAT(refusal({"check-config", "--dev"}, 64, {{"MUSTER_NO_MIGRATE", "maybe"}}),
              HasSubstr("MUSTER_NO_MIGRATE: it must be true or false"));
  const std::string config = file("max-keys = 1.5");
  EXPECT_THAT(refusal({"check-config", "--dev", "--config", config}), HasSubstr("'max-keys' in " + config));
  EXPECT_THAT(refusal({"--colour"}), HasSubstr("no option or command '--colour'"));
  EXPECT_THAT(refusal({"--db"}), HasSubstr("--db"));
  EXPECT_THAT(refusal({"check-config", "--db", "oracle://localhost/d"}), HasSubstr("must start with postgres://"));
}

TEST_F(Configuration, ASocketPathThatWasMeantAsSomethingElseIsRefusedByTheAgentAndTheLibrary) {
  const std::pair<std::string, std::string> cases[] = {{"127.0.0.1:4900", "network address"},
                                                       {":4900", "network address"},
                                                       {"4900", "network address"},
                                                       {"[::1]:4900", "network address"},
                                                       {"localhost", "network address"},
                                                       {"tcp://127.0.0.1:4900", "network address"},
                                                       {"postgres://u:s3cret@localhost/d", "network address"},
                                                       {"unix:///run/a.sock", "path alone"},
                                                       {"unix:a.sock", "path alone"},
                                                       {"~/a.sock", "no shell expanded"},
                                                       {"$HOME/a.sock", "no shell expanded"},
                                                       {"@muster", "abstract"},
                                                       {"run/", "directory"},
                                                       {"a.sock\r", "line ending"},
                                                       {"\"a.sock\"", "quote"}};
  for (const auto& [path, problem] : cases) {
    const auto names_it = testing::AllOf(HasSubstr(problem), Not(HasSubstr("s3cret")));
    EXPECT_THAT(refusal({"check-config", "--dev", "--socket", path}), names_it);
    EXPECT_THAT(refusal({"check-config", "--dev"}, 64, {{"MUSTER_SOCKET", path}}), names_it);
    EXPECT_THAT(run({.args = {built("muster"), "--timeout", "10ms", "get", "/key"},
                     .env = {{"MUSTER_SOCKET", path}},
                     .directory = directory_.path()})
                    .err,
                names_it);
  }
  for (const char* path : {"./127.0.0.1:4900", "a.sock", "/run/a:b/~.sock"}) {
    EXPECT_THAT(checked({"--dev", "--socket", path}), HasSubstr(path));
  }
}

TEST_F(Configuration, AUrlInAnotherToolsFormIsRefusedWithTheWayToWriteIt) {
  const std::pair<std::string, std::string> cases[] = {
      {"sqlite:x.db?cache=shared", "no parameters"},
      {"sqlite:x.db;Version=3", "no parameters"},
      {"sqlite://x.db", "relative path"},
      {"sqlite:///x.db", "relative path"},
      {"sqlite:~/x.db", "no shell expanded"},
      {"sqlite:x.db\r", "line ending"},
      {"sqlite:data/", "path of a file"},
      {"jdbc:postgresql://localhost/d?password=s3cret", "JDBC"},
      {"postgresql://u:s3cret@localhost/d?ssl=true", "sslmode=verify-full"},
      {"postgresql+psycopg2://u:s3cret@localhost/d", "SQLAlchemy"},
      {"u:s3cret@tcp(localhost:3306)/d", "Go's"},
      {"mysql://u:s3cret@tcp(localhost)/d", "Go's"},
      {"host=localhost password=s3cret", "keywords"},
      {"mysql://u:s3cret@localhost/d?sslmode=verify-ca", "needs sslrootcert"},
      {"postgres://u:s3cret@localhost/d?sslmode=verify-ca&sslrootcert=system", "needs sslrootcert"}};
  for (const auto& [url, problem] : cases) {
    EXPECT_THAT(refusal({"check-config", "--db", url}), testing::AllOf(HasSubstr(problem), Not(HasSubstr("s3cret"))))
        << url;
  }
  for (const char* url : {"sqlite:/data/x.db", "sqlite:///data/x.db", "sqlite:////data/x.db"}) {
    EXPECT_THAT(checked({"--db", url}), HasSubstr("database: sqlite:/data/x.db\n"));
  }
}

TEST_F(Configuration, AMistakeInTheFileIsNamedWithItsLine) {
  const std::pair<std::string, std::string> cases[] = {
      {"\nsockett = 'x'", ":2: there is no option 'sockett'"},
      {"config = 'other.toml'", ":1: there is no option 'config'"},
      {"socket = ['a']", ":1: 'socket' takes a single value"},
      {"max-keys = 1\nmax_keys = 2", "is given twice"},
      {"socket = /run/x", "with text in quotes"},
      {"socket\u00a0= 'x'", "plain spaces"},
      {"rule = []", "[[rule]]"},
      {"[rule]\nuid = 1", "[[rule]]"},
      {"[[rules]]\nuid = 1", "there is no option 'rules'"},
      {"[[rule]]\nuid = 1\npath = '/'\naccess = 'read'\nsocket = 'x'", "options go above"},
      {"[[rule]]\npath = '/'\naccess = 'read'", "either uid or gid"},
      {"[[rule]]\nuid = 1\ngid = 1\npath = '/'\naccess = 'read'", "either uid or gid"},
      {"[[rule]]\nuid = -1\npath = '/'\naccess = 'read'", "no user '-1'"},
      {"[[rule]]\ngid = 'no-such-group'\npath = '/'\naccess = 'read'", "no group"},
      {"[[rule]]\nuid = 1\naccess = 'read'", "path is missing"},
      {"[[rule]]\nuid = 1\npath = '/a/../b'\naccess = 'read'", "/a/../b"},
      {"[[rule]]\nuid = 1\npath = '/'\naccess = 'all'", "access must be"}};
  for (const auto& [text, problem] : cases) {
    EXPECT_THAT(refusal({"check-config", "--dev", "--config", file(text)}), HasSubstr(problem));
  }
  EXPECT_THAT(refusal({"check-config", "--config", directory_ / "missing"}), HasSubstr("No such file"));
  EXPECT_THAT(refusal({"check-config", "--config", directory_.path()}), HasSubstr("Is a directory"));
  EXPECT_THAT(refusal({"check-config", "--config", "/dev/zero"}), HasSubstr("limit"));
}

TEST_F(Configuration, AFileReadsTheSameFromWindowsOrThroughAPipe) {
  const std::string config = file("\xef\xbb\xbfNameSpace = \"shop\"\r\nsocket_mode = 0o600\r\n");
  EXPECT_THAT(checked({"--dev", "--config", config}), HasSubstr("namespace: shop"));
  const std::string rule = "[[rule]]\nuid = 5\npath = '/'\naccess = 'read'";
  EXPECT_THAT(
      run_checked({.args = {"sh", "-c", "cat | \"$0\" check-config --dev --config /dev/stdin", built("muster-agent")},
                   .input = rule}),
      HasSubstr("uid 5 may read /"));
}

TEST_F(Configuration, NoErrorLogOrStatusShowsThePassword) {
  const std::string server = "://user:s3cret@127.0.0.1:" + std::to_string(free_port()) + "/muster";
  const std::string url = "postgres" + server;
  const std::string line = "db = '" + url + "'\n";
  for (const Words& args : std::vector<Words>{{url},
                                              {"--dbb=" + url},
                                              {"--dbb", url},
                                              {"--dev=" + url},
                                              {"--db", url, "--db", url},
                                              {"print-schema", url},
                                              {"--db", "oracle" + server},
                                              {"--config", directory_.write("bare", "db = s3cret" + url)},
                                              {"--config", directory_.write("open", "db = \"" + url)},
                                              {"--config", directory_.write("twice", line + line)}}) {
    EXPECT_THAT(refusal(args), Not(HasSubstr("s3cret")));
  }
  for (const std::string& unreachable : {url, "mysql" + server}) {
    EXPECT_THAT(checked({"--db", unreachable}), testing::AllOf(HasSubstr("127.0.0.1"), Not(HasSubstr("s3cret"))));
    EXPECT_THAT(refusal({"migrate", "--db", unreachable}, 69), Not(HasSubstr("s3cret")));
    AgentProcess agent(unreachable, {.flags = {"--log-level=debug"}, .wait = false});
    ASSERT_TRUE(logs(agent, "trying again"));
    EXPECT_THAT(read_file("/proc/" + std::to_string(agent.process().pid()) + "/cmdline"),
                testing::AllOf(HasSubstr("--db"), Not(HasSubstr("s3cret"))));
    const Finished status = muster(agent.socket(), {"status", "--json"});
    RawClient client(agent.socket());
    client.send(wire::Hello{});
    const std::string failure = client.call(wire::Get{.key = "/key", .timeout_ms = 1}).error().message;
    EXPECT_THAT(status.out, HasSubstr("127.0.0.1"));
    EXPECT_THAT(failure, HasSubstr("127.0.0.1"));
    EXPECT_THAT(agent.log() + status.out + status.err + failure, Not(HasSubstr("s3cret")));
  }
}

TEST_F(Configuration, WithNoMigrateTheTablesMustComeFromMigrateOrPrintSchema) {
  EXPECT_THAT(refusal({"--db", url_, "--socket", directory_ / "socket", "--no-migrate"}, 69), HasSubstr("migrate"));
  for (int twice = 0; twice < 2; ++twice) run_checked(command({"migrate", "--db", url_}));
  EXPECT_TRUE(AgentProcess(url_, {.flags = {"--no-migrate"}}).ready());

  run_on_sqlite(directory_ / "printed.db", run_checked(command({"print-schema", "sqlite"})));
  EXPECT_TRUE(AgentProcess("sqlite:" + directory_ / "printed.db", {.flags = {"--no-migrate"}}).ready());
  for (const char* dialect : {"postgres", "mysql"})
    EXPECT_THAT(run_checked(command({"print-schema", dialect})), HasSubstr("GRANT"));
  EXPECT_THAT(refusal({"print-schema", "sqlite", "--fence"}), HasSubstr("needs postgres or mysql"));
  EXPECT_THAT(refusal({"print-schema", "oracle"}), HasSubstr("postgres, mysql"));
}

TEST_F(Configuration, OutputThatCannotBeWrittenIsAFailure) {
  for (const char* what : {"print-schema sqlite", "check-config --dev"}) {
    EXPECT_NE(run({{"sh", "-c", "\"$0\" $1 >/dev/full", built("muster-agent"), what}}).status, 0) << what;
  }
}

}  // namespace
}  // namespace muster::test
