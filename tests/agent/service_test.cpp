// The agent as a service: its socket, and how it starts and stops.
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "libclient/wire/key_messages.h"
#include "libclient/wire/session_messages.h"
#include "tests/agent/fixture.h"
#include "tests/support/sql_client.h"

namespace muster::test {
namespace {

class Service : public AgentTest {
 protected:
  static struct stat status_of(const std::string& path) {
    struct stat found{};
    EXPECT_EQ(stat(path.c_str(), &found), 0) << path;
    return found;
  }
};

TEST_F(Service, DevNeedsNoSetUpPrintsTheLineToExportAndKeepsItsKeys) {
  const std::string home = directory_ / "o'hara";
  const auto use = [&](const std::string& script) {
    const Process agent(command({"--dev"}, {{"HOME", home}, {"XDG_STATE_HOME", ""}}));
    EXPECT_TRUE(eventually([&] { return agent.out().ends_with('\n'); })) << agent.err();
    return run_checked({{"sh", "-c", agent.out() + script, built("muster")}});
  };
  use("\"$0\" --timeout 30s put /greeting hello");
  EXPECT_EQ(use("\"$0\" --timeout 30s get /greeting"), "hello");
  EXPECT_EQ(status_of(home + "/.local/state/muster").st_mode & 0777, 0700U);
}

TEST_F(Service, TheSocketHasItsModeAndGroup) {
  const AgentProcess plain(url_);
  EXPECT_EQ(status_of(plain.socket()).st_mode & 0777, 0660U);

  const std::optional<User> other = unprivileged_user();
  const gid_t group = other ? other->gid : getgid();
  const std::string config =
      directory_.write("agent.toml", "socket-mode = 0o670\nsocket-group = " + std::to_string(group));
  const AgentProcess shared(url_, {.flags = {"--config", config}});
  EXPECT_EQ(status_of(shared.socket()).st_mode & 0777, 0670U);
  EXPECT_EQ(status_of(shared.socket()).st_gid, group);
  EXPECT_EQ(muster(shared.socket(), {"status"}, other).status, 0);
  // An ordinary user has no other uid to be, and so shuts itself out.
  if (!other) std::filesystem::permissions(plain.socket(), std::filesystem::perms::none);
  EXPECT_EQ(muster(plain.socket(), {"status"}, other).status, 77);
}

TEST_F(Service, AfterAKillItStartsOnItsOldSocketAndASecondAgentThereIsRefused) {
  AgentProcess agent(url_);
  agent.kill();
  ASSERT_TRUE(std::filesystem::is_socket(agent.socket()));
  agent.start();
  const Words second{"--db", url_, "--socket", agent.socket()};
  EXPECT_THAT(refusal(second, 69), HasSubstr("another agent is serving there"));
  agent.freeze();
  std::filesystem::remove(agent.socket() + ".lock");
  EXPECT_THAT(refusal(second, 69), HasSubstr("another agent is serving there"));
  agent.thaw();
  EXPECT_TRUE(eventually([&] { return agent.ready(); }));
}

TEST_F(Service, APlaceThatCannotBeASocketIsRefusedAndLeftAlone) {
  const std::string precious = directory_.write("precious", "data");
  EXPECT_THAT(refusal({"--db", url_, "--socket", precious}, 69), HasSubstr("not a socket"));
  EXPECT_THAT(refusal({"--db", url_, "--socket", precious + "/agent.sock"}, 69), HasSubstr("Not a directory"));
  EXPECT_EQ(read_file(precious), "data");

  std::string longest = directory_ / "new/";
  longest.resize(107, 's');
  EXPECT_THAT(refusal({"--db", url_, "--socket", longest + "s"}), HasSubstr("107 bytes"));
  const Process agent(command({"--db", url_, "--socket", longest}));
  EXPECT_EQ(muster(longest, {"status"}).status, 0);
}

TEST_F(Service, SigtermCommitsWhatIsPendingSaysGoodbyeAndLeavesSessions) {
  AgentProcess agent(url_);
  RawClient client(agent.socket());
  client.send(wire::Hello{});
  std::vector<wire::RequestId> puts;
  puts.reserve(200);
  for (int index = 0; index < 200; ++index) {
    puts.push_back(client.send(wire::Put{.key = "/" + std::to_string(index), .ephemeral = true}));
  }
  // Its reply shows that the agent has taken all that came before.
  ASSERT_TRUE(client.call(wire::Ping{}));
  agent.process().signal(SIGTERM);
  for (const wire::RequestId id : puts) EXPECT_TRUE(client.reply<base::Position>(id));
  EXPECT_THAT(client.notification<wire::Goodbye>()->reason, HasSubstr("shutting down"));
  EXPECT_EQ(agent.process().wait(), 0);
  EXPECT_FALSE(std::filesystem::exists(agent.socket()));
  EXPECT_EQ(run_on_sqlite(directory_ / "muster.db", "SELECT count(*) FROM muster_data"), Rows{{"200"}});
}

TEST_F(Service, ItStopsThoughItsDatabaseIsDownOrAClientDoesNotRead) {
  AgentProcess waiting("postgres://127.0.0.1:" + std::to_string(free_port()) + "/muster", {.wait = false});
  ASSERT_TRUE(logs(waiting, "trying again"));
  waiting.process().signal(SIGINT);
  EXPECT_EQ(waiting.process().wait(), 0);

  AgentProcess agent(url_);
  RawClient client(agent.socket());
  client.send(wire::Hello{});
  ASSERT_TRUE(client.call(wire::Put{"/large", std::string(base::kMaxValueBytes, 'x')}));
  client.send(wire::Get{.key = "/large", .cached = true});
  ASSERT_TRUE(agent.ready());
  EXPECT_EQ(agent.stop(), 0);
}

TEST_F(Service, ALogOnAFullDiskDoesNotStopIt) {
  const std::string socket = directory_ / "agent.sock";
  const Process agent(
      {{"sh", "-c", "exec \"$@\" 2>/dev/full", "sh", built("muster-agent"), "--db", url_, "--socket", socket}});
  EXPECT_EQ(muster(socket, {"put", "/key", "value"}).status, 0);
}

}  // namespace
}  // namespace muster::test
