#include "tests/cli/fixture.h"

namespace muster::test {
namespace {

using Txn = AgentTest;
using TxnInput = ShellTest;

TEST_F(Txn, RunsOneBranchAndExitsByItsConditions) {
  const std::string txn = R"({
    "if": [{"test": "absent", "key": "a"}, {"test": "value", "key": "/old/x", "value": "1"}],
    "then": [{"op": "put", "key": "a", "value_base64": "/wA="}, {"op": "delete", "key": "/old", "recursive": true},
             {"op": "get", "key": "/old/x"}],
    "else": [{"op": "get", "key": "/a"}]})";
  out("muster put /old/x 1");
  EXPECT_EQ(
      out("muster txn | jq -c '[.succeeded, .results[0].revision > 0, .results[1].deleted, .results[2].exists]'", txn),
      "[true,true,1,false]\n");
  const Finished again = sh("muster txn", txn);
  EXPECT_EQ(again.status, 1);
  EXPECT_EQ(out("jq -c '[.succeeded, .results[0].value_base64]'", again.out), "[false,\"/wA=\"]\n");
}

TEST_F(Txn, ReadsAFileAsWindowsSavesIt) {
  out("muster txn", "\xef\xbb\xbf{\r\n\"then\": [{\"op\": \"put\", \"key\": \"/a\", \"value\": \"é\"}]\r\n}\r\n");
  EXPECT_EQ(out("muster get /a"), "é");
}

TEST_F(TxnInput, AMistakeIsRefusedWithItsPlace) {
  const std::pair<const char*, const char*> mistakes[] = {
      {"", "is empty"},
      {"{\n\"then\": [,]}", "line 2, column 10"},
      {"{} {}", "not JSON"},
      {"[]", "expected an object"},
      {R"({"iff": []})", "unknown field 'iff' (expected if, then, else)"},
      {R"({"if": [], "if": []})", "'if' comes twice"},
      {R"({"if": {"test": "exists", "key": "/a"}})", "must be a list"},
      {R"({"if": [{"test": "exists", "key": "/a", "value": "1"}]})", "in if[0]: unknown field 'value'"},
      {R"({"if": [{"test": "revision", "key": "/a"}]})", "\"revision\" is missing"},
      {R"({"if": [{"test": "lock", "key": "/a", "token": 1.5}]})", "whole number"},
      {R"({"then": [{"op": "set", "key": "/a"}]})", "'set' (expected get, put, delete, add)"},
      {R"({"then": [{"op": "put", "key": "/a", "value": 1}]})", "must be a string"},
      {R"({"then": [{"op": "put", "key": "/a", "value_base64": "a*b"}]})", "not padded base64"},
      {R"({"else": [{"op": "get", "key": "/a\u0000b"}]})", "in else[0]: the key"},
      {R"({"then": [{"op": "delete", "key": "/", "recursive": true}]})", "needs \"all\""},
  };
  for (const auto& [text, message] : mistakes) expect_failure("muster txn", 65, message, text);
}

TEST_F(TxnInput, InputPastALimitIsRefused) {
  expect_failure("muster txn < /dev/zero", 65, "limit of 8 MiB");
  expect_failure("muster txn", 65, "16 deep", std::string(100'000, '['));
  expect_failure("{ echo '['; yes '{},' | head -n 1000000; } | muster txn", 65, "1,000 operations");
}

}  // namespace
}  // namespace muster::test
