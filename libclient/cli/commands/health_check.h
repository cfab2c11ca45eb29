// `register --check`.
#pragma once

#include <optional>
#include <string>

#include "libclient/cli/process/child.h"

namespace muster::cli {

struct CheckRules {
  /// Nothing if there is no --check.
  static std::optional<CheckRules> from(const Arguments& arguments);

  std::string shell_line;
  Millis interval;
  Millis timeout;
  std::int64_t rise;
  std::int64_t fall;
};

/// Runs a check again and again, one at a time. It starts out failing.
class HealthCheck {
 public:
  HealthCheck(CheckRules rules, Client& client, Signals& signals);

  bool passing() const { return passing_; }

  /// Call `step` when `fd` is readable or at `due`.
  int fd() const { return running_ ? running_->fd() : -1; }
  Time due() const { return running_ ? kNever : next_start_; }
  void step();

 private:
  void count(const Outcome& outcome);

  CheckRules rules_;
  Client& client_;
  Signals& signals_;
  Descriptor null_device_;
  std::optional<Child> running_;
  Time next_start_ = now();
  bool passing_ = false;
  bool failure_reported_ = false;
  std::int64_t passes_ = 0;    ///< In a row.
  std::int64_t failures_ = 0;  ///< In a row.
};

}  // namespace muster::cli
