// The real `muster`, typed into a real shell, against a real agent on SQLite.
#pragma once

#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>
#include <sstream>

#include "tests/support/agent_process.h"
#include "tests/support/process.h"
#include "tests/support/temp_dir.h"

namespace muster::test {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::Not;

inline std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

/// The letter that ps shows, or 0 if there is no such process.
inline char process_state(pid_t pid) {
  const std::string stat = read_file("/proc/" + std::to_string(pid) + "/stat");
  return stat.empty() ? '\0' : stat.at(stat.rfind(')') + 2);
}

inline bool is_alive(pid_t pid) { return process_state(pid) != '\0' && process_state(pid) != 'Z'; }

/// A scratch directory to run scripts in, with no agent.
class ShellTest : public testing::Test {
 protected:
  Command shell(const std::string& script, std::string input = "") const {
    return {.args = {"bash", "-c", script},
            .env = {{"PATH", std::filesystem::path(built("muster")).parent_path().string() + ':' + std::getenv("PATH") +
                                 ":/usr/sbin"},
                    {"MUSTER_SOCKET", socket_}},
            .input = std::move(input),
            .directory = directory_.path()};
  }

  Finished sh(const std::string& script, std::string input = "") const { return run(shell(script, std::move(input))); }

  /// The output of a script whose every command must succeed.
  std::string out(const std::string& script, std::string input = "") const {
    return run_checked(shell("set -eo pipefail; " + script, std::move(input)));
  }

  /// Starts one command. The process is the command itself, and not a shell.
  Process start(const std::string& command) const { return Process(shell("exec " + command)); }

  [[nodiscard]] bool soon(const std::string& script) const {
    return eventually([&] { return sh(script).status == 0; });
  }

  void expect_failure(const std::string& script, int status, const std::string& message, std::string input = "") const {
    const Finished finished = sh(script, std::move(input));
    EXPECT_EQ(finished.status, status) << script;
    EXPECT_THAT(finished.err, HasSubstr(message)) << script;
    EXPECT_EQ(finished.out, "") << script;
  }

  std::string file(std::string_view name) const { return read_file(directory_ / name); }

  /// Waits for a script to write a number, such as its pid, to a file.
  int number_in(std::string_view name) const {
    EXPECT_TRUE(eventually([&] { return file(name).ends_with('\n'); })) << name;
    return std::stoi(file(name));
  }

  TempDir directory_;
  std::string socket_ = directory_ / "absent.sock";
};

class AgentTest : public ShellTest {
 protected:
  AgentTest() { socket_ = agent_.socket(); }

  [[nodiscard]] bool queue_reaches(int length) const {
    return soon("[ $(muster locks --json | wc -l) = " + std::to_string(length) + " ]");
  }

  void evict_holder() const { out("muster evict $(muster locks --json | jq -r 'select(.held).session')"); }

  std::string database_url_ = "sqlite:" + directory_ / "muster.db";
  AgentProcess agent_{database_url_};
};

[[nodiscard]] inline bool prints(const Process& process, const std::string& text) {
  return eventually([&] { return process.out().find(text) != std::string::npos; });
}

[[nodiscard]] inline bool reports(const Process& process, const std::string& text) {
  return eventually([&] { return process.err().find(text) != std::string::npos; });
}

}  // namespace muster::test
