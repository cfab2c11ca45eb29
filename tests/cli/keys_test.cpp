#include "tests/cli/fixture.h"

namespace muster::test {
namespace {

using Keys = AgentTest;

TEST_F(Keys, GetGivesBackTheExactBytes) {
  std::string bytes;
  for (int byte = 0; byte < 256; ++byte) bytes += static_cast<char>(byte);
  EXPECT_EQ(out("muster put a//b/; muster get /a/b --cached", bytes), bytes);
  EXPECT_EQ(out("muster get /a/b --json | jq -r .value_base64 | base64 -d"), bytes);
  EXPECT_EQ(out("muster get /a/b --json | jq 'has(\"value\")'"), "false\n");
}

TEST_F(Keys, AValueIsNeverTakenForSyntax) {
  for (const std::string value : {"[a,b]", "{}", "", "get", "++", "-5", "-", "a=b"}) {
    EXPECT_EQ(out("muster put /a '" + value + "' --name n; muster get /a", "from standard input"), value);
  }
  EXPECT_EQ(out("muster put /a -- --json; muster get /a"), "--json");
}

TEST_F(Keys, JsonSaysWhoWroteAKeyAndWhen) {
  const std::string revision = out("muster --name deploy --json put /a é | jq .revision");
  EXPECT_EQ(out("muster get /a --json | jq .revision"), revision);
  EXPECT_EQ(out("muster get /a --json | jq -c '[.key, .value, .ephemeral, .author.name, .time_ms > 0]'"),
            "[\"/a\",\"é\",false,\"deploy\",true]\n");
}

TEST_F(Keys, JsonAndTheLongListingSayWhenAKeyWasCreatedAndItsVersion) {
  const std::string created = lines_of(out("muster put /d/a 1 --json | jq .revision")).at(0);
  const std::string created_ms = lines_of(out("muster get /d/a --json | jq .time_ms")).at(0);
  const std::string revision = lines_of(out(R"(muster put /d/a $'2\e' --name deploy --json | jq .revision)")).at(0);
  const std::string lineage = "[" + created + "," + created_ms + ",2]\n";
  for (const std::string read : {"muster get /d/a --json", "muster ls -r /d --json", "muster ls -l /d --json",
                                 R"(muster txn <<< '{"then": [{"op": "get", "key": "/d/a"}]}' | jq .results[0])"}) {
    EXPECT_EQ(out(read + " | jq -c '[.created, .created_ms, .version]'"), lineage);
  }
  EXPECT_EQ(out("muster watch /d --snapshot --count 1 --json | jq 'has(\"version\")'"), "false\n");
  EXPECT_THAT(out("muster ls -l /d"),
              MatchesRegex("KEY +VERSION .*\n/d/a +2 +" + created + " +[-0-9T:.]+Z +" + revision +
                           R"( .* deploy .* 2\\x1b)"
                           "\n"));
  expect_failure("muster ls -l /none", 0, "there are no keys");
}

TEST_F(Keys, AMissingKeyIsANoButDeletingItSucceeds) {
  expect_failure("muster get /a", 1, "no key '/a'");
  EXPECT_EQ(sh("muster exists /a").status, 1);
  EXPECT_EQ(out("muster del /a; muster put /a 1; muster exists /a; muster del /a; ! muster exists /a"), "");
}

TEST_F(Keys, AFailedConditionWritesNothing) {
  out("muster put /a 1 --if-absent");
  EXPECT_EQ(sh("muster put /a 2 --if-absent").status, 1);
  EXPECT_EQ(sh("muster put /a 2 --if-revision 999").status, 1);
  EXPECT_EQ(sh("muster put /a 2 --if-lock /l --token 1").status, 1);
  EXPECT_EQ(sh("muster del /a --if-revision 999").status, 1);
  EXPECT_EQ(out("muster get /a"), "1");
  EXPECT_EQ(out("muster put /a 3 --if-revision $(muster get /a --json | jq .revision); muster get /a"), "3");
}

TEST_F(Keys, AValuePastTheLimitIsRefusedWithoutReadingItAll) {
  expect_failure("muster put /a < /dev/zero", 65, "limit of 1 MiB");
  EXPECT_EQ(out("head -c 1M /dev/zero | muster put /a; muster get /a | wc -c"), "1048576\n");
}

TEST_F(Keys, ListingsGoByWholeSegments) {
  out("for key in /w/d/1 /w/d/2 /w/d-x /wx/y; do muster put $key $'a\\nb'; done");
  EXPECT_EQ(out("muster ls"), "w\nwx\n");
  EXPECT_EQ(out("muster ls /w"), "d\nd-x\n");
  EXPECT_EQ(out("muster ls /w --json | jq -r .key"), "/w/d\n/w/d-x\n");
  EXPECT_EQ(out("muster ls -r /w"), "/w/d-x\n/w/d/1\n/w/d/2\n");
  EXPECT_EQ(out("muster tree /w"), "/w\n├── d\n│   ├── 1 = a\\nb\n│   └── 2 = a\\nb\n└── d-x = a\\nb\n");
  EXPECT_EQ(out("muster del -r /w --json | jq .deleted; muster ls -r"), "3\n/wx/y\n");
  EXPECT_EQ(out("muster del -r / --all; muster ls"), "");
}

TEST_F(Keys, AListingOfManyPagesIsWholeAndEndsQuietlyOnAClosedPipe) {
  out(R"sh(for n in 1 2 3 4 5; do
    jq -n --arg n $n '{"then": [range(1000) | {op: "put", key: "/k/\($n)/\(.)", value: ("v" * 500)}]}' | muster txn
  done)sh");
  EXPECT_EQ(out("muster ls -r --json | wc -l"), "5000\n");
  for (const std::string prelude : {"", "trap '' PIPE; "}) {
    const Finished finished = sh(prelude + "muster ls -r --json | head -c 1; exit ${PIPESTATUS[0]}");
    EXPECT_EQ(finished.status, 128 + SIGPIPE);
    EXPECT_EQ(finished.err, "");
  }
}

TEST_F(Keys, OutputThatCannotBeWrittenIsAFailure) {
  out("muster put /a 1");
  expect_failure("muster get /a > /dev/full", 74, "No space left");
  expect_failure("muster get /a >&-", 74, "cannot write");
}

}  // namespace
}  // namespace muster::test
