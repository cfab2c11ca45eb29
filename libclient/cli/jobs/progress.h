// A line that rewrites itself.
#pragma once

#include <unistd.h>

#include <cstdio>
#include <string>

#include "libclient/cli/clock.h"

namespace muster::cli {

/// On standard error, and only if that is a terminal. It leaves nothing behind.
class Progress {
 public:
  static constexpr Millis kInterval{100};

  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (due_ != Time{}) std::fputs(kWipe, stderr);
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

}  // namespace muster::cli
