// Runs docs/recipes.md. A section's `sh` blocks are one script. Each must print exactly the `text` block that follows
// it, or the headings of the `table` block that follows it and some rows, or else nothing.
#include <map>

#include "tests/cli/fixture.h"
#include "tests/support/socket.h"

namespace muster::test {
namespace {

struct RecipeStep {
  std::string script;
  std::string text;
  std::string table;
};

std::map<std::string, std::vector<RecipeStep>> read_recipes() {
  std::map<std::string, std::vector<RecipeStep>> recipes;
  std::string title;
  std::string fence;
  for (const std::string& line : lines_of(read_file(MUSTER_DOCS_DIR "/recipes.md"))) {
    if (line.starts_with("```")) {
      fence = line.substr(3);
      if (fence == "sh") recipes[title].emplace_back();
    } else if (fence.empty() && line.starts_with("## ")) {
      title = line.substr(3);
    } else if (fence == "sh" || fence == "text" || fence == "table") {
      RecipeStep& step = recipes.at(title).back();
      (fence == "sh" ? step.script : fence == "text" ? step.text : step.table) += line + '\n';
    }
  }
  return recipes;
}

class Recipe : public AgentTest {
 protected:
  void follow(const std::string& title) {
    const std::vector<RecipeStep> steps = read_recipes().at(title);
    std::string script = "set -eu\n";
    for (const RecipeStep& step : steps) script += step.script + "printf '\\f'\n";
    Command command = shell(script);
    command.env["FRONT_PORT"] = std::to_string(free_port());
    command.env["BACK_PORT"] = std::to_string(free_port());
    command.env["no_proxy"] = "127.0.0.1";
    Process reader(command);
    ASSERT_EQ(reader.wait(2 * kPatience), 0) << reader.out() << reader.err();

    std::istringstream outputs(reader.out());
    for (const RecipeStep& step : steps) {
      std::string output;
      std::getline(outputs, output, '\f');
      if (step.table.empty()) {
        EXPECT_EQ(output, step.text) << step.script;
      } else {
        EXPECT_EQ(out("head -n 1 | xargs", output), out("head -n 1 | xargs", step.table));
        EXPECT_GT(lines_of(output).size(), 1) << step.script;
      }
    }
  }
};

TEST_F(Recipe, Cron) { follow("Cron on many hosts, once a tick"); }
TEST_F(Recipe, RateLimit) { follow("A rate limit"); }
TEST_F(Recipe, Nginx) { follow("nginx that follows healthy back ends"); }
TEST_F(Recipe, StandBy) { follow("Active and stand-by"); }
TEST_F(Recipe, Operator) { follow("Three in the morning"); }

TEST_F(Recipe, NoneIsLeftUntried) {
  EXPECT_EQ(read_recipes().size(), 5) << "docs/recipes.md has a new section with a script: add a test for it";
}

}  // namespace
}  // namespace muster::test
