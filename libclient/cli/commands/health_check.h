// The health check of `register --check`.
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

/// Runs a check again and again, one at a time. It does not pass until the first --rise checks have.
class HealthCheck {
 public:
  HealthCheck(CheckRules rules, Client& client, Signals& signals);

  bool passing() const { return health_ == Health::kPassing; }

  /// Call `step` when `fd` is readable or at `due`.
  int fd() const { return running_ ? running_->fd() : -1; }
  Time due() const { return running_ ? kNever : next_start_; }
  void step();

 private:
  enum class Health { kUnknown, kPassing, kFailing };

  void count(const Outcome& outcome);

  CheckRules rules_;
  Client& client_;
  Signals& signals_;
  Descriptor null_device_;
  std::optional<Child> running_;
  Time next_start_ = now();
  Health health_ = Health::kUnknown;
  std::int64_t passes_ = 0;    ///< In a row.
  std::int64_t failures_ = 0;  ///< In a row.
};

}  // namespace muster::cli
