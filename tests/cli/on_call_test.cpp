// What an operator asks of a lock that is stuck, or that was lost.
#include "tests/cli/fixture.h"

namespace muster::test {
namespace {

class OnCall : public AgentTest {
 protected:
  /// For each contender that has left `/l` or is still there: its name, whether it held, and the cause.
  std::string turns() const {
    return out(R"x(muster history --locks /l --json | jq -r '"\(.name):\(.held):\(.cause)"' | xargs)x");
  }
  [[nodiscard]] bool holder_is(const std::string& condition) const {
    return soon("muster locks /l --json | jq -e 'select(.held) | " + condition + "'");
  }

  std::string user_ = lines_of(out("id -un")).at(0);
};

TEST_F(OnCall, AWrappedCommandGivesItsNameAndNoOtherArgument) {
  directory_.write("backup.sh", "muster locks --json | jq -r '.name + \" \" + .user'");
  EXPECT_EQ(out("muster lock /l -- sh ./backup.sh secret"), "backup.sh " + user_ + "\n");
  EXPECT_EQ(out("muster lock /l -- /bin/sh -c '. ./backup.sh'"), "sh " + user_ + "\n");
  EXPECT_EQ(out("muster lock /l --name mine -- sh backup.sh"), "mine " + user_ + "\n");
  EXPECT_EQ(out("cp backup.sh $'a\\tb'; muster lock /l -- sh $'a\\tb'"), "muster " + user_ + "\n");
}

TEST_F(OnCall, TheHistoryOfALockSaysHowEachTurnEnded) {
  out("muster lock /l --name done -- true; muster lock /l/below -- true; muster lock /lx -- true; muster put /l key");
  out("muster lock /l --name killed -- sh -c 'kill -9 $(muster locks --json | jq .pid); sleep 60' || true");
  const Process frozen = start("muster lock /l --name frozen --session-timeout 6s");
  ASSERT_TRUE(prints(frozen, "\n"));
  EXPECT_EQ(sh("muster lock /l --name impatient -w 100ms").status, 1);
  frozen.freeze();
  const Process heir = start("muster lock /l --name heir");
  ASSERT_TRUE(prints(heir, "\n"));
  const Process waiter = start("muster lock /l --name waiter");
  ASSERT_TRUE(queue_reaches(2));

  EXPECT_EQ(turns(),
            "done:true:released true:true:released killed:true:exited impatient:false:released frozen:true:expired "
            "heir:true:null waiter:false:null\n");
  EXPECT_EQ(out("muster history --locks --json | jq 'select(.name == \"frozen\").token'"), frozen.out());
  // The heir was granted the lock by the very commit that ended the frozen holder.
  EXPECT_EQ(out("muster history --locks --json | jq 'select(.name == \"frozen\").ended_ms'"),
            out("muster history --locks --json | jq 'select(.name == \"heir\").granted_ms'"));
  const std::string table = out("muster history --locks /l");
  EXPECT_THAT(table, ContainsRegex("Z +[0-9]+m?s +- +[0-9]+ +impatient +" + user_ + " [^\n]* gave up\n"));
  EXPECT_THAT(table, ContainsRegex("Z +0ms +[0-9]+s +[0-9]+ +frozen [^\n]* expired\n"));
  EXPECT_THAT(table, ContainsRegex("still holds\n.*still waits\n"));
  EXPECT_THAT(agent_.log(), ContainsRegex("of frozen [^\n]* ended: expired; keys: 0, locks: 1, among them '/l'"));
  EXPECT_THAT(agent_.log(), Not(HasSubstr("of killed")));
  frozen.thaw();
  EXPECT_TRUE(reports(frozen, "expired"));
}

TEST_F(OnCall, AGrantThatTheAgentDidNotSeeIsNotGuessed) {
  Process holder = start("muster lock /l --name first");
  ASSERT_TRUE(prints(holder, "\n"));
  Process second = start("muster lock /l --name second");
  ASSERT_TRUE(queue_reaches(2));
  holder.signal(SIGTERM);
  ASSERT_TRUE(prints(second, "\n"));
  // A new agent starts from the checkpoint. Once that is past the grant, nothing tells it when the grant was.
  directory_.write("checkpoint.py", R"(import sqlite3
print(sqlite3.connect("muster.db").execute("SELECT author FROM muster_record").fetchall()))");
  ASSERT_TRUE(soon("python3 checkpoint.py | grep second | grep -v first"));
  agent_.restart();
  EXPECT_THAT(out("muster history --locks"), ContainsRegex("Z +\\? +\\? +[0-9]+ +second [^\n]* still holds"));
  ASSERT_TRUE(soon("muster sessions --json | jq -e --arg now $(muster status --json | jq -r .agent) '.agent == $now'"));
  second.signal(SIGTERM);
  ASSERT_EQ(second.wait(), 0);
  EXPECT_THAT(out("muster history --locks"), ContainsRegex("Z +\\? +\\? +[0-9]+ +second [^\n]* released"));
}

TEST_F(OnCall, AnEvictionHasTheSameCauseEverywhere) {
  Process holder = start("muster lock /l --name stuck -- sh -c 'echo up; exec sleep 60'");
  ASSERT_TRUE(prints(holder, "up"));
  const Process waiter = start("muster lock /l --name next");
  ASSERT_TRUE(queue_reaches(2));
  const Finished evicted = sh("muster evict --lock /l --name pager");
  EXPECT_EQ(evicted.status, 0);
  EXPECT_THAT(evicted.err,
              ContainsRegex("evicted stuck \\(user " + user_ + ".*\n.*the lock (has passed|passes) to next"));

  EXPECT_EQ(holder.wait(), 75);
  ASSERT_TRUE(prints(waiter, "\n"));
  const std::string cause = "evicted by pager (user " + user_;
  EXPECT_THAT(holder.err(), HasSubstr(cause));
  EXPECT_THAT(agent_.log(), HasSubstr(cause));
  EXPECT_THAT(out("muster history --locks"), HasSubstr("evicted by " + user_ + " on "));
  EXPECT_EQ(out("muster history --locks --json | jq -r '.by.name // empty'"), "pager\n");
}

TEST_F(OnCall, TheDeleteOfAnEphemeralKeySaysWhy) {
  Process service = start("muster register /s v");
  ASSERT_TRUE(soon("muster exists /s"));
  out("muster evict --name pager $(muster get /s --json | jq -r .session)");
  ASSERT_TRUE(soon("[ $(muster history /s --json | wc -l) = 3 ]"));
  EXPECT_TRUE(reports(service, "went with its session: evicted by " + user_));
  out("muster del /s");
  ASSERT_TRUE(soon("muster exists /s"));
  service.kill();
  ASSERT_TRUE(soon("! muster exists /s"));
  EXPECT_EQ(out("muster history /s --json | jq -c 'select(.type == \"delete\") | [.cause, .by.name]'"),
            "[\"evicted\",\"pager\"]\n[null,null]\n[\"exited\",null]\n");
}

TEST_F(OnCall, AFrozenHolderIsSilentOnEveryHostUntilItWakes) {
  const AgentProcess other(database_url_);
  const Process holder = start("muster lock /l --session-timeout 16s --socket " + other.socket());
  ASSERT_TRUE(prints(holder, "\n"));
  EXPECT_THAT(out("muster locks"), Not(HasSubstr("silent")));
  holder.freeze();
  ASSERT_TRUE(holder_is(".silent_ms >= 4000 and .silent_ms + .ends_in_ms == 16000"));
  EXPECT_THAT(out("muster locks"), ContainsRegex("held .* silent for [0-9]+s, expires in [0-9]+m?s\n"));
  EXPECT_THAT(out("muster sessions"), ContainsRegex("\n[0-9a-f]{16}  silent "));
  holder.thaw();
  EXPECT_TRUE(holder_is(".silent_ms == 0 and .ends_in_ms == 0"));
}

TEST_F(OnCall, TheHolderOnADeadHostIsSilentAndItsEvictionSaysHowLongToWait) {
  AgentProcess other(database_url_);
  const Process holder = start("muster lock /l --session-timeout 10m --socket " + other.socket());
  ASSERT_TRUE(prints(holder, "\n"));
  other.kill();
  ASSERT_TRUE(holder_is(".silent_ms > 3000 and .ends_in_ms > 500000 and .ends_in_ms < 600000"));
  EXPECT_THAT(sh("muster evict --lock /l").err,
              ContainsRegex("silent for [0-9]+s, so the lock will be free in about 9m"));
  EXPECT_THAT(out("muster locks"), ContainsRegex("evicted, silent for [0-9]+s, ends within 9m"));
}

TEST_F(OnCall, EvictingByLockNeedsExactlyOneHolder) {
  const Process below = start("muster lock /l/below");
  const Process one = start("muster lock /two --limit 2");
  const Process two = start("muster lock /two --limit 2");
  ASSERT_TRUE(queue_reaches(3));
  expect_failure("muster evict --lock /l", 1, "nobody holds the lock '/l'");
  expect_failure("muster evict --lock /two", 65, "has 2 holders");
  expect_failure("muster evict", 64, "either SESSION or --lock");
  expect_failure("muster evict --lock /l 00000000000000ab", 64, "either SESSION or --lock");
  EXPECT_EQ(out("muster sessions --json | jq .evicted | uniq"), "false\n");
}

}  // namespace
}  // namespace muster::test
