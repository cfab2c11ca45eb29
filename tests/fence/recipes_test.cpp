// Runs the recipes of docs/fence.md, and the one of docs/python.md that uses the fence, with Muster in the
// application's database.
#include <csignal>
#include <filesystem>

#include "tests/fence/fixture.h"
#include "tests/support/agent_process.h"

namespace muster::test {
namespace {

/// The first block of this language under a heading.
std::string block_under(const std::string& heading, const std::string& language) {
  const std::string page = read_file(MUSTER_DOCS_DIR "/fence.md");
  const std::string opening = "```" + language + "\n";
  const std::size_t start = page.find(opening, page.find("# " + heading + "\n"));
  if (start == std::string::npos) throw std::runtime_error("docs/fence.md has no recipe " + heading);
  return page.substr(start + opening.size(), page.find("\n```", start) + 1 - start - opening.size());
}

void follow_recipe(const std::string& heading) {
  Database& database = Database::shared();
  const AgentProcess agent(database.fresh());
  const TempDir directory;
  const std::string client =
      fmt::format("mariadb --no-defaults -h127.0.0.1 -P{} -umuster {}", database.port(), database.name());
  const std::string path = std::filesystem::path(built("muster")).parent_path().string() + ':' + std::getenv("PATH");
  EXPECT_EQ(run_checked(
                {.args = {"bash", "-euc", block_under(heading, "sh")},
                 .env = {{"PATH", path}, {"MUSTER_SOCKET", agent.socket()}, {"DB", database.url()}, {"MYSQL", client}},
                 .directory = directory.path()}),
            block_under(heading, "text"));
}

TEST(PostgresFenceRecipe, Leader) { follow_recipe("A leader that writes to tables"); }
TEST(PostgresFenceRecipe, Migration) { follow_recipe("A migration on PostgreSQL"); }
TEST(MysqlFenceRecipe, Migration) { follow_recipe("A migration on MySQL"); }

TEST(PostgresFenceRecipe, APythonLeaderIsSucceededAndWritesNothingOnceItIsFencedOut) {
  Database& database = Database::shared();
  const AgentProcess agent(database.fresh());
  database.sql("CREATE TABLE invoice (id serial, sent_by text)");
  const std::string recipe = MUSTER_DOCS_DIR "/../libclient/python/recipes/leader.py";
  const auto leader = [&](const std::string& name) {
    return Command{.args = {MUSTER_PYTHON, "-B", recipe, name, database.url()},
                   .env = {{"PYTHONPATH", MUSTER_PYTHON_PATH}, {"MUSTER_SOCKET", agent.socket()}}};
  };
  const auto writes = [&](const std::string& name) {
    return eventually([&] { return !database.sql("SELECT 1 FROM invoice WHERE sent_by = '" + name + "'").empty(); });
  };
  Process east(leader("east"));
  ASSERT_TRUE(writes("east")) << east.err();
  const Process west(leader("west"));
  east.signal(SIGKILL);
  ASSERT_TRUE(writes("west")) << west.err();

  // To the database, this is a successor that took over while west was frozen. West still believes that it leads.
  database.sql("BEGIN; SELECT muster_fence('/leaders/billing', 1000000000000000); DELETE FROM invoice; COMMIT");
  EXPECT_TRUE(eventually([&] { return west.out().find("is stale") != std::string::npos; })) << west.err();
  EXPECT_TRUE(database.sql("SELECT 1 FROM invoice").empty());
}

}  // namespace
}  // namespace muster::test
