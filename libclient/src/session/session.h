// The client's side of the protocol, with no I/O, thread, clock or randomness.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "libclient/base/path.h"
#include "libclient/src/session/calls.h"
#include "libclient/src/session/connection.h"
#include "libclient/src/session/identity.h"
#include "libclient/src/session/jobs.h"
#include "libclient/src/session/lease.h"
#include "libclient/src/session/listings.h"
#include "libclient/src/session/locks.h"
#include "libclient/src/session/once_per.h"
#include "libclient/src/session/pinger.h"
#include "libclient/src/session/registrations.h"
#include "libclient/src/session/tasks.h"
#include "libclient/src/session/watches.h"
#include "libclient/wire/session_messages.h"

namespace muster::client {

enum class State { kConnecting, kConnected, kSuspended, kReconnected, kDisconnected };

struct Settings {
  std::string name;
  std::string address;  ///< Where the agent is, for messages.
  milliseconds session_timeout = base::kDefaultSessionTimeout;
  bool restore = true;
  std::function<void(State)> on_state = [](State /*state*/) {};
};

/// Keeps one session alive across connections, and replaces it when it ends.
///
/// Its driver tells it the time with advance(), before each request and at wake_at(); connects when
/// wants_connection(); writes output(); and passes on what it reads. Callbacks run inside these calls. They may make
/// requests and use locks() and watches(), but must not drive the session.
class Session {
 public:
  Session(Settings settings, Time now);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // Driving

  void advance(Time now);
  Time wake_at() const;

  bool wants_connection() const { return timers_.now() >= connect_at(); }
  void connected();
  void connect_failed(std::string_view reason);
  /// The agent closed the connection, or the driver did because wants_hangup().
  void connection_ended(Time now);
  /// True once the agent has broken the protocol and every lost lock has been released. The driver must not close the
  /// connection at any other time, because that would end a live session.
  bool wants_hangup() const {
    return connection_.state() == Connection::State::kProtocolError && !locks_.any_stopping();
  }

  void receive(std::string_view bytes, Time now);
  std::string_view output() const { return calls_.output(); }
  void wrote(std::size_t size) { calls_.wrote(size); }

  // Requests

  /// Sends a request that has passed check(). Locks, watches, jobs and tasks have calls of their own.
  template <class Request, class Completion>
  void submit(Request request, Time deadline, Completion done) {
    if constexpr (requires { request.conditions; }) {
      registrations_.write(std::move(request), deadline, std::move(done));
    } else if constexpr (std::same_as<typename Request::Reply, wire::Page>) {
      listings_.list(std::move(request), deadline, std::move(done));
    } else {
      const Policy policy{.deadline = deadline, .needs = gate_for(request)};
      calls_.send(std::move(request), policy, std::move(done));
    }
  }

  Locks& locks() { return locks_; }
  Watches& watches() { return watches_; }
  Registrations& registrations() { return registrations_; }
  Jobs& jobs() { return jobs_; }
  Tasks& tasks() { return tasks_; }
  std::shared_ptr<OncePer> once_per(const std::string& lock) {
    return std::make_shared<OncePer>(timers_, calls_, lock);
  }

  /// Gives up every lock and ends the session. `done` is called when nothing is left to wait for.
  void end(Time deadline, const std::function<void()>& done);
  /// Completes every open request. Nothing is sent afterwards.
  void stop();

  // What it knows

  Time now() const { return timers_.now(); }
  State state() const { return state_; }
  base::SessionId id() const { return identity_.id; }
  const Lease& lease() const { return lease_; }
  std::size_t open_requests() const { return calls_.size(); }
  /// Why requests cannot be sent at present.
  const std::string& obstacle() const { return calls_.obstacle(); }
  /// The agent's refusal of the last `hello`.
  const std::optional<base::Error>& refusal() const { return refusal_; }

 private:
  enum class Phase { kRunning, kEnding, kStopped };

  /// Where the `hello` that opens or resumes the session stands.
  enum class Hello {
    kDue,
    kSent,
    kSentAndDueAgain,  ///< The lease or the session ended while it was on its way.
    kAccepted,
  };

  Time connect_at() const;
  bool hello_in_flight() const { return hello_ == Hello::kSent || hello_ == Hello::kSentAndDueAgain; }
  void require_hello() { hello_ = hello_in_flight() ? Hello::kSentAndDueAgain : Hello::kDue; }
  void send_hello();
  void on_hello_accepted(Time asked_at, bool resuming, const wire::HelloReply& reply);
  void on_hello_refused(const base::Error& error);
  void on_ping_reply(Time asked_at, const wire::PingReply& reply);
  void on_frame(const wire::Envelope& frame);
  void on_ended(const wire::Ended& ended);

  void update_state(bool agent_in_touch);
  void enter(State state);
  void lose_lease(const std::string& reason);
  void forget_session();
  void withhold_requests();
  void blame_agent(const std::string& what);
  void close_handles();

  // Each part is given references to parts above it, and so is destroyed before them. Destroying one runs no callback.
  Settings settings_;
  Timers timers_;
  Calls calls_{timers_};
  Identity identity_;
  Lease lease_{settings_.session_timeout};
  Connection connection_{settings_.session_timeout, timers_.now()};
  Pinger pinger_;
  Listings listings_{calls_};
  Locks locks_{timers_, calls_, identity_, lease_, [this] { send_hello(); }};
  Watches watches_{timers_, calls_};
  Registrations registrations_{timers_, calls_, identity_, watches_, settings_.restore};
  Jobs jobs_{timers_, calls_};
  Tasks tasks_{timers_, calls_, identity_};

  Phase phase_ = Phase::kRunning;
  State state_ = State::kConnecting;
  Hello hello_ = Hello::kDue;
  std::int64_t hellos_on_connection_ = 0;
  std::int64_t resume_attempts_ = 0;
  /// What the client had seen when it began to resume, until an agent has answered that.
  std::optional<base::Revision> seen_unchecked_;
  std::optional<base::Error> refusal_;
  Timer hello_retry_{timers_};
};

}  // namespace muster::client
