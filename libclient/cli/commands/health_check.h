// The health check of `register --check` and `elect --check`.
#pragma once

#include <optional>
#include <string>

#include "libclient/cli/process/child.h"

namespace muster::cli {

inline constexpr Option kCheckIntervalOption{"--check-interval", "D",
                                             "The time from the start of one check to the next (default: 2s)"};
inline constexpr Option kCheckTimeoutOption{"--check-timeout", "D",
                                            "Kill a check after D, and count it as failed (default: 5s)"};

struct CheckRules {
  /// Nothing if there is no --check.
  static std::optional<CheckRules> from(const Arguments& arguments);

  std::string shell_line;
  Millis interval;
  Millis timeout;
  std::int64_t rise;
  std::int64_t fall;
  /// For this long from the start, and until the check first passes, it does not count as failing.
  Millis start_period{};
};

/// Runs a check again and again, one at a time. It does not pass until the first --rise checks have.
class HealthCheck {
 public:
  /// `consequence` ends the message that the check is failing.
  HealthCheck(CheckRules rules, std::string_view consequence, Client& client, Signals& signals);

  bool passing() const { return health_ == Health::kPassing; }
  bool failing() const { return health_ == Health::kFailing; }

  /// Call `step` when `fd` is readable or at `due`.
  int fd() const { return running_ ? running_->fd() : -1; }
  Time due() const { return running_ ? kNever : next_start_; }
  void step();

 private:
  enum class Health { kUnknown, kPassing, kFailing };

  void count(const Outcome& outcome);

  CheckRules rules_;
  std::string_view consequence_;
  Client& client_;
  Signals& signals_;
  Descriptor null_device_;
  std::optional<Child> running_;
  Time next_start_ = now();
  Time start_period_end_ = now() + rules_.start_period;
  Health health_ = Health::kUnknown;
  std::int64_t passes_ = 0;    ///< In a row.
  std::int64_t failures_ = 0;  ///< In a row.
};

}  // namespace muster::cli
