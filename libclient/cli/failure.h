// How a command ends.
#pragma once

#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>

namespace muster::cli {

/// Scripts depend on these. A wrapped command's own status may be any number.
enum Exit : int {
  kDone = 0,
  kNo = 1,
  kUsage = 64,
  kRefused = 65,
  kUnavailable = 69,
  kSystemFault = 71,
  kUnknownOutcome = 74,
  kLockLost = 75,
  kDenied = 77,
  kCannotRun = 126,
  kNoSuchProgram = 127,
};

/// The status by which shells report death by a signal.
constexpr int signal_status(int signal) { return 128 + signal; }

/// Ends the program: `main` prints the message, if there is one, and exits with the status.
/// The message says what failed and what to do next.
class Failure : public std::runtime_error {
 public:
  Failure(int status, const std::string& message) : std::runtime_error(message), status_(status) {}

  int status() const { return status_; }

 private:
  int status_;
};

/// Passes on the result of a system call that fails only when the machine is short of something.
template <class Result>
Result must(Result result, std::string_view action) {
  if (result >= 0) return result;
  const std::string cause = std::strerror(errno);
  throw Failure(kSystemFault, "cannot " + std::string(action) + ": " + cause + "; check the limits in 'ulimit -a'");
}

}  // namespace muster::cli
