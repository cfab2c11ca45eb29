// The pings that renew a session's lease.
#pragma once

#include "libclient/src/session/calls.h"
#include "libclient/wire/session_messages.h"

namespace muster::client {

/// Sends a ping every T/12, with at most one in flight.
class Pinger {
 public:
  struct Listener {
    std::function<void(Time asked_at, const wire::PingReply&)> on_reply;
    std::function<void()> on_silence;  ///< A ping has had no answer for T/4.
    std::function<bool()> is_urgent;   ///< Whether the lease is short, so that pings should come faster.
  };

  Pinger(Timers& timers, Calls& calls, Duration session_timeout, Listener listener)
      : timers_(timers), calls_(calls), session_timeout_(session_timeout), listener_(std::move(listener)) {}

  /// Pings now, or as soon as the ping in flight is answered.
  void ping() {
    state_ = in_flight() ? State::kInFlightAndWantedAgain : State::kInFlight;
    if (state_ != State::kInFlight) return;
    const Time now = timers_.now();
    timer_.set(now + session_timeout_ / 4, listener_.on_silence);
    calls_.send(wire::Ping{}, {.repeat = Repeat::kNo, .needs = Gate::kSession},
                [this, now](const base::Result<wire::PingReply>& reply) {
                  if (!in_flight()) return;
                  const bool again = state_ == State::kInFlightAndWantedAgain;
                  state_ = State::kIdle;
                  if (reply) listener_.on_reply(now, *reply);
                  if (again) return ping();
                  schedule(now);
                });
  }

  /// Sets the time of the next ping, unless one is in flight.
  void schedule(Time last_sent) {
    if (in_flight()) return;
    const Duration usual = session_timeout_ / 12;
    // The agent's next heartbeat may be moments away, and a grant or the lease itself may depend on hearing of it.
    const bool urgent = listener_.is_urgent();
    urgent_interval_ = urgent ? std::clamp<Duration>(urgent_interval_ * 2, milliseconds(2), usual / 4) : Duration{};
    timer_.set(last_sent + (urgent ? urgent_interval_ : usual), [this] { ping(); });
  }

  void reset_backoff() { urgent_interval_ = {}; }
  /// Call it before the ping in flight is failed, at the end of a connection.
  void stop() {
    state_ = State::kIdle;
    timer_.cancel();
  }

  bool in_flight() const { return state_ != State::kIdle; }

 private:
  enum class State { kIdle, kInFlight, kInFlightAndWantedAgain };

  Timers& timers_;
  Calls& calls_;
  Duration session_timeout_;
  Listener listener_;
  State state_ = State::kIdle;
  Duration urgent_interval_{};
  Timer timer_{timers_};
};

}  // namespace muster::client
