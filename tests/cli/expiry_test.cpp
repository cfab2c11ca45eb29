#include "tests/cli/fixture.h"

namespace muster::test {
namespace {

using Expiry = AgentTest;
using Add = AgentTest;

TEST_F(Expiry, AKeyOutlivesItsWriterAndItsAgentAndItsDeleteSaysWhy) {
  out("muster put /k v --ttl 1500ms");
  agent_.kill();
  agent_.start();
  ASSERT_TRUE(soon("muster history /k | grep delete"));
  EXPECT_EQ(out("muster history /k --json | jq -sc '[.[0].ttl_ms, .[1].cause, .[1].value, "
                ".[1].time_ms - .[0].time_ms > 1000]'"),
            "[1500,\"ttl\",\"v\",true]\n");
}

TEST_F(Expiry, ReadsShowTheTimeLeft) {
  out("muster put /k v --ttl 2h; muster txn", R"({"then": [{"op": "put", "key": "/l", "value": "", "ttl": "1d"}]})");
  EXPECT_EQ(out("muster get /k --json | jq '.expires_in_ms > 7000000 and .expires_in_ms <= .ttl_ms'"), "true\n");
  EXPECT_THAT(out("muster ls -l"), ContainsRegex("EXPIRES IN.*(1h59m|2h00m).*(23h59m|1d00h)"));
  EXPECT_THAT(out("muster tree"), HasSubstr("k = v  (expires in "));
  EXPECT_EQ(out("muster put /k v; muster get /k --json | jq .ttl_ms"), "null\n");
  expect_failure("muster put /k v --ttl 0", 64, "more than zero");
  expect_failure("muster txn", 65, "must be a string", R"({"then": [{"op": "add", "key": "/l", "ttl": 5}]})");
}

TEST_F(Expiry, AnExportKeepsTheTimeLeftAndNoOtherFileGivesOne) {
  out(R"(muster put /e/text v --ttl 2h; printf '\xff' | muster put /e/bytes --ttl 2h; muster put /e/lasts v
         muster export /e > all.jsonl; muster del -r /e; muster load all.jsonl)");
  const std::string hours = "muster ls -r /e --json | jq -sc 'map((.expires_in_ms // 0) / 3600000 | round)'";
  EXPECT_EQ(out(hours), "[2,0,2]\n");
  EXPECT_EQ(out("grep -v muster_export all.jsonl > plain.jsonl; muster load plain.jsonl >&2; " + hours), "[0,0,0]\n");
  const Finished refused = sh(R"(sed 's/"expires_in_ms":/&-/' all.jsonl > bad.jsonl; muster load bad.jsonl)");
  EXPECT_NE(refused.status, 0);
  EXPECT_THAT(refused.out + refused.err, HasSubstr("expires_in_ms"));
}

TEST_F(Add, PrintsTheSumAndRefusesWhatIsNoNumber) {
  EXPECT_EQ(out("muster add /n; muster add /n 10; muster add /n -12; muster get /n"), "1\n11\n-1\n-1");
  EXPECT_EQ(out("echo 41 | muster put /n; muster add /n --ttl 1h --json | jq -c '[.number, .expires_in_ms > 0]'"),
            "[42,true]\n");
  EXPECT_EQ(out("muster txn | jq -c '[.results[].number]'",
                R"({"then": [{"op": "add", "key": "/n", "amount": -2}, {"op": "add", "key": "/m"}]})"),
            "[40,1]\n");
  expect_failure("muster add /n 9223372036854775807", 65, "limit of 64 bits");
  expect_failure("muster put /n many; muster add /n", 65, "'many' is not a whole number");
  expect_failure("muster add /n 1.5", 64, "not a whole number");
  expect_failure("muster add /m --if-revision 0", 1, "revision 0");
}

}  // namespace
}  // namespace muster::test
