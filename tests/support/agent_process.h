// The real agent.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/process.h"
#include "tests/support/temp_dir.h"

namespace muster::test {

struct AgentOptions {
  std::vector<std::string> flags;
  std::map<std::string, std::string> env;
  bool wait = true;  ///< Whether each start waits until the agent is ready, and throws if it never is.
};

/// The muster-agent of this build, on a socket of its own that it keeps across restarts.
class AgentProcess {
 public:
  explicit AgentProcess(std::string database_url, AgentOptions options = {});

  const std::string& socket() const { return socket_; }
  Process& process() { return *process_; }
  /// What all its runs have written.
  std::string log() const { return earlier_log_ + process_->out() + process_->err(); }

  /// What `status` says now.
  bool ready() const;
  void wait_until_ready();

  void start();
  int stop();  ///< With SIGTERM. Gives the exit status.
  void restart();
  void kill() { process_->kill(); }
  void freeze() { process_->freeze(); }
  void thaw() { process_->thaw(); }

 private:
  std::string url_;
  AgentOptions options_;
  TempDir directory_;
  std::string socket_ = directory_ / "agent.sock";
  std::string earlier_log_;
  std::optional<Process> process_;
};

}  // namespace muster::test
