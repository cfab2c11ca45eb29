// The example that loads CSV files into a PostgreSQL table.
#include <list>

#include "tests/jobs/fixture.h"

namespace muster::test {
namespace {

/// Three files with long lines, which make two tasks. Each host is a worker with an agent of its own.
class CsvExample : public JobTest {
 protected:
  static constexpr int kRowsInAFile = 450;

  CsvExample() {
    database_.sql("CREATE TABLE orders (id int, note text, serial serial)");
    std::filesystem::create_directory(directory_ / "in");
    for (int file = 0; file < 3; ++file) {
      std::string text = "id,note\n";
      for (int row = 0; row < kRowsInAFile; ++row) {
        text += std::to_string(file * kRowsInAFile + row) + ',' + std::string(10'000, 'n') + '\n';
      }
      directory_.write("in/" + std::to_string(file) + ".csv", text);
    }
    // With the file "hold-COMMAND", that command stops once it has done its work, and before its worker has reported
    // it.
    directory_.write("step", MUSTER_CSV_EXAMPLE R"( $1; status=$?
      if rm hold-$1 2>/dev/null; then echo $$ > held-$1; exec sleep 600; fi
      exit $status)");
  }

  Process& start_worker() {
    const std::string socket = workers_.size() % 2 == 0 ? agent_.socket() : other_agent_.socket();
    return workers_.emplace_back(
        shell("DATABASE_URL=" + url_ + " exec muster job work t --socket " + socket + " --session-timeout " +
              session_timeout_ +
              " --plan 'sh step plan' --run 'sh step run' --commit 'sh step commit' --abort 'sh step abort'"));
  }

  void submit() const { out("muster job submit j --type t --spec 'orders in' --max-attempts 10"); }

  /// Starts a worker, and kills it when the command has done its work but is not yet reported.
  void kill_a_worker_after(const std::string& command) {
    directory_.write("hold-" + command, "");
    Process& worker = start_worker();
    number_in("held-" + command);
    worker.kill();
  }

  /// Starts a worker, and does something to it while its command waits for a lock on the table.
  void interrupt_a_worker_at(const std::string& table, const std::string& mode,
                             const std::function<void(Process&)>& interrupt = &Process::kill) {
    const auto waiting = [&] {
      return database_.value("SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = '" + table +
                             "'::regclass") != "0";
    };
    Process blocker({.args = {"psql", "-XAqt", url_}, .interactive = true});
    blocker.write("BEGIN; LOCK " + table + " IN " + mode + " MODE; SELECT 'locked';\n");
    ASSERT_TRUE(prints(blocker, "locked"));
    Process& worker = start_worker();
    ASSERT_TRUE(eventually(waiting));
    interrupt(worker);
    blocker.kill();
    ASSERT_TRUE(eventually(std::not_fn(waiting)));
  }

  std::string rows() const { return database_.value("SELECT count(*) || ' ' || count(DISTINCT id) FROM orders"); }
  std::string staging_tables() const {
    return database_.value("SELECT count(*) FROM pg_tables WHERE tablename LIKE 'staged%'");
  }
  [[nodiscard]] bool aborts() const {
    return eventually([&] { return show()->job->state == MUSTER_JOB_CANCELLED && !show()->job->aborting; });
  }

  Database& database_ = Database::shared();
  AgentProcess other_agent_{url_};
  std::string session_timeout_ = "30s";
  std::list<Process> workers_;
};

TEST_F(CsvExample, LoadsEachRowOnceThoughAWorkerIsKilledAtEveryStep) {
  submit();
  interrupt_a_worker_at("orders", "ACCESS EXCLUSIVE");
  kill_a_worker_after("plan");
  directory_.write("hold-run", "");
  Process& loser = start_worker();
  number_in("held-run");
  interrupt_a_worker_at("orders", "ACCESS EXCLUSIVE");
  loser.kill();
  EXPECT_EQ(show()->job->tasks_done, 0);
  EXPECT_EQ(staging_tables(), "1") << "that of an attempt which did not win";

  interrupt_a_worker_at("orders", "SHARE");
  ASSERT_TRUE(show()->job->committing);
  interrupt_a_worker_at("csv_load.verdict", "SHARE");
  EXPECT_EQ(rows(), "0 0") << "the rows were inserted, but not committed";
  kill_a_worker_after("commit");
  EXPECT_EQ(rows(), "1350 1350");
  expect_failure("muster job cancel j", 1, "is committing");

  // An attempt that cannot reach the database must not take that for a failure.
  Process cut_off(shell(
      "DATABASE_URL=postgres:///?host=$PWD exec muster job work t --plan false --run false --commit 'sh step commit'"));
  ASSERT_TRUE(reports(cut_off, "the commit task"));
  cut_off.kill();

  start_worker();
  EXPECT_EQ(state(), "FINISHED");
  EXPECT_EQ(show()->job->tasks, 2);
  EXPECT_EQ(rows(), "1350 1350");
  EXPECT_EQ(staging_tables(), "0");
}

TEST_F(CsvExample, ACommitThatIsFrozenInItsTransactionDoesNotHoldUpItsSuccessor) {
  submit();
  session_timeout_ = "3s";
  interrupt_a_worker_at("orders", "SHARE", &Process::freeze);
  start_worker();
  EXPECT_EQ(state(), "FINISHED");
  EXPECT_EQ(rows(), "1350 1350");
}

TEST_F(CsvExample, ATableThatRefusesARowCancelsTheJobThoughWorkersAreKilled) {
  database_.sql("ALTER TABLE orders ADD UNIQUE (id) DEFERRABLE INITIALLY DEFERRED; INSERT INTO orders VALUES (7)");
  submit();
  kill_a_worker_after("commit");
  // The verdict stands, though the rows would now be accepted.
  database_.sql("DELETE FROM orders");
  kill_a_worker_after("abort");
  EXPECT_TRUE(show()->job->aborting);
  start_worker();
  EXPECT_TRUE(aborts());
  EXPECT_THAT(show()->job->error, HasSubstr("Key (id)=(7) already exists"));
  EXPECT_EQ(rows(), "0 0");
  EXPECT_EQ(staging_tables(), "0");
}

TEST_F(CsvExample, ABadLineIsNamedAndTheAbortTaskDropsWhatWasStaged) {
  directory_.write("in/2.csv", "id,note\n1,fine\nseven,bad\n");
  start_worker();
  const Finished finished = sh("muster job submit j --type t --spec 'orders in' --max-attempts 1 --wait");
  EXPECT_THAT(finished.err, ContainsRegex("in/2.csv: invalid input syntax.*line 3, column id"));
  EXPECT_TRUE(aborts());
  EXPECT_EQ(rows(), "0 0");
  EXPECT_EQ(staging_tables(), "0");
}

TEST_F(CsvExample, ReadsFilesAsSpreadsheetsSaveThem) {
  directory_.write("in/0.csv", "\xEF\xBB\xBFNote ;ID\r\n \n\"a;\r\n\r\nb\";1\r\n;\n\r\n\r\n");
  directory_.write("in/1.csv", "id\tnote\r2\té");
  out(R"(printf 'id,note\n3,☃\n' | iconv -f utf-8 -t utf-16 > in/2.csv; echo other > in/README)");
  start_worker();
  submit();
  EXPECT_EQ(state(), "FINISHED");
  EXPECT_EQ(database_.sql("SELECT id, note FROM orders ORDER BY id"),
            (Rows{{"1", "a;\r\n\r\nb"}, {"2", "é"}, {"3", "☃"}}));

  directory_.write("in/2.csv", "id,note\n4,a\n\\.\n5,b\n");
  expect_failure("muster job submit cut --type t --spec 'orders in' --max-attempts 1 --wait", 1, "line 3");
  for (const char* inches : {"id,note\n4,5\" disk\n5,7\" disk\n", "id,note\n4,5\"\n5,7\"\n", "id,note\n4,x\"\"y\n"}) {
    directory_.write("in/2.csv", inches);
    expect_failure("muster job submit quote --type t --spec 'orders in' --max-attempts 1 --wait", 1,
                   "line 2 has a quote");
  }
  directory_.write("in/2.csv", "id, note\n4, a\n");
  expect_failure("muster job submit spaced --type t --spec 'orders in' --max-attempts 1 --wait", 1, "remove the space");
}

TEST_F(CsvExample, AWorkerThatCannotPrintStillReportsItsCommit) {
  const Process worker(shell("DATABASE_URL=" + url_ + " exec muster job work t >/dev/full" +
                             " --plan 'sh step plan' --run 'sh step run' --commit 'sh step commit'"));
  submit();
  EXPECT_EQ(state(), "FINISHED");
}

TEST_F(CsvExample, TheJobsErrorDoesNotHaveThePasswordOfAWrongUrl) {
  const Process worker(shell(
      "DATABASE_URL=postgresql+psycopg2://u:hunter2@/d exec muster job work t --plan 'sh step plan' --run false"));
  const Finished finished = sh("muster job submit j --type t --spec 'orders in' --max-attempts 1 --wait");
  EXPECT_THAT(finished.err, testing::AllOf(HasSubstr("$DATABASE_URL must be"), Not(HasSubstr("hunter2"))));
}

}  // namespace
}  // namespace muster::test
