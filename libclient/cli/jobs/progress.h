// How a command shows that it is working, or says why it is waiting.
#pragma once

#include <unistd.h>

#include <cstdio>
#include <set>
#include <string>

#include "libclient/cli/clock.h"
#include "libclient/cli/io/streams.h"

namespace muster::cli {

/// A line that rewrites itself on standard error, if that is a terminal. It leaves nothing behind.
class Progress {
 public:
  static constexpr Millis kInterval{100};

  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  void clear() {
    if (due_ != Time{}) std::fputs(kWipe, stderr);
    due_ = {};
  }

  /// Calls `text` only when the line is due.
  void show(const auto& text) {
    if (!wanted_ || now() < due_) return;
    due_ = now() + kInterval;
    std::fputs((kWipe + text()).c_str(), stderr);
  }

 private:
  static constexpr const char* kWipe = "\r\x1b[K";

  bool wanted_ = isatty(STDERR_FILENO) == 1;
  Time due_;
};

/// Reports each reason for waiting once, when it has held for a while.
class WaitReason {
 public:
  static constexpr Millis kDelay{3000};
  /// How often a command that has nothing else to wake it should call `update`.
  static constexpr Millis kInterval{1000};

  /// An empty reason means that the command is not waiting.
  void update(const std::string& reason, Progress* progress = nullptr) {
    if (reason != reason_) since_ = now();
    reason_ = reason;
    if (reason.empty() || now() < since_ + kDelay || !reported_.insert(reason).second) return;
    if (progress != nullptr) progress->clear();
    report("waiting " + reason);
  }

 private:
  std::string reason_;
  Time since_;
  std::set<std::string> reported_;
};

}  // namespace muster::cli
