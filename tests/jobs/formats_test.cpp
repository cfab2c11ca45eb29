// The files that muster load reads, as programs and people really write them.
#include "tests/jobs/fixture.h"

namespace muster::test {
namespace {

class Format : public JobTest {
 protected:
  Values loaded(const std::string& name, const std::string& text) {
    directory_.write(name, text);
    const Finished finished = sh("muster load --replace --all " + name);
    EXPECT_EQ(finished.status, 0) << finished.err;
    notes_ = finished.err;
    return values_of(client_);
  }

  void expect_refused(const std::string& name, const std::string& text, int status, const std::string& message) const {
    directory_.write(name, text);
    expect_failure("muster load " + name, status, message);
  }

  std::string notes_;
};

TEST_F(Format, CsvAsSpreadsheetsSaveItLoadsAsCleanCsvDoes) {
  const Values expected{{"/a", "007"}, {"/b", " x,;\"\ny "}, {"/c", ""}};
  const std::string b = "\" x,;\"\"\ny \"";
  for (const std::string& text : {
           "key,value\na,007\nb," + b + "\nc,\n",
           "\xef\xbb\xbfKey,VALUE\r\na,007\r\nb," + b + "\r\nc,",
           "key,value\ra,007\rb," + b + "\rc,\"\"\r",
           "sep=;\nFlags, by team;;\n;;\nValue ;note; key\n007;x;a\n;;\n\n" + b + ";;b\n;;c\n",
           "key\tvalue\t\na\t007\t\nb\t" + b + "\t\nc\t\t\n",
       }) {
    EXPECT_EQ(loaded("f.csv", text), expected) << text;
  }
}

TEST_F(Format, TsvMayHaveBareQuotesAndBeUtf16) {
  EXPECT_EQ(loaded("f.tsv", "key\tvalue\na\t{\"b\":\"5\"}\n"), (Values{{"/a", R"({"b":"5"})"}}));
  // Long enough for a block to end inside a surrogate pair.
  std::string faces;
  while (faces.size() < 100'000) faces += "😀";
  const std::string text = out("iconv -f UTF-8 -t UTF-16", "key\tvalue\r\nü\tx" + faces + "\r\n");
  EXPECT_TRUE(loaded("f.tsv", text) == (Values{{"/ü", "x" + faces}}));
}

TEST_F(Format, CsvThatCouldBeMisreadNamesTheLineAndTheCause) {
  expect_refused("f.csv", "key,value\r\na,1\r\n\r\nb,1,5\r\n", 1, "f.csv:4: it has more cells than the header");
  expect_refused("f.csv", "key,value\na\n", 1, "f.csv:2: it has too few cells");
  expect_refused("f.csv", "key,value\na,\"x\" y\n,1\n", 1, "f.csv:2: text follows a closing quote");
  expect_refused("f.csv", "key,value\na,\"x\" y\n,1\n", 1, "f.csv:3: the key is empty");
  expect_refused("f.csv", "key,value\na,Z\xfcrich\n", 1, "f.csv:2: its value is not UTF-8");
  expect_refused("f.csv", "key,value\na ,1\n", 1, "f.csv:2: the key 'a ' starts or ends with a space");
  expect_refused("f.csv", "key, value\na, 1\n", 1, "f.csv:2: a space follows the separator");
  expect_refused("f.csv", "key,value\na,1\nb,\"cut", 65, "f.csv is cut short: a quote in the row at line 3");
  expect_refused("f.csv", "name,value\na,1\n", 65, "f.csv has no header");
  expect_refused("f.csv", "key,value,Value\na,1,2\n", 65, "twice");
}

TEST_F(Format, JsonValueThatIsNotAStringIsStoredAsItsText) {
  EXPECT_EQ(
      loaded("f.jsonl",
             "{\"value\" : {\"key\": [1.50, {}]} , \"key\":\"a\"}\r\n\n"
             R"({"key":"b","value":12345678901234567890123,"other":{"value":1}})"
             "\n"
             R"({"key":"c","value":null})"
             "\n"
             R"({"key":"d","value_base64":"/wA="})"),
      (Values{{"/a", R"({"key": [1.50, {}]})"}, {"/b", "12345678901234567890123"}, {"/c", "null"}, {"/d", "\xff\0"s}}));
}

TEST_F(Format, JsonLineThatIsNoRowNamesTheCause) {
  for (const auto& [line, reason] : Values{
           {R"({"key":"a"})", "it needs exactly one of"},
           {R"({"key":"a","value":"1","value_base64":"MQ=="})", "it needs exactly one of"},
           {R"({"key":1,"value":"1"})", R"(its "key" is not a string)"},
           {R"({"key":"a","key":"b","value":"1"})", "it has a field twice"},
           {R"({"key":"a\u0000b","value":"1"})", R"(the key 'a\x00b' holds a control character)"},
           {R"({"key":"a","value_base64":"!"})", "its value is not base64"},
           {R"({"key":"a","value":"1"} x)", "it is not valid JSON"},
           {R"({"key":"a","value":")" + std::string((1 << 20) + 1, 'v') + "\"}", "the value of '/a' has 1048577 bytes"},
           {std::string(100'000, '['), "it is not valid JSON: it is nested too deeply"},
           {std::string(9 << 20, 'x'), "the line has over 8 MiB"},
           {"[]", "it is not a JSON object"},
       }) {
    expect_refused("f.jsonl", "\n" + line + "\n", 1, "f.jsonl:2: " + reason);
  }
}

TEST_F(Format, ConsulDumpLoadsAndSaysWhatWasLeftOut) {
  const std::string dump = R"([
    {"key": "app/", "flags": 0, "value": ""},
    {"key": "app/a", "flags": 42, "value": "/wA="},
    {"key": "app/b", "flags": 0, "value": null}
  ])";
  EXPECT_EQ(loaded("f.json", dump), (Values{{"/app/a", "\xff\0"s}, {"/app/b", ""}}));
  EXPECT_THAT(notes_, testing::StartsWith(
                          "muster: f.json: folder markers skipped: 1\nmuster: f.json: keys' flags dropped: 1\n"));
  expect_refused("f.json", dump.substr(0, 70), 65, "f.json is cut short at line 3");
  expect_refused("f.json", R"([
    {"key":"a","flags":0,"value":"MQ=="},
    {"key":"a/","flags":0,"value":"MQ=="}])",
                 1, "f.json:3: the key 'a/' and a different one at f.json:2");
}

TEST_F(Format, JsonFileThatMayBeRowsOrSettingsIsRefused) {
  expect_refused("f.json", R"({"key":"a","value":"1"})", 65, "--format jsonl");
  expect_refused("f.json", json_lines(2, "v"), 65, "--format jsonl");
  expect_refused("f.json", "// mine\n[]", 65, "f.json is not JSON");
}

}  // namespace
}  // namespace muster::test
