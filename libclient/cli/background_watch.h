// A watch whose start waits through an outage, while the command gets on with other things.
#pragma once

#include <optional>
#include <string>

#include "libclient/cli/client.h"

namespace muster::cli {

class BackgroundWatch {
 public:
  BackgroundWatch(Client& client, std::string path, unsigned flags, Watch::Handler handler)
      : path_(std::move(path)), flags_(flags), watch_(client, std::move(handler)) {}

  /// Call it before each Client::wait, and at `due`. Throws Failure if the watch is refused.
  void step() {
    if (started_) return;
    if (!request_ && now() >= retry_time_) {
      request_.emplace([&](const muster_options* options) { return watch_.start(path_, options); },
                       muster_options{.flags = flags_, .timeout_ms = MUSTER_FOREVER});
    }
    if (!request_ || !request_->answer()) return;
    const Request::Answer answer = *request_->answer();
    request_.reset();
    retry_time_ = now() + kRetryDelay;
    if (!answer.is_transient()) check(answer.status, answer.message.c_str());
    started_ = answer.status == MUSTER_OK;
  }

  Time due() const { return started_ || request_ ? kNever : retry_time_; }
  bool started() const { return started_; }

 private:
  static constexpr Millis kRetryDelay{500};

  std::string path_;
  unsigned flags_;
  Watch watch_;
  std::optional<Request> request_;
  Time retry_time_;
  bool started_ = false;
};

}  // namespace muster::cli
