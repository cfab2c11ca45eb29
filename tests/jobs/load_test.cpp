// muster load and export.
#include <numeric>

#include "tests/jobs/fixture.h"

namespace muster::test {
namespace {

class Load : public JobTest {
 protected:
  /// Starts a load of two tasks that cannot finish, since `held` has one. It submits the job and plans it as `load`
  /// would, so that it gets there first.
  Process start_held_load(std::optional<Task>& held) const {
    directory_.write("a.jsonl", json_lines(10'001, "v"));
    const std::string type = lines_of(out("muster load a.jsonl --prefix /trial --json | jq -r .type")).at(0);
    jobs_.submit("j", type, {.spec = bytes("2 slices of 2"), .prefix = "/p"}).or_throw();
    held.emplace(client_, type).claim().or_throw();
    held->plan(Lines(2)).or_throw();
    held->finish().or_throw();
    held->claim().or_throw();
    return start(held_command_);
  }

  [[nodiscard]] bool has_done_a_task() const {
    return eventually([&] { return show()->job->tasks_done == 1; });
  }

  const std::string held_command_ = "muster load a.jsonl --label j --prefix /p";
};
using Backup = JobTest;

TEST_F(Load, SameLabelWritesNothingAgainAndRefusesChangedFiles) {
  directory_.write("a.csv", "key,value\na,1\n");
  EXPECT_EQ(out("muster load a.csv --label j"),
            "j: FINISHED, 1 written, 0 deleted, 0 bad (1 added, 0 changed, 0 unchanged)\n");
  ASSERT_OK(client_.put("/a", "edited"));
  EXPECT_THAT(out("muster load a.csv --label j"), HasSubstr("nothing was written"));
  directory_.write("a.csv", "key,value\na,2\n");
  expect_failure("muster load a.csv --label j", 1, "different files");
  EXPECT_EQ(client_.get("/a").value(), "edited");
  out("muster load a.csv");
  EXPECT_EQ(client_.get("/a").value(), "2");
}

TEST_F(Load, DirectoryLoadsInOrderOfNameAndSaysWhatItSkipped) {
  out("mkdir -p d/sub d/.git");
  directory_.write("d/1.csv", "key,value\na,first\nb,first\n");
  directory_.write("d/sub/2.jsonl", R"({"key":"a","value":"second"})");
  directory_.write("d/.git/x.json", "junk");
  directory_.write("d/README", "junk");
  EXPECT_THAT(sh("muster load d").err, HasSubstr("d/README skipped"));
  EXPECT_EQ(values_of(client_), (Values{{"/a", "second"}, {"/b", "first"}}));
}

TEST_F(Load, BadRowCancelsTheJobUnlessTheRatioAllowsIt) {
  directory_.write("a.csv", "key,value\na,\"two\nlines\"\n../b,2\n");
  expect_failure("muster load a.csv --label j", 1, "a.csv:4: the key '/../b' has a '.' or '..' segment");
  EXPECT_EQ(state(), "CANCELLED quality");
  EXPECT_EQ(values_of(client_), Values{});
  EXPECT_EQ(out("muster load a.csv --max-filter-ratio 0.5 --json | jq -c '[.state, .bad_rows[0].line]'"),
            "[\"FINISHED\",4]\n");
}

TEST_F(Load, SourceKeysThatBecomeOneKeyAreBadRowsAcrossTasksAndFiles) {
  directory_.write("a.jsonl", json_lines(10'001, "v"));
  directory_.write("b.csv", "key,value\n/k0,other\nk1,same spelling\n");
  const Finished finished = sh("muster load a.jsonl b.csv --label j");
  EXPECT_EQ(finished.status, 1);
  EXPECT_THAT(finished.err,
              HasSubstr("a.jsonl:1: the key 'k0' and a different one at b.csv:2 would both become '/k0'"));
  EXPECT_THAT(finished.err, HasSubstr("b.csv:2: the key '/k0' and a different one at a.jsonl:1"));
  EXPECT_EQ(show()->job->bad, 2);
  EXPECT_EQ(show()->job->tasks, 2);
}

TEST_F(Load, DryRunCountsAndWritesNothing) {
  ASSERT_OK(client_.put("/p/old", "v"));
  ASSERT_OK(client_.put("/p/k0", "v"));
  EXPECT_EQ(out("muster load - --prefix /p --replace --dry-run", json_lines(3, "v")),
            "dry run: 3 good, 0 bad, 2 to add, 0 to change, 1 unchanged, 1 to delete; nothing was written\n");
  EXPECT_EQ(sh("muster load - --dry-run", R"({"key":"a"})").status, 1);
  EXPECT_EQ(jobs_.list()->count, 0);
}

TEST_F(Load, WritesOnlyWhatDiffersAsItsDryRunSaidAndHistoryNamesIt) {
  out("muster load - --prefix /p --label first", json_lines(5, "v"));
  directory_.write("a.jsonl", R"({"key":"k0","value":"overruled"}
{"key":"k1","value":"new"}
{"key":"k2","delete":true}
{"key":"absent","delete":true}
{"key":"k3","value":"v"}
{"key":"k9","value":"v"}
{"key":"k0","value":"v"})");
  const std::string load = "muster load a.jsonl --prefix /p --replace --label second ";
  EXPECT_EQ(out(load + "--dry-run --list"),
            "changed   /p/k1\ndeleted   /p/k2\nadded     /p/k9\ndeleted   /p/k4\n"
            "dry run: 7 good, 0 bad, 1 to add, 1 to change, 2 unchanged, 2 to delete; nothing was written\n");
  EXPECT_EQ(out(load + "--dry-run --list-all --json | jq -r 'select(.difference == \"unchanged\").key'"),
            "/p/k3\n/p/k0\n");
  EXPECT_EQ(out(load), "second: FINISHED, 2 written, 2 deleted, 0 bad (1 added, 1 changed, 2 unchanged)\n");
  EXPECT_EQ(out("muster history /p --json | jq -r 'select(.author.job == \"second\") | .type + .key'"),
            "delete/p/k4\nupdate/p/k1\ndelete/p/k2\nadd/p/k9\n");
  EXPECT_THAT(out("muster history /p/k1"), ContainsRegex("job first .*job second "));
  agent_.restart();
  EXPECT_EQ(out("muster get /p/k0 --json | jq -c '[.version, .author.job]'"), "[1,\"first\"]\n");
}

TEST_F(Load, DryRunComparesValuesThatNoOneTransactionCouldGet) {
  directory_.write("a.jsonl", json_lines(34, std::string(1'000'000, 'v')));
  out("muster load a.jsonl");
  EXPECT_THAT(out("muster load - --dry-run", json_lines(40, "v")), HasSubstr("6 to add, 34 to change"));
}

TEST_F(Load, DryRunFindsAnEphemeralKeyInTheWayThoughItHasTheSameValue) {
  ASSERT_OK(client_.put("/k0", "v", {.flags = MUSTER_EPHEMERAL}));
  expect_failure("muster load - --dry-run", 1, "'/k0' is ephemeral", json_lines(1, "v"));
  expect_failure("muster load -", 1, "'/k0' is ephemeral", json_lines(1, "v"));
}

TEST_F(Load, AKeyWithATtlIsChangedThoughItHasTheSameValue) {
  out("muster put /k0 v --ttl 1h");
  EXPECT_THAT(out("muster load - --dry-run", json_lines(1, "v")), HasSubstr("1 to change"));
  EXPECT_THAT(out("muster load -", json_lines(1, "v")), HasSubstr("1 changed"));
  EXPECT_EQ(client_.get("/k0")->entry->expires_in_ms, 0);
}

TEST_F(Load, DryRunChecksFilesWithNoAgent) {
  const Finished finished = sh("muster load - --dry-run --socket absent.sock", json_lines(1, "v"));
  EXPECT_EQ(finished.status, 0);
  EXPECT_EQ(finished.out, "dry run: 1 good, 0 bad; nothing was written\n");
  EXPECT_THAT(finished.err, HasSubstr("not compared"));
}

TEST_F(Load, InputThatCannotBeUsedIsRefusedByNameBeforeThereIsAJob) {
  directory_.write("a.csv", "key,value\na,1\n");
  expect_failure("muster load a.csv absent.csv", 65, "cannot read absent.csv");
  expect_failure("muster load - --prefix /p --replace", 65, "standard input is empty");
  expect_failure("mkdir none; muster load none", 65, "none has no file");
  expect_failure("muster load -", 65, "give --format", "a=1\n");
  expect_failure("muster load a.csv --format xml", 64, "--format is");
  expect_failure("muster load a.csv --replace", 64, "--all");
  EXPECT_EQ(jobs_.list()->count, 0);
}

TEST_F(Load, ShowsProgressOnlyOnATerminal) {
  directory_.write("a.jsonl", json_lines(3, "v"));
  EXPECT_THAT(sh("muster load a.jsonl").err, Not(ContainsRegex("\r|loading")));
  EXPECT_THAT(out("script -qec 'muster load a.jsonl' /dev/null"), HasSubstr("\r\x1b[Kloading: task"));
}

TEST_F(Load, RunAgainAfterBeingKilledCarriesTheJobOn) {
  std::optional<Task> held;
  Process load = start_held_load(held);
  ASSERT_TRUE(has_done_a_task());
  load.kill();
  held.reset();
  EXPECT_EQ(out(held_command_), "j: FINISHED, 10001 written, 0 deleted, 0 bad (10001 added, 0 changed, 0 unchanged)\n");
  EXPECT_EQ(show()->job->attempts, 4) << "the plan, the held task twice, and the finished one once";
}

TEST_F(Load, InterruptCancelsTheJob) {
  std::optional<Task> held;
  Process load = start_held_load(held);
  ASSERT_TRUE(has_done_a_task());
  load.signal(SIGINT);
  EXPECT_EQ(load.wait(), 128 + SIGINT);
  EXPECT_EQ(state(), "CANCELLED user");
  EXPECT_EQ(keys_of(client_, "/p"), Lines{});
}

TEST_F(Load, ExportCutShortAnywhereIsRefused) {
  put_many(client_, "/k", 3, "v");
  out("muster export > all.jsonl");
  expect_failure("head -n -1 all.jsonl > cut.jsonl; muster load cut.jsonl", 65, "cut.jsonl is cut short");
  expect_failure("head -c 40 all.jsonl | muster load - --max-filter-ratio 1", 65, "is cut short");
  expect_failure("cat cut.jsonl all.jsonl | muster load -", 65, "is cut short");
}

TEST_F(Load, DumpMadeByTheRealEtcdctlComparesEqual) {
  const std::string url = "http://127.0.0.1:" + std::to_string(free_port());
  const std::string peer = "http://127.0.0.1:" + std::to_string(free_port());
  const Process etcd =
      start("env ETCD_UNSUPPORTED_ARCH=$(dpkg --print-architecture) etcd --data-dir etcd" +
            (" --listen-client-urls " + url) + " --advertise-client-urls " + url + " --listen-peer-urls " + peer +
            " --initial-advertise-peer-urls " + peer + " --initial-cluster default=" + peer);
  const std::string etcdctl = "ETCDCTL_API=3 etcdctl --command-timeout 30s --endpoints " + url;
  ASSERT_TRUE(soon(etcdctl + " endpoint health")) << etcd.err();
  const Values values{
      {"/a/text", "two\nlines"}, {"/a/empty", ""}, {"/größe", "\xff\0\x01"s}, {"/b", std::string(99'999, 'b')}};
  const std::string put = etcdctl + " put ";
  for (const auto& [key, value] : values) out(put + key + (value.empty() ? " ''" : ""), value);
  out(etcdctl + " put /leased v --lease $(" + etcdctl + " lease grant 600 | cut -d' ' -f2)");

  expect_failure(etcdctl + " get --prefix '' -w json --limit 2 | muster load -", 65, "\"more\": true");
  expect_failure(etcdctl + " get --prefix '' -w json --keys-only | muster load -", 65, "--keys-only");
  const Finished finished = sh(etcdctl + " get --prefix '' -w json > dump.json; muster load dump.json");
  EXPECT_THAT(finished.err, HasSubstr("keys with a lease skipped: 1"));
  EXPECT_EQ(values_of(client_), values);
}

TEST_F(Backup, ExportThenLoadGivesBackTheSameBytes) {
  std::string every_byte(256, '\0');
  std::iota(every_byte.begin(), every_byte.end(), '\0');
  const Values values{{"/binary", every_byte},     {"/empty", ""},
                      {"/json", R"({"a": 1.50})"}, {"/größe/😀", "\r\n\t\\"},
                      {"/ spaced \"key\" ", " "},  {"/nuls", std::string(1 << 20, '\0')}};
  for (const auto& [key, value] : values) ASSERT_OK(client_.put(key, value));
  ASSERT_OK(client_.register_key("/ephemeral", "v"));
  const std::string exported = out("muster export");

  const AgentProcess restored(url_, {.flags = {"--namespace", "restored"}});
  out("muster load - --socket " + restored.socket(), exported);
  EXPECT_TRUE(values_of(connect(restored)) == values);
  EXPECT_TRUE(out("muster export --socket " + restored.socket()) == exported);
}

}  // namespace
}  // namespace muster::test
