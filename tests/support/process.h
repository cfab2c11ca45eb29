// Child processes that cannot outlive the test.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/eventually.h"
#include "tests/support/socket.h"

namespace muster::test {

struct User {
  uid_t uid = 0;
  gid_t gid = 0;
};

/// `nobody` if the test runs as root; otherwise none, since only root can change user.
std::optional<User> unprivileged_user();

struct Command {
  std::vector<std::string> args;           ///< The first is the program, looked up in $PATH.
  std::map<std::string, std::string> env;  ///< Added to the test's own, less its MUSTER_* variables.
  std::string input;                       ///< All of standard input.
  bool interactive = false;                ///< Whether standard input stays open for `write` instead.
  std::optional<User> user;
  std::string directory;
};

/// A running program. Its output is kept in memory files, so it never waits for a reader. The destructor kills it and
/// its descendants, and the kernel kills it if the test dies.
class Process {
 public:
  explicit Process(const Command& command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() { kill(); }

  pid_t pid() const { return pid_; }
  std::vector<pid_t> family() const;  ///< The process, and then its descendants.
  std::string out() const;            ///< So far.
  std::string err() const;

  void write(std::string_view input) const { send_all(input_, input); }
  void close_input() { input_ = {}; }

  /// To the process alone.
  void signal(int number) const;
  // To the process and its descendants. Each returns when it has taken effect on the process.
  void freeze() const;
  void thaw() const;
  void kill();

  /// The exit status, or 128 plus the signal that ended it; nothing if it still runs at the deadline.
  std::optional<int> wait(std::chrono::milliseconds deadline = kPatience);
  bool running() { return !wait(std::chrono::milliseconds(0)); }

 private:
  pid_t pid_ = 0;
  std::optional<int> status_;
  Descriptor input_;
  Descriptor out_;
  Descriptor err_;
};

struct Finished {
  int status = 0;
  std::string out;
  std::string err;
};

/// Runs a program to its end, and throws if that does not come by the deadline.
Finished run(const Command& command, std::chrono::milliseconds deadline = kPatience);

/// The same, but it also throws unless the status is 0. Gives standard output.
std::string run_checked(const Command& command, std::chrono::milliseconds deadline = kPatience);

/// The path of a program that this build made, or that is in $MUSTER_TEST_BIN.
std::string built(std::string_view program);

}  // namespace muster::test
