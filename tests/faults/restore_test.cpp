// The database is put back from a backup, and so loses writes that it had acknowledged.
#include <filesystem>

#include "tests/faults/observers.h"
#include "tests/support/database.h"

namespace muster::test {
namespace {

/// At the backup a leader holds the lock and `/kept` exists. After it, `/lost` is written.
class Restore : public testing::Test {
 protected:
  Restore() {
    client_.put("/kept", "1").or_throw();
    client_.register_key("/member", "1").or_throw();
    lock_.lock();
    database_.stop();
    run_checked({{"cp", "-a", database_.data_directory(), backup_}});
    database_.start();
    seen_ = client_.put("/lost", "1").or_throw()->revision;
    EXPECT_TRUE(events_.await("add /lost=1"));
  }

  void restore() {
    database_.kill();
    std::filesystem::remove_all(database_.data_directory());
    std::filesystem::rename(backup_, database_.data_directory());
    database_.start();
  }

  void expect_a_new_start() {
    EXPECT_TRUE(told_.await("lost"));
    EXPECT_TRUE(told_.await("disconnected"));
    EXPECT_EQ(lock_.release().status(), MUSTER_SESSION_ENDED);
    ASSERT_TRUE(events_.await("synced"));
    const std::vector<std::string> lines = events_.lines();
    const std::vector<std::string> afresh(std::ranges::find(lines, "reset"), lines.end());
    EXPECT_THAT(afresh, testing::Contains("snapshot /kept=1"));
    EXPECT_THAT(afresh, testing::Not(testing::Contains(testing::HasSubstr("/lost"))));

    EXPECT_EQ(client_.get("/lost").status(), MUSTER_NOT_FOUND);
    EXPECT_GT(client_.put("/new", "1").or_throw()->revision, seen_);
    EXPECT_TRUE(events_.await("add /new=1"));
    EXPECT_GT(lock_.acquire(kPatience).or_throw()->token, seen_);
    EXPECT_TRUE(eventually([&] {
      const Result member = client_.get("/member");
      return member && member->entry->session == client_.session_id();
    }));
  }

  Database& database_ = Database::shared();
  TempDir directory_;
  std::string backup_ = directory_ / "backup";
  AgentProcess agent_{database_.fresh()};
  Notes told_;
  Notes events_;
  Client client_ = connect(agent_, {.session_timeout = 6s, .on_state = told_.states()});
  Watch watch_ = client_.watch("/", events_.events());
  Lock lock_{client_, "/leader", {.on_lost = told_.note("lost")}};
  std::int64_t seen_ = 0;
};

TEST_F(Restore, IsNoticedByARunningAgent) {
  restore();
  expect_a_new_start();
  EXPECT_THAT(agent_.log(), testing::HasSubstr("has lost writes"));
}

TEST_F(Restore, IsNoticedThoughAnotherAgentHasWrittenPastWhatWasLost) {
  agent_.freeze();
  restore();
  const AgentProcess newcomer(database_.url());
  const Client writer = connect(newcomer);
  while (writer.put("/other", "").or_throw()->revision <= seen_) continue;
  agent_.thaw();
  expect_a_new_start();
}

TEST_F(Restore, IsNoticedByAResumingClient) {
  agent_.kill();
  restore();
  agent_.start();
  expect_a_new_start();
  EXPECT_THAT(agent_.log(), testing::HasSubstr("a client saw writes"));
}

TEST_F(Restore, IsDeclaredByTheOperatorWhenNobodySawIt) {
  agent_.kill();
  restore();
  EXPECT_THAT(run_checked({{built("muster-agent"), "restored", "--db", database_.url()}}),
              testing::HasSubstr("is void"));
  // Before the old client is back, so that it is not what gives the restore away.
  const AgentProcess newcomer(database_.url());
  const Client writer = connect(newcomer);
  EXPECT_GT(writer.put("/other", "").or_throw()->revision, seen_ + 1'000'000'000);
  EXPECT_TRUE(writer.sessions().or_throw()->sessions[0].evicted);
  EXPECT_THROW(std::ignore = writer.watch("/", {}, {.from_revision = seen_}), Error);
  agent_.start();
  expect_a_new_start();
}

}  // namespace
}  // namespace muster::test
