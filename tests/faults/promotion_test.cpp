// An asynchronous standby is promoted, so the last commits are lost, and one agent never finds the new primary.
#include <fmt/format.h>

#include <list>

#include "tests/faults/checker.h"
#include "tests/faults/observers.h"
#include "tests/support/database.h"

namespace muster::test {
namespace {

class Promotion : public testing::Test {
 protected:
  Promotion() {
    if (postgres()) return;
    standby_.sql(fmt::format(
        "SET GLOBAL read_only = ON; CHANGE {0} TO {1}_HOST = '127.0.0.1', {1}_PORT = {2}, {1}_USER = 'muster';"
        "START REPLICA",
        has_mariadb() ? "MASTER" : "REPLICATION SOURCE", has_mariadb() ? "MASTER" : "SOURCE", primary_.port()));
  }

  static bool postgres() { return engine_from_environment() == Engine::kPostgres; }

  static DatabaseOptions options(int id, const Database* primary) {
    if (postgres()) return {.standby_of = primary};
    return {.settings = {"log-bin=binlog", "relay-log=relay", fmt::format("server-id={}", id)}};
  }

  std::string url_of_both() const {
    std::string url = primary_.url();
    return url.insert(url.rfind('/'), fmt::format(",127.0.0.1:{}", standby_.port()));
  }

  /// The standby has all that was committed before this call, and gets nothing after it.
  void stop_replicating() const {
    primary_.sql("CREATE TABLE caught_up (id int PRIMARY KEY)");
    ASSERT_TRUE(eventually([&] {
      return !standby_.sql("SELECT 1 FROM information_schema.tables WHERE table_name = 'caught_up'").empty();
    }));
    if (!postgres()) return void(standby_.sql("STOP REPLICA"));
    standby_.sql("ALTER SYSTEM SET primary_conninfo = ''");
    standby_.sql("SELECT pg_reload_conf()");
    ASSERT_TRUE(eventually([&] { return primary_.sql("SELECT 1 FROM pg_stat_replication").empty(); }));
  }

  void promote() {
    primary_.kill();
    standby_.sql(postgres() ? "SELECT pg_promote()" : "SET GLOBAL read_only = OFF");
  }

  void start_workers(std::list<Process>& workers, const AgentProcess& agent) {
    for (int count = 0; count < 2; ++count) {
      const std::string name = "worker" + std::to_string(++workers_started_);
      workers.emplace_back(
          Command{.args = {built("fault_worker"), agent.socket(), name, history_}, .interactive = true});
    }
  }

  std::vector<Fact> holds() const {
    std::vector<Fact> facts = read_history(history_);
    std::erase_if(facts, [](const Fact& fact) { return fact.kind != Fact::Kind::kHold; });
    return facts;
  }

  /// Lets the workers go on until one of them has been granted a lock.
  void await_a_grant() const {
    const std::int64_t since_us = now_us();
    ASSERT_TRUE(eventually(
        [&] { return std::ranges::any_of(holds(), [&](const Fact& hold) { return hold.start_us > since_us; }); }));
  }

  /// Records that the lock has been held since `start_us`, and may be acted on until its deadline.
  void record_hold(const std::string& client, const Lock& lock, std::int64_t token, std::int64_t start_us) const {
    recorder_.record({.kind = Fact::Kind::kHold,
                      .client = client,
                      .start_us = start_us,
                      .end_us = lock.deadline_ms() * 1000,
                      .key = "/contested",
                      .token = token});
  }

  Database primary_{options(1, nullptr)};
  Database standby_{options(2, &primary_)};
  TempDir directory_;
  std::string history_ = directory_ / "history";
  Recorder recorder_{history_};
  int workers_started_ = 0;
};

TEST_F(Promotion, LostCommitsGiveNoSecondHolderAndNoLowerToken) {
  const AgentProcess stranded(primary_.url());
  const AgentProcess first(url_of_both());
  const AgentProcess second(url_of_both());
  std::list<Process> stranded_workers;
  std::list<Process> workers;
  start_workers(stranded_workers, stranded);
  start_workers(workers, first);
  start_workers(workers, second);
  const Client survivor = connect(first);
  const Lock kept(survivor, "/kept");
  const std::int64_t kept_token = kept.acquire().or_throw()->token;
  await_a_grant();

  stop_replicating();
  for (int grant = 0; grant < 5; ++grant) await_a_grant();
  const Client forgotten = connect(stranded);
  const Lock lost(forgotten, "/contested");
  const std::int64_t lost_token = lost.acquire().or_throw()->token;
  const std::int64_t granted_us = now_us();
  promote();
  record_hold("forgotten", lost, lost_token, granted_us);

  const Client newcomer = connect(second);
  EXPECT_TRUE(eventually([&] { return static_cast<bool>(newcomer.put("/writes/go/on", "")); }));
  const Lock successor(newcomer, "/contested");
  EXPECT_THAT(std::string(successor.acquire(0s).message()), testing::HasSubstr("failed over"));
  const std::int64_t token = successor.acquire(30s + kPatience).or_throw()->token;
  record_hold("newcomer", successor, token, now_us());
  EXPECT_EQ(kept.token(), kept_token);

  await_a_grant();
  for (Process& worker : workers) worker.close_input();
  for (Process& worker : workers) EXPECT_EQ(worker.wait(2 * kPatience), 0) << worker.err();
  EXPECT_THAT(check_history(holds()).violations, testing::IsEmpty()) << first.log();
}

TEST_F(Promotion, ARestartOfThePrimaryAddsNoWait) {
  const AgentProcess agent(url_of_both());
  const Client client = connect(agent);
  const std::int64_t before = client.put("/a", "").or_throw()->revision;
  primary_.kill();
  primary_.start();
  EXPECT_TRUE(eventually([&] { return static_cast<bool>(client.put("/b", "")); }));
  EXPECT_LT(Lock(client, "/free").acquire(0s).or_throw()->token, before + 100);
}

}  // namespace
}  // namespace muster::test
