// The documents and completions are in step with --help.
#include <sstream>

#include "tests/agent/fixture.h"

namespace muster::test {
namespace {

class AgentManual : public AgentTest {
 protected:
  struct Option {
    std::string spelling;  ///< As in `--db URL`.
    std::string help;
  };

  std::vector<Option> options() const {
    std::vector<Option> found;
    std::istringstream help(run_checked(command({"--help"})));
    for (std::string line; std::getline(help, line);) {
      if (!line.starts_with("  --") || line.starts_with("  --version")) continue;
      const std::size_t gap = line.find("  ", 2);
      found.push_back({line.substr(2, gap - 2), line.substr(line.find_first_not_of(' ', gap))});
    }
    EXPECT_GT(found.size(), 15U);
    return found;
  }

  std::string page_ = read_file(MUSTER_SOURCE_DIR "/docs/configuration.md");
};

TEST_F(AgentManual, TheReferenceHasExactlyTheOptionsThatThereAre) {
  std::string table = "| option | meaning |\n|---|---|\n";
  for (const auto& [spelling, help] : options())
    table.append("| `").append(spelling).append("` | ").append(help).append(" |\n");
  EXPECT_TRUE(page_.find(table + "\n") != std::string::npos) << "docs/configuration.md needs this table:\n" << table;
}

TEST_F(AgentManual, TheReferencesExampleIsAValidFile) {
  const std::size_t begin = page_.find("```toml\n") + 8;
  const std::string config = directory_.write("agent.toml", page_.substr(begin, page_.find("```", begin) - begin));
  EXPECT_THAT(run_checked(command({"check-config", "--config", config})), HasSubstr("uid 1001 may read /services"));
}

TEST_F(AgentManual, TheManPageAndCompletionsHaveEveryOption) {
  std::string man = run_checked(command({"manual", "man"}));
  std::erase(man, '\\');
  const std::string bash = run_checked(command({"manual", "bash"}));
  const auto complete = [&](const std::string& word, const std::string& previous) {
    return run_checked(
        {{"bash", "-c", bash + R"(COMP_WORDS=("$0" "$@"); COMP_CWORD=$#; _muster_agent; echo "${COMPREPLY[@]} ")",
          "muster-agent", previous, word}});
  };
  const std::string offered = complete("--", "muster-agent");
  const std::string zsh =
      run_checked({{"zsh", "-fc",
                    "compdef() {}; _describe() { print -lr -- $offers }\n" + run_checked(command({"manual", "zsh"})) +
                        "words=(muster-agent --d); CURRENT=2; PREFIX=--d; _muster_agent"}});
  for (const auto& [spelling, help] : options()) {
    const std::string flag = spelling.substr(0, spelling.find(' '));
    EXPECT_THAT(man, HasSubstr(spelling + "fR"));
    EXPECT_THAT(offered, HasSubstr(flag + " "));
    EXPECT_THAT(zsh, HasSubstr(std::string(flag).append(":").append(help)));
  }
  EXPECT_EQ(complete("ch", "muster-agent"), "check-config check-database \n");
  EXPECT_EQ(complete("ch", "--config"), " \n");
  EXPECT_EQ(complete("p", "print-schema"), "postgres \n");
}

}  // namespace
}  // namespace muster::test
