#include "tests/cli/fixture.h"

namespace muster::test {
namespace {

using Manual = ShellTest;
using Usage = ShellTest;

TEST_F(Manual, ReferencePageIsInStepWithTheCode) {
  EXPECT_EQ(out("muster manual markdown"), read_file(MUSTER_DOCS_DIR "/cli.md"))
      << "run: muster manual markdown > docs/cli.md";
}

TEST_F(Manual, EveryCommandHasHelpWithAnExampleAndAPlaceInTheManPage) {
  const auto names = lines_of(out("muster manual markdown | sed -n 's/^### //p'"));
  const std::string page = out("muster manual man | groff -man -ww -Tascii -P-cbou 2> warnings");
  EXPECT_EQ(file("warnings"), "");
  ASSERT_GE(names.size(), 21);
  for (const std::string& name : names) {
    EXPECT_THAT(out("muster " + name + " --help"), ContainsRegex("Example:\n.*muster " + name));
    EXPECT_THAT(page, HasSubstr("   muster " + name));
  }
}

TEST_F(Manual, HelpAndVersionGoToStandardOutput) {
  EXPECT_EQ(out("muster --version"), "muster " MUSTER_VERSION_TEXT "\n");
  EXPECT_EQ(out("muster help"), out("muster -h"));
  EXPECT_EQ(out("muster help lock"), out("muster --help lock"));
}

TEST_F(Manual, BashCompletesCommandsAndTheirOptions) {
  const auto complete = [&](const std::string& words) {
    return out("source <(muster completion bash); COMP_WORDS=(muster " + words +
               "); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _muster || true; echo ${COMPREPLY[@]}");
  };
  EXPECT_EQ(complete("loc"), "lock locks\n");
  EXPECT_EQ(complete("--json lock /a --o"), "--once-per\n");
  EXPECT_EQ(complete("get --o"), "\n");
  EXPECT_EQ(complete("lock /a -- ls --o"), "\n");
}

TEST_F(Usage, MistakesAreNamedBeforeTheAgentIsAsked) {
  const std::pair<const char*, const char*> mistakes[] = {
      {"", "name a command"},
      {"fetch /a", "no command 'fetch'"},
      {"get", "get needs KEY"},
      {"get /a /b", "'/b' is one operand too many"},
      {"get /a --cahced", "no option '--cahced'"},
      {"get /a --timeout", "give --timeout once, with a value"},
      {"get /a --timeout soon", "'soon' is not a duration"},
      {"get /a --session-timeout 2h", "from 1s to 1h"},
      {"put /a b --if-lock /l", "--if-lock needs --token"},
      {"put /a b --if-revision 1x", "not '1x'"},
      {"del -r //", "needs --all"},
      {"lock /l sleep 1", "goes after '--'"},
      {"lock /l --", "no command follows"},
      {"lock /l -E 256", "from 0 to 255"},
      {"lock /l --once-per 1h", "needs a command"},
      {"lock /l --once-per 0 -- true", "more than zero"},
      {"watch /a --state", "go together"},
      {"watch /a --snapshot --from 1", "cannot go with"},
      {"register /a b --rise 2", "--rise needs --check"},
      {"evict 12", "16 hex digits"},
  };
  for (const auto& [words, message] : mistakes) expect_failure(std::string("muster ") + words, 64, message);
}

TEST_F(Usage, BadKeysAreRefusedAndCannotDriveTheTerminal) {
  expect_failure("muster del -r ''", 65, "the key is empty");
  expect_failure("muster get /a/../b", 65, "'..'");
  expect_failure("muster get $'/a\\e[2J'", 65, "/a\\x1b[2J");
}

TEST_F(Usage, NoAgentGives69AndSaysWhereItLooked) {
  for (const char* words : {"get /a", "status", "watch /a", "register /a b", "lock /l -- echo ran"}) {
    expect_failure(std::string("muster --timeout 50ms ") + words, 69, socket_);
  }
  expect_failure("muster get /a --timeout 50ms --socket ./other.sock", 69, "other.sock");
}

}  // namespace
}  // namespace muster::test
