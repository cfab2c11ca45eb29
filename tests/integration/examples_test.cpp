// Runs the programs in libclient/examples.
#include <csignal>
#include <set>

#include "tests/integration/registry.h"

namespace muster::test {
namespace {

class Examples : public Registry {
 protected:
  static Command on(const AgentProcess& agent, Lines args) {
    return {.args = std::move(args), .env = {{"MUSTER_SOCKET", agent.socket()}}, .interactive = true};
  }

  static testing::AssertionResult prints(const Process& process, const std::string& text) {
    if (eventually([&] { return process.out().find(text) != std::string::npos; })) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "no '" << text << "' in:\n" << process.out() << process.err();
  }

  /// Whether the scheduler's shards come to be spread over exactly these workers.
  bool shards_go_to(const std::set<std::string>& workers) const {
    return eventually([&] {
      std::set<std::string> owners;
      client_.list("/scheduler/shards", [&](const muster_entry& entry) { owners.insert(entry.value.data); });
      return owners == workers;
    });
  }
};

TEST_F(Examples, ServiceRegistersFollowsItsPeersAndTakesItsTurn) {
  Process first(on(agent_, {built("example_service"), "a", "10.0.0.1"}));
  ASSERT_TRUE(prints(first, "leading"));
  const Process second(on(agent_, {built("example_service"), "b", "10.0.0.2"}));
  EXPECT_TRUE(prints(first, "add /services/web/b 10.0.0.2"));
  EXPECT_TRUE(prints(second, "snapshot /services/web/a 10.0.0.1"));
  EXPECT_THAT(second.out(), Not(HasSubstr("leading")));
  first.write("\n");
  EXPECT_EQ(first.wait(), 0);
  EXPECT_TRUE(prints(second, "delete /services/web/a"));
  EXPECT_TRUE(prints(second, "leading"));
}

TEST_F(Examples, SchedulerRidesOutKillsFreezesAndRestarts) {
  // With a timeout of an hour, only the closing of its socket can tell of a killed process.
  const auto start = [](const AgentProcess& agent, const char* role, const char* name, milliseconds timeout = 1h) {
    return Process(on(agent, {built("example_scheduler"), role, name, std::to_string(timeout.count())}));
  };
  Process leader = start(agent_, "master", "m1");
  ASSERT_TRUE(prints(leader, "leading"));
  const std::int64_t first_token = client_.leader("/scheduler/leader").or_throw()->leader->entry.revision;
  const Process standby = start(far_agent(), "master", "m2");
  Process killed = start(far_agent(), "worker", "w1");
  const Process steady = start(far_agent(), "worker", "w2");
  const Process frozen = start(agent_, "worker", "w3", kShortSession);
  ASSERT_TRUE(shards_go_to({"w1", "w2", "w3"}));
  ASSERT_TRUE(queue_reaches(client_, "/scheduler/leader", 2));

  killed.kill();
  EXPECT_TRUE(prints(leader, "worker w1 left"));
  EXPECT_TRUE(shards_go_to({"w2", "w3"}));

  far_agent().restart();
  EXPECT_TRUE(prints(steady, "reconnected"));
  EXPECT_TRUE(prints(standby, "reconnected"));
  EXPECT_THAT(standby.out(), Not(HasSubstr("leading")));

  leader.kill();
  const Process reborn = start(agent_, "master", "m1");
  EXPECT_TRUE(prints(standby, "leading"));
  EXPECT_GT(client_.leader("/scheduler/leader").or_throw()->leader->entry.revision, first_token);

  frozen.freeze();
  EXPECT_TRUE(prints(standby, "worker w3 left"));
  EXPECT_TRUE(shards_go_to({"w2"}));
  EXPECT_TRUE(prints(steady, "running shard 5"));
  EXPECT_THAT(standby.out(), Not(testing::ContainsRegex("w2 left|deposed|disconnected")));
  EXPECT_THAT(reborn.out(), Not(HasSubstr("leading")));
}

TEST_F(Examples, ALibuvLoopDrivesTheLibraryWithNoThread) {
  Process loop(on(agent_, {built("example_uv_loop"), "a"}));
  ASSERT_TRUE(prints(loop, "register: done"));
  agent_.restart();
  ASSERT_OK(client_.put("/services/web/b", ""));
  EXPECT_TRUE(prints(loop, "add /services/web/b"));
  EXPECT_TRUE(prints(loop, "reconnected"));
  EXPECT_THAT(read_file("/proc/" + std::to_string(loop.pid()) + "/status"), HasSubstr("Threads:\t1\n"));
  loop.signal(SIGTERM);
  EXPECT_EQ(loop.wait(), 0);
  EXPECT_EQ(keys_of(client_, "/"), Lines{"/services/web/b"});
}

TEST_F(Examples, CountersInCxxLoseNoIncrement) {
  Process near(on(agent_, {built("example_counter"), "20"}));
  Process far(on(far_agent(), {built("example_counter"), "20"}));
  EXPECT_EQ(near.wait(), 0) << near.err();
  EXPECT_EQ(far.wait(), 0) << far.err();
  EXPECT_EQ(client_.get("/counter").value(), "40");
}

TEST_F(Examples, TheAgentConformsToTheProtocolAsPythonReadsIt) {
  const Finished finished =
      run(on(agent_, {MUSTER_PYTHON, "-B", MUSTER_SOURCE_DIR "/tests/integration/conformance_test.py"}));
  EXPECT_EQ(finished.status, 0) << finished.err;
}

}  // namespace
}  // namespace muster::test
