// The agent's files are removed, replaced or overwritten while it runs.
#include <filesystem>

#include "libclient/wire/key_messages.h"
#include "libclient/wire/session_messages.h"
#include "tests/agent/fixture.h"
#include "tests/support/sql_client.h"

namespace muster::test {
namespace {

class Files : public AgentTest {
 protected:
  Files() { std::filesystem::create_directory(directory_ / "data"); }

  std::string url(const std::string& file = "data/db") const { return "sqlite:" + directory_ / file; }
  void shell(const std::string& script) const {
    run_checked({.args = {"sh", "-ec", script}, .directory = directory_.path()});
  }

  static bool put(const AgentProcess& agent, const std::string& key, const std::string& value) {
    RawClient client(agent.socket());
    client.send(wire::Hello{});
    return static_cast<bool>(client.call(wire::Put{.key = key, .value = value, .timeout_ms = 25'000}));
  }

  /// What a new agent reads from a database, which must be sound.
  std::string stored(const std::string& file) const {
    AgentProcess agent(url(file));
    const std::string value = muster(agent.socket(), {"get", "/key"}).out;
    agent.stop();
    EXPECT_EQ(run_on_sqlite(directory_ / file, "PRAGMA integrity_check"), Rows{{"ok"}});
    return value;
  }
};

struct Mishap {
  const char* name;
  const char* script;
  const char* survivor = nullptr;  ///< A database that must be whole afterwards,
  const char* value = "before";    ///< and what it must hold.
};

class SqliteFiles : public Files, public testing::WithParamInterface<Mishap> {};

TEST_P(SqliteFiles, EveryAgentStopsAndAcknowledgesNothingMore) {
  {
    AgentProcess other(url("backup"));
    ASSERT_TRUE(put(other, "/key", "backup"));
    other.stop();
  }
  AgentProcess first(url());
  AgentProcess second(url());
  ASSERT_TRUE(put(first, "/key", "before"));
  shell(GetParam().script);
  ASSERT_FALSE(put(first, "/late", "lost"));
  for (AgentProcess* agent : {&first, &second}) {
    EXPECT_EQ(agent->process().wait(), 69) << agent->log();
    EXPECT_THAT(agent->log(), HasSubstr("while the agent had it open"));
  }
  if (GetParam().survivor != nullptr) {
    EXPECT_EQ(stored(GetParam().survivor), GetParam().value);
  }
}

INSTANTIATE_TEST_SUITE_P(After, SqliteFiles,
                         testing::Values(Mishap{"Removal", "rm data/db"}, Mishap{"RemovalOfAll", "rm -r data"},
                                         Mishap{"RemovalOfTheLog", "rm data/db-wal", "data/db"},
                                         Mishap{"RemovalOfTheIndex", "rm data/db-shm", "data/db"},
                                         Mishap{"RemovalOfTheLock", "rm data/db-lock", "data/db"},
                                         Mishap{"AMove", "mv data/db moved", "moved"},
                                         Mishap{"AMoveOfTheFolder", "mv data moved", "moved/db"},
                                         Mishap{"ARenameOverIt", "mv backup data/db", "data/db", "backup"},
                                         Mishap{"ACopyOverIt", "cp backup data/db", "data/db", "backup"},
                                         Mishap{"ACopyOverItWithoutTheLog",
                                                "cp backup data/db; rm -f data/db-wal data/db-shm", "data/db",
                                                "backup"},
                                         Mishap{"ATouch", "touch -d 2001-01-01 data/db", "data/db"},
                                         Mishap{"TruncationOfTheLog", ": >data/db-wal"}),
                         [](const auto& test) { return test.param.name; });

TEST_F(Files, ANewAgentWaitsWhileAnotherHasTheRemovedDatabaseOpen) {
  AgentProcess old(url());
  // An agent that froze with the write lock would keep the new one out for that reason instead.
  ASSERT_TRUE(eventually([&] {
    old.thaw();
    old.freeze();
    return run({{"flock", "-n", directory_ / "data/db-lock", "true"}}).status == 0;
  }));
  shell("rm data/db");
  AgentProcess fresh(url(), {.wait = false});
  ASSERT_TRUE(eventually([&] { return fresh.ready() || fresh.log().find("old one open") != std::string::npos; }));
  ASSERT_FALSE(fresh.ready());
  old.thaw();
  EXPECT_EQ(old.process().wait(), 69);
  fresh.wait_until_ready();
}

TEST_F(Files, CheckpointsAndBackupsAreNotTakenForDamage) {
  AgentProcess first(url());
  AgentProcess second(url());
  for (int round = 0; round < 8; ++round) {
    ASSERT_TRUE(put(round % 2 == 0 ? first : second, "/key", std::string(base::kMaxValueBytes, 'x')))
        << first.log() << second.log();
  }
  run_on_sqlite(directory_ / "data/db", "VACUUM INTO '" + directory_ / "copy" + "'; PRAGMA wal_checkpoint");
  EXPECT_TRUE(put(first, "/key", "first")) << first.log();
  EXPECT_TRUE(put(second, "/key", "second")) << second.log();
}

TEST_F(Files, ARemovedSocketOrLockFileIsMadeAgain) {
  const std::string socket = directory_ / "run/agent.sock";
  const Process agent(command({"--db", url(), "--socket", socket, "--socket-mode", "0600"}));
  const auto serves = [&] { return std::filesystem::exists(socket + ".lock") && RawClient(socket).connected(); };
  ASSERT_TRUE(eventually(serves));
  for (const char* script : {"rm run/agent.sock", "rm run/agent.sock.lock", "mv run gone"}) {
    shell(script);
    ASSERT_TRUE(eventually(serves)) << script;
    EXPECT_EQ(muster(socket, {"put", "/key", "value"}).status, 0);
    EXPECT_EQ(std::filesystem::status(socket).permissions(), std::filesystem::perms{0600});
  }
}

TEST_F(Files, AnAgentThatStopsLeavesItsSuccessorsSocket) {
  AgentProcess old(url("old"));
  old.freeze();
  std::filesystem::remove(old.socket());
  std::filesystem::remove(old.socket() + ".lock");
  const Process successor(command({"--db", url(), "--socket", old.socket()}));
  ASSERT_TRUE(eventually([&] { return RawClient(old.socket()).connected(); }));
  old.thaw();
  old.stop();
  EXPECT_TRUE(RawClient(old.socket()).connected());
}

}  // namespace
}  // namespace muster::test
