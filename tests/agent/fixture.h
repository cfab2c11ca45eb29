// Runs muster-agent as an operator would.
#pragma once

#include <gmock/gmock.h>

#include "tests/support/agent_process.h"
#include "tests/support/raw_client.h"

namespace muster::test {

using testing::HasSubstr;
using testing::Not;

class AgentTest : public testing::Test {
 protected:
  using Words = std::vector<std::string>;
  using Variables = std::map<std::string, std::string>;

  Command command(Words args, Variables env = {}) const {
    args.insert(args.begin(), built("muster-agent"));
    env.emplace("XDG_STATE_HOME", directory_ / "state");
    return {std::move(args), std::move(env)};
  }

  /// Expects the exit status, and nothing on standard output. Gives the message.
  std::string refusal(Words args, int status = 64, Variables env = {}) const {
    const Finished finished = run(command(std::move(args), std::move(env)));
    EXPECT_EQ(finished.status, status) << finished.err;
    EXPECT_EQ(finished.out, "");
    return finished.err;
  }

  static Finished muster(const std::string& socket, Words args, std::optional<User> user = {}) {
    args.insert(args.begin(), {built("muster"), "--socket", socket, "--timeout", "30s"});
    return run({.args = std::move(args), .user = user, .directory = "/"});
  }

  [[nodiscard]] static bool logs(const AgentProcess& agent, const std::string& text) {
    return eventually([&] { return agent.log().find(text) != std::string::npos; });
  }

  TempDir directory_;
  std::string url_ = "sqlite:" + directory_ / "muster.db";
};

}  // namespace muster::test
