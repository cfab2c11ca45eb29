// Input that muster load could take for something that it is not.
#include "tests/jobs/fixture.h"

namespace muster::test {
namespace {

class Input : public JobTest {
 protected:
  Input() {
    for (const auto& [key, value] : before_) client_.put(key, value).or_throw();
  }

  /// What the prefix /p holds after a script that must succeed.
  Values after(const std::string& script, const std::string& input = "") const {
    out(script, input);
    return values_of(client_, "/p");
  }

  void expect_no_change(const std::string& script, int status, const std::string& message,
                        const std::string& input = "") const {
    expect_failure(script, status, message, input);
    EXPECT_EQ(values_of(client_), before_) << script << " of " << input;
  }

  const Values before_{{"/other", "o"}, {"/p", "root"}, {"/p/a", "1"}, {"/p/p/b", "2"}};
  const std::string replace_ = "muster load - --prefix /p --replace ";
};

TEST_F(Input, ValuesAreDecodedOnlyFromWhatIsSurelyADump) {
  const std::string rows = R"([{"key":"mode","value":"live"}])";
  expect_no_change(replace_, 65, "--format json", rows);
  expect_no_change(replace_, 65, "--format json", R"([{"key":"mode","value":"live","flags":0}])");
  expect_no_change("cat > f.json; muster load f.json", 65, "--format etcd",
                   R"({"kvs":[{"key":"bW9kZQ==","value":"live"}]})");
  expect_no_change(replace_, 1, "looks like a row of a Consul or etcd dump", R"({"key":"a","flags":0,"value":"MQ=="})");
  expect_no_change(replace_ + "--format consul", 1, R"(it has no "value")", R"([{"key":"a"}])");
  expect_no_change(replace_, 1, "not true or false", R"({"key":"a","value":"","delete":"true"})");
  EXPECT_EQ(after(replace_ + "--format json", R"([{"key":"mode","value":"live"}, {"value": [1.0], "key":"n"}])"),
            (Values{{"/p/mode", "live"}, {"/p/n", "[1.0]"}}));
  EXPECT_EQ(after(replace_ + "--format consul", rows), (Values{{"/p/mode", "\x96\x2b\xde"}}));
}

TEST_F(Input, ReplaceWithNothingNeedsAFlag) {
  for (const char* nothing : {"[]", "{}", R"({"header":{"revision":1}})", R"([{"key":"d/","flags":0,"value":""}])",
                              R"({"key":"a","delete":true})"}) {
    expect_no_change(replace_, 65, "--allow-empty", nothing);
  }
  expect_no_change(replace_ + "--format csv", 65, "--allow-empty", "key,value\n");
  expect_no_change(replace_ + "--format jsonl", 65, "--allow-empty", "\n");
  expect_no_change("muster export /typo | " + replace_, 65, "--allow-empty");
  expect_no_change(replace_ + "--format csv --max-filter-ratio 1", 65, "--allow-empty", "key,value\na\n");
  expect_no_change(replace_ + "--format csv --max-filter-ratio 1", 65, "--allow-empty", "key,value\na,1\n/a,2\n");
  directory_.write("none.csv", "key,value\n");
  expect_no_change(replace_ + "none.csv", 65, "none.csv has no key", json_lines(1, "v"));
  EXPECT_EQ(after(replace_ + "--allow-empty", "[]"), Values{});
}

TEST_F(Input, ReplyThatIsNoWholeDumpIsRefused) {
  const std::string etcd = R"({"header":{"revision":1},)";
  expect_no_change("muster load -", 65, "--keys-only", etcd + R"("kvs":[{"key":"L3AvYQ=="}],"count":1})");
  expect_no_change(replace_, 65, R"(its "count" is)", etcd + R"("count":3})");
  expect_no_change(replace_, 65, "is not what 'etcdctl get", etcd + R"("deleted":3})");
  expect_no_change(replace_, 65, "error reply", R"({"error":"permission denied","code":7})");
  expect_no_change(replace_, 65, "error page", "<html>502</html>");
}

TEST_F(Input, ExportRestoresExactlyItsSubtree) {
  out("muster export /p > new.jsonl; sed '1s/.*/{\"muster_export\":\"begin\"}/' new.jsonl > old.jsonl");
  for (
      const char* restore : {
          "muster load new.jsonl --prefix /p --replace",
          "muster load old.jsonl --prefix /p --replace",
          "muster load new.jsonl --replace",
          "muster load new.jsonl --replace --all",
          R"(jq -c 'if .key then .key |= ltrimstr("/p") + "/" else . end' new.jsonl | muster load - --prefix /p --replace)",
          "grep -v muster_export new.jsonl | muster load - --prefix /p --replace --keys full",
      }) {
    out("muster put /p/a changed; muster put /p/extra v; "s + restore);
    EXPECT_EQ(values_of(client_), before_) << restore;
  }
  expect_no_change("muster load old.jsonl --replace", 64, "give --prefix");
  expect_no_change("cat new.jsonl - | muster load - --replace", 64, "give --prefix", json_lines(1, "v"));
  expect_no_change("sed 2d new.jsonl | muster load - --replace", 65, "has 2 rows");
  expect_no_change("sed 1,2d new.jsonl | muster load -", 65, "has lost its first line");
  out("muster load new.jsonl --prefix /copy");
  EXPECT_EQ(client_.get("/copy/p/a").value(), "1");
}

TEST_F(Input, PrefixIsDoubledOnlyOnRequest) {
  expect_no_change("muster export | " + replace_, 65, "both under '/p' and outside it");
  expect_no_change(replace_, 65, "--keys full", R"([{"key":"p/a","flags":0,"value":"MQ=="}])");
  expect_no_change(replace_ + "--keys full", 65, "not under '/p'", json_lines(1, "v"));
  EXPECT_EQ(after(replace_ + "--keys relative", "key,value\np/a,1\n"), (Values{{"/p/p/a", "1"}}));
}

TEST_F(Input, JoinedFilesGiveNoRowThatNeitherHad) {
  const std::string csv = "muster load - --format csv";
  expect_no_change(csv, 1, "input:3: it repeats the header", "key,value\na,1\nkey,value\nb,2\n");
  expect_no_change(csv, 1, "input:3: it repeats the header", "key,value\na,1\n\xef\xbb\xbf\"Key\",\"Value\"\nb,2\n");
  expect_no_change(csv, 65, "second header", "key,value\na,1\nvalue,key\n2,b\n");
  expect_no_change(csv, 1, "input:1: it has a key and a value, but is above", "a,1\nkey,value\nb,2\n");
  expect_no_change(csv, 1, "looks like a comment", "key,value\n#a,1\n");
  const std::string marked = "\xef\xbb\xbf" + json_lines(1, "v");
  EXPECT_EQ(after(replace_, marked + marked), (Values{{"/p/k0", "v"}}));
}

TEST_F(Input, GzipIsReadWholeOrRefused) {
  out("gzip > a.jsonl.gz", json_lines(5000, "v"));
  expect_no_change("head -c -4 a.jsonl.gz | muster load -", 65, "its gzip data has no end");
  expect_no_change("cat a.jsonl.gz - | muster load -", 65, "other data after it", json_lines(1, "v"));
  EXPECT_EQ(after("gzip | cat a.jsonl.gz - | " + replace_, R"({"key":"last","value":""})").size(), 5001);
  EXPECT_EQ(after("gzip > b.env.gz; muster load b.env.gz --prefix /p --replace", "A=1"), (Values{{"/p/A", "1"}}));
}

TEST_F(Input, FileInNoFormatIsCalledWhatItIs) {
  expect_no_change("cat > f.yaml; muster load f.yaml", 65, "is YAML", "a: 1\n");
  expect_no_change("cat > f.ini; muster load f.ini", 65, "is INI", "[a]\nb=1\n");
  expect_no_change("cat > f.csv; muster load f.csv", 65, "is a spreadsheet", "PK\3\4 and so on");
  expect_no_change("xz | muster load -", 65, "compressed with xz", "key,value\n");
  expect_no_change("tar cz f.yaml | muster load -", 65, "is a tar archive");
  expect_no_change("iconv -t UTF-16LE | muster load -", 65, "UTF-16 with no byte-order mark", "key,value\n");
}

TEST_F(Input, SettingsObjectGivesAKeyForEachValue) {
  EXPECT_EQ(after(replace_, R"({"header": {"on": true}, "id": 12345678901234567890.10,
                               "db": {"host": "h\n", "ports": [1, {"a": []}], "none": {}, "x": null}})"),
            (Values{{"/p/header/on", "true"},
                    {"/p/id", "12345678901234567890.10"},
                    {"/p/db/host", "h\n"},
                    {"/p/db/ports", R"([1, {"a": []}])"},
                    {"/p/db/x", "null"}}));
  expect_failure(replace_, 65, "sets 'a/b' a second time", R"({"a":{"b":1},"a/b":2})");
  expect_failure(replace_, 65, "is cut short", R"({"a":{"b":1})");
  expect_failure(replace_, 65, "goes on after", R"({"a":1}{"b":1})");
  const std::string long_text(100'000, 'v');
  expect_failure(replace_, 65, "rows or settings", R"({"note":")" + long_text + R"(","key":"a","value":"1"})");
  EXPECT_TRUE(after(replace_, R"({"value":")" + long_text + R"(","key":"a"})") == (Values{{"/p/a", long_text}}));
  expect_failure(replace_, 1, "surrogate", R"({"a":"\udc00"})");
}

TEST_F(Input, EnvFileLoadsWhereProgramsAgreeOnIt) {
  const std::string load = "cat > .env; muster load .env --prefix /p --replace";
  for (const char* line : {"A=${B}", "A=\"$B\"", "A='x'y", "A", "A=x\\", "[section]"}) {
    expect_no_change(load, 1, ".env:2: ", "B=1\n"s + line);
  }
  expect_no_change(load, 65, "the quote at line 1 is never closed", "A=\"x\nB=1\n");
  EXPECT_EQ(after(load, "# note\r\nexport A = a=b#c # note\r\n\nB='$x \\n'\nC=\"1\n#2\\n\\\"\\$x\" # note\nD=\nE=5$"),
            (Values{{"/p/A", "a=b#c"}, {"/p/B", "$x \\n"}, {"/p/C", "1\n#2\n\"$x"}, {"/p/D", ""}, {"/p/E", "5$"}}));
}

TEST_F(Input, CommandsSayWhyTheyWaitOrDoNothing) {
  const Process submitter = start("muster job submit j --type t --wait");
  const Process worker = start("muster job work other --plan cat --run cat");
  const Process load = start("bash -c 'mkfifo pipe; exec muster load - <> pipe'");
  EXPECT_THAT(sh("muster export /typo").err, HasSubstr("there is no persistent key"));
  EXPECT_THAT(sh("muster load -", "[]").err, HasSubstr("has no rows"));
  EXPECT_TRUE(reports(submitter, "waiting for a worker of the type 't'"));
  EXPECT_TRUE(reports(worker, "waiting for a job of the type 'other'"));
  EXPECT_TRUE(reports(load, "waiting for standard input"));
}

}  // namespace
}  // namespace muster::test
