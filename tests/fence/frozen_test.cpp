// Leaders of real locks freeze at random points of their transactions, and go on after a successor has committed.
#include <random>

#include "tests/fence/fixture.h"
#include "tests/support/agent_process.h"

namespace muster::test {
namespace {

class FrozenLeaders : public Fence {
 protected:
  /// Runs several elections at once, and gives the number of rows that a leader committed after its successor had.
  int stale_commits(bool fenced) {
    const unsigned seed = testing::UnitTest::GetInstance()->random_seed();
    std::cout << "--gtest_random_seed=" << seed << " replays this\n";
    std::vector<std::future<int>> elections(12);
    for (unsigned number = 0; number < elections.size(); ++number) {
      elections[number] = std::async(std::launch::async, [=, this] {
        return election(fmt::format("/leaders/{}", number), std::mt19937(seed + number), fenced);
      });
    }
    int stale = 0;
    for (auto& each : elections) stale += each.get();
    return stale;
  }

 private:
  struct Leader {
    Leader(const std::string& socket, const std::string& key, SqlConnection opened)
        : holder(
              {.args = {built("muster"), "lock", key, "--session-timeout", "2s"}, .env = {{"MUSTER_SOCKET", socket}}}),
          connection(std::move(opened)) {
      EXPECT_TRUE(eventually([&] { return holder.out().ends_with('\n'); })) << holder.err();
      token = std::stoll(holder.out());
    }

    /// Runs the statements from `next` up to `end`. Like a careless program, it goes on after an error.
    void run_until(std::size_t end) {
      for (; next < end; ++next) connection.run(statements[next % statements.size()]);
    }

    Process holder;
    SqlConnection connection;
    std::int64_t token = 0;
    std::vector<std::string> statements;
    std::size_t next = 0;
  };

  int election(const std::string& key, std::mt19937 random, bool fenced) {
    const auto rows = [&](const Leader& leader) {
      return std::stoi(database.value(fmt::format("SELECT count(*) FROM ledger WHERE token = {}", leader.token)));
    };
    constexpr const char* kIsolation[] = {"READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"};
    int stale = 0;
    std::unique_ptr<Leader> former;
    for (int term = 0; term < 3; ++term) {
      auto leader = std::make_unique<Leader>(agent_.socket(), key, connect(random() % 2 == 0 ? "east" : "west"));
      isolate(leader->connection, kIsolation[random() % 3]);
      leader->statements = {"BEGIN", fenced ? call(fmt::format("'{}', {}", key, leader->token)) : "SELECT 1",
                            fmt::format("INSERT INTO ledger VALUES ('{}', {})", key, leader->token), "COMMIT"};
      if (former) {
        EXPECT_TRUE(eventually([&] {
          leader->run_until(leader->next + 4);
          return rows(*leader) > 0;
        })) << key;
        const int before = rows(*former);
        former->run_until(former->next + 8);
        stale += rows(*former) - before;
      }
      leader->run_until(leader->next + random() % 8);
      leader->holder.freeze();
      former = std::move(leader);
    }
    return stale;
  }

  TempDir directory_;
  AgentProcess agent_{"sqlite:" + directory_ / "muster.db"};
};

TEST_F(FrozenLeaders, CommitNothingAfterTheirSuccessors) {
  let_the_owner_end_connections();
  EXPECT_EQ(stale_commits(true), 0);
}

TEST_F(FrozenLeaders, DoCommitAfterTheirSuccessorsWithoutTheFence) { EXPECT_GT(stale_commits(false), 0); }

}  // namespace
}  // namespace muster::test
