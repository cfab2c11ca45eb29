// Access rules, on the uid and gid that the kernel reports. As root the guest is `nobody`. An ordinary user cannot
// change uid, and so is its own guest, while the owner comes in through a second agent that has no rules.
#include <unistd.h>

#include <csignal>

#include "tests/agent/fixture.h"

namespace muster::test {
namespace {

constexpr int kDenied = 77;

/// The parameter says whether the rules name the guest by "uid" or by "gid".
class AccessRules : public AgentTest, public testing::WithParamInterface<std::string> {
 protected:
  std::string rule(const std::string& path, const std::string& access, unsigned id_offset = 0) const {
    const User user = guest_.value_or(User{getuid(), getgid()});
    const unsigned id = (GetParam() == "uid" ? user.uid : user.gid) + id_offset;
    return "[[rule]]\n" + GetParam() + " = " + std::to_string(id) + "\npath = '" + path + "'\naccess = '" + access +
           "'\n";
  }

  void reload(const std::string& rules, const std::string& logged) {
    directory_.write("agent.toml", rules);
    guarded_.process().signal(SIGHUP);
    ASSERT_TRUE(logs(guarded_, logged));
  }

  Finished guest(Words args) const { return muster(guarded_.socket(), std::move(args), guest_); }
  std::string owner(Words args) const {
    const Finished finished = muster(open_.socket(), std::move(args));
    EXPECT_EQ(finished.status, 0) << finished.err;
    return finished.out;
  }

  Command lasting(const AgentProcess& agent, Words args) const {
    args.insert(args.begin(), {built("muster"), "--socket", agent.socket(), "--timeout", "30s"});
    return {.args = std::move(args), .user = guest_, .directory = "/"};
  }

  std::string session_with(const std::string& key) const {
    EXPECT_TRUE(eventually([&] { return muster(open_.socket(), {"exists", key}).status == 0; }));
    return run_checked({.args = {"jq", "-j", ".session"}, .input = owner({"get", key, "--json"})});
  }

  // The guest's uid and gid differ, so that a rule for one cannot pass for the other.
  std::optional<User> guest_ = unprivileged_user() ? std::optional(User{unprivileged_user()->uid, 4242}) : std::nullopt;
  std::string config_ = directory_.write("agent.toml", rule("/public", "read") + rule("/app", "write") +
                                                           rule("/app/own", "admin") + rule("/", "admin", 100'000));
  AgentProcess open_{url_, {.flags = {"--socket-mode=0666"}}};
  AgentProcess guarded_{url_, {.flags = {"--socket-mode=0666", "--config", config_}}};
};

TEST_P(AccessRules, NothingOutsideThemCanBeReadListedWatchedWrittenOrLocked) {
  for (const char* key : {"/secret/key", "/application", "/public/key"}) owner({"put", key, "hidden"});
  const std::vector<Words> refused{{"get", "/secret/key"},
                                   {"get", "/secret/key", "--cached"},
                                   {"exists", "/secret/none"},
                                   {"get", "/application"},
                                   {"ls", "/"},
                                   {"ls", "/secret", "-r"},
                                   {"export"},
                                   {"watch", "/secret"},
                                   {"watch", "/", "--snapshot"},
                                   {"history", "/secret"},
                                   {"put", "/secret/key", "x"},
                                   {"put", "/public/key", "x"},
                                   {"del", "/public/key"},
                                   {"del", "/", "-r", "--all"},
                                   {"register", "/public/new", "x"},
                                   {"lock", "/secret/lock"},
                                   {"lock", "/public/lock"},
                                   {"elect", "/secret/lock", "x"},
                                   {"leader", "/secret/lock"},
                                   {"leader", "/secret/lock", "--follow"},
                                   {"locks"},
                                   {"sessions"},
                                   {"agents"},
                                   {"put", "/app/key", "x", "--if-lock", "/secret/lock", "--token", "1"}};
  for (const Words& args : refused) {
    const Finished finished = guest(args);
    EXPECT_EQ(finished.status, kDenied) << testing::PrintToString(args) << finished.err;
    EXPECT_EQ(finished.out, "");
    EXPECT_THAT(finished.err, HasSubstr("no rule"));
  }
  EXPECT_EQ(owner({"ls", "/", "-r"}), "/application\n/public/key\n/secret/key\n");
}

TEST_P(AccessRules, AllInsideThemWorks) {
  owner({"put", "/public/key", "shown"});
  EXPECT_EQ(guest({"get", "/public/key"}).out, "shown");
  const std::vector<Words> allowed{{"status"},
                                   {"ls", "/public"},
                                   {"history", "/public"},
                                   {"put", "app//key", "x"},
                                   {"get", "/app/key"},
                                   {"lock", "/app/lock", "--", "true"},
                                   {"register", "/app/me", "x", "--", "true"},
                                   {"del", "/app", "-r"}};
  for (const Words& args : allowed) EXPECT_EQ(guest(args).status, 0) << testing::PrintToString(args);
}

TEST_P(AccessRules, EvictingTakesAdminAccessToAllThatTheSessionHas) {
  const Process outside(lasting(open_, {"register", "/app/other", "x"}));
  const Process inside(lasting(open_, {"register", "/app/own/member", "x"}));
  const std::string spared = session_with("/app/other");
  const std::string evicted = session_with("/app/own/member");
  EXPECT_EQ(guest({"evict", spared}).status, kDenied);
  EXPECT_EQ(guest({"evict", evicted}).status, 0);
  EXPECT_TRUE(eventually([&] { return owner({"sessions"}).find(evicted) == std::string::npos; }));
  EXPECT_EQ(session_with("/app/other"), spared);
}

TEST_P(AccessRules, SighupReloadsThemAndEndsWatchesThatTheyNoLongerAllow) {
  owner({"put", "/public/key", "before"});
  Process watcher(lasting(guarded_, {"watch", "/public", "--snapshot"}));
  ASSERT_TRUE(eventually([&] { return watcher.out().find("before") != std::string::npos; }));
  reload(rule("/secret", "write"), "1 access rules are in force");
  owner({"put", "/public/key", "after"});
  EXPECT_EQ(watcher.wait(), kDenied);
  EXPECT_THAT(watcher.out(), Not(HasSubstr("after")));
  EXPECT_EQ(guest({"get", "/public/key"}).status, kDenied);
  EXPECT_EQ(guest({"put", "/secret/key", "x"}).status, 0);
}

TEST_P(AccessRules, ABrokenOrEmptiedFileLeavesThemInForce) {
  reload("[[rule]]\nuid =", "stay as they were: " + config_);
  reload("", "the file has none");
  EXPECT_EQ(guest({"put", "/secret/key", "x"}).status, kDenied);
  EXPECT_EQ(guest({"put", "/app/key", "x"}).status, 0);
}

INSTANTIATE_TEST_SUITE_P(By, AccessRules, testing::Values("uid", "gid"), [](const auto& named) { return named.param; });

}  // namespace
}  // namespace muster::test
