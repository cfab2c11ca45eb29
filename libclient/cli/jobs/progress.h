// How a command shows that it is working, or says why it is waiting.
#pragma once

#include <unistd.h>

#include <cstdio>
#include <string>

#include "libclient/cli/clock.h"
#include "libclient/cli/wait_notice.h"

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

  bool wanted() const { return wanted_; }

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

/// A WaitNotice for a wait whose reason changes. An empty reason means that there is nothing to say.
class WaitReason {
 public:
  void update(const std::string& reason) {
    if (reason == reason_) return;
    reason_ = reason;
    notice_.reset();
    if (!reason.empty()) notice_.emplace("waiting " + reason);
  }

 private:
  std::string reason_;
  std::optional<WaitNotice> notice_;
};

}  // namespace muster::cli
