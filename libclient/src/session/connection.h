// The state of the connection to the agent: whether it is usable, when to try again, and its incoming frames.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "libclient/base/limits.h"
#include "libclient/src/session/time.h"
#include "libclient/wire/envelope.h"

namespace muster::client {

class Connection {
 public:
  enum class State {
    kClosed,
    kOpen,
    kGoodbye,        ///< The agent has said goodbye, and is about to close it.
    kProtocolError,  ///< The peer sent something that is not a frame. Further input is discarded.
  };

  // An outage of T/2 must lose nothing. The ages of the last heartbeat and ping, and a holder's time to stop, leave
  // T/12 for reconnecting, so tries are at most half of that apart.
  Connection(Duration session_timeout, Time now)
      : longest_backoff_(std::min<Duration>(std::chrono::seconds(1), session_timeout / 24)), retry_at_(now) {}

  State state() const { return state_; }
  /// When to connect next, if it is closed.
  Time retry_at() const { return retry_at_; }

  void opened() { state_ = State::kOpen; }
  void said_goodbye() { state_ = State::kGoodbye; }
  /// The connection ended, or could not be made. Each call doubles the delay before the next try.
  void closed(Time now) {
    state_ = State::kClosed;
    partial_frame_.clear();
    backoff_ = std::clamp<Duration>(backoff_ * 2, milliseconds(2), longest_backoff_);
    retry_at_ = now + backoff_;
  }

  void reset_backoff() { backoff_ = {}; }

  /// Passes each complete frame to `on_frame`, and keeps the rest. Returns what is wrong, at the first protocol error.
  std::optional<std::string> receive(std::string_view bytes,
                                     const std::function<void(const wire::Envelope&)>& on_frame) {
    if (state_ == State::kProtocolError) return std::nullopt;
    bytes = partial_frame_.append(bytes);
    for (;;) {
      const base::Parser::Parsed parsed = parser_.parse(bytes);
      if (parsed.state == base::Parser::State::kIncomplete) break;
      const auto frame = parsed.value != nullptr ? wire::open_envelope(*parsed.value) : std::nullopt;
      if (!frame) {
        state_ = State::kProtocolError;
        return parsed.problem.empty() ? "the message is not MessagePack-RPC" : std::string(parsed.problem);
      }
      on_frame(*frame);
      bytes.remove_prefix(parsed.size);
    }
    // A new string, unlike erasing, frees the memory that a large frame took.
    if (bytes.size() != partial_frame_.size()) std::string(bytes).swap(partial_frame_);
    return std::nullopt;
  }

 private:
  Duration longest_backoff_;
  Duration backoff_{};
  Time retry_at_;
  State state_ = State::kClosed;
  std::string partial_frame_;
  base::Parser parser_{base::kMaxReplyBytes, base::kMaxReplyValues};
};

}  // namespace muster::client
