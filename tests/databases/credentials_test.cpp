#include "tests/databases/fixture.h"

namespace muster::test {
namespace {

class Credentials : public OnServer {
 protected:
  Credentials() {
    start();
    create_user("scram-sha-256", "");
    set_password("first-s3cret");
  }

  void set_password(const std::string& password) {
    database->sql(either("SET password_encryption = 'scram-sha-256';", "") + "ALTER USER muster_agent " +
                  either("PASSWORD '", "IDENTIFIED BY '") + password + "'");
  }

  TempDir files;
};

TEST_P(Credentials, APasswordFileReadsTheSameFromWindows) {
  grant_everything();
  const auto from = [&](const std::string& text) {
    return AgentOptions{.flags = {"--db-password-file", files.write("password", text)}};
  };
  EXPECT_TRUE(serves(url("muster_agent"), from("\ufeff\r\nfirst-s3cret\r\n  \r\n")));
  EXPECT_THAT(refusal(url("muster_agent"), from("first-s3cret \n")), HasSubstr("ends with a space"));
  EXPECT_THAT(refusal(url("muster_agent"), from("\n")), HasSubstr("password is empty"));
  EXPECT_THAT(refusal(url("muster_agent"), from({'\xff', '\xfe', 'f', '\0', 'i', '\0'})), HasSubstr("UTF-16"));
}

TEST_P(Credentials, APasswordIsRotatedUnderRunningAgents) {
  grant_everything();
  const std::string file = files.write("password", "first-s3cret\n");
  AgentProcess by_file(url("muster_agent"), {.flags = {"--db-password-file", file}});
  AgentProcess by_command(url("muster_agent:stale-s3cret"), {.flags = {"--db-password-command", "cat " + file}});
  PlainClient owner(by_file);
  ASSERT_TRUE(owner.call(wire::Put{.key = "/worker", .value = "up", .ephemeral = true}));

  set_password("second-s3cret");
  end_connections(either("usename", "user") + " = 'muster_agent'");
  for (AgentProcess* agent : {&by_file, &by_command}) {
    PlainClient client(*agent);
    std::string status;
    ASSERT_TRUE(eventually([&] {
      const auto reply = client.call(wire::Status{});
      status = fmt::format("{} {}", reply->database, reply->problem);
      return testing::Value(status, HasSubstr(either("authentication failed", "Access denied")));
    })) << status;
    EXPECT_THAT(status, Not(HasSubstr("s3cret")));
  }

  files.write("password", "second-s3cret\n");
  for (AgentProcess* agent : {&by_file, &by_command}) {
    EXPECT_EQ(PlainClient(*agent).get("/worker"), "up");
    EXPECT_THAT(agent->log(), Not(HasSubstr("s3cret")));
  }
}

TEST_P(Credentials, SettingsThatNeverWorkedStopTheAgent) {
  grant_everything();
  const std::string log = refusal(url("muster_agent:wrong-s3cret"));
  EXPECT_THAT(log, HasSubstr(either("authentication failed", "Access denied")));
  EXPECT_THAT(log, Not(HasSubstr("s3cret")));
  EXPECT_THAT(refusal(url("muster_agent:first-s3cret") + "_absent"), HasSubstr("_absent"));
  EXPECT_THAT(refusal(url("muster_agent"), {.flags = {"--db-password-file", files / "absent"}}),
              HasSubstr("No such file"));
  EXPECT_THAT(refusal(url("muster_agent"), {.flags = {"--db-password-command", files / "absent"}}),
              HasSubstr("status 127"));
  EXPECT_TRUE(serves(url("muster_agent:first%2Ds3cret")));
}

TEST_P(Credentials, ASlowPasswordCommandDoesNotBlockTheAgent) {
  grant_everything();
  const std::string command =
      fmt::format("touch {0}/began; until [ -e {0}/go ]; do sleep 0.05; done; echo first-s3cret", files.path());
  AgentProcess agent(url("muster_agent"), {.flags = {"--db-password-command", command}, .wait = false});
  ASSERT_TRUE(eventually([&] { return std::ifstream(files / "began") && RawClient(agent.socket()).connected(); }));
  PlainClient client(agent);
  const auto status = client.call(wire::Status{}, std::chrono::seconds(8));
  ASSERT_TRUE(status);
  EXPECT_FALSE(status->ready);
  files.write("go", "");
  EXPECT_TRUE(client.put("/a", "1"));
}

TEST_P(Credentials, ARoleWithOnlyThePrintedGrantsCanDoEverything) {
  const std::string limited = url("muster_agent:first-s3cret");
  EXPECT_THAT(refusal(limited, {.flags = {"--no-migrate"}}), HasSubstr("print-schema"));
  run_script(run_checked({{built("muster-agent"), "print-schema", either("postgres", "mysql")}}));
  EXPECT_TRUE(serves(limited, {.flags = {"--no-migrate"}}));

  // Every procedure and statement, since a grant is only missed when it is used.
  const store::Options options{.url = limited, .namespace_name = "all", .migrate = store::Migrate::kNever};
  BlockingStore one(options, 1);
  BlockingStore two(options, 2);
  one.join();
  two.join();
  two.watch();
  core::Append append = one.batch({add("/large", std::string(base::kMaxValueBytes / 2, 'v')), erase("/b")});
  append.spooled = 9;
  append.dependencies = {{.key = "/large"}};
  append.expected_heartbeats = {{two.caller.agent, 0}};
  two.commit({add("/b")});
  one.call(core::Spool{append.batch, 0, many_adds(9)});
  EXPECT_EQ(one.call(append).outcome, Outcome::kCommitted);
  EXPECT_EQ(two.call(core::Heartbeat{.heartbeat_count = 1}).log.events.size(), 12);
  one.call(core::Compact{.cutoff_ms = std::numeric_limits<std::int64_t>::max(), .forget = {{two.caller.agent, 1}}});
  EXPECT_EQ(one.scan().records.size(), 10);
  EXPECT_EQ(one.call(core::Read{}).oldest, 12);
}

TEST_P(Credentials, MigrateMakesTheTablesForAgentsThatMayNot) {
  run_checked({{built("muster-agent"), "migrate", "--db", database->url()}});
  EXPECT_THAT(refusal(url("muster_agent:first-s3cret")), HasSubstr("grants"));
  EXPECT_TRUE(serves(database->url(), {.flags = {"--no-migrate"}}));
  database->sql("INSERT INTO muster_schema VALUES (99, 99)");
  EXPECT_THAT(refusal(database->url()), HasSubstr("too new"));
}

MUSTER_ON_BOTH_SERVERS(Credentials);

}  // namespace
}  // namespace muster::test
