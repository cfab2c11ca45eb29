// The client's side of the protocol, with no I/O, thread, clock or randomness.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "libclient/src/logic/checks.h"
#include "libclient/src/logic/context.h"
#include "libclient/src/logic/jobs.h"
#include "libclient/src/logic/locks.h"
#include "libclient/src/logic/registrations.h"
#include "libclient/src/logic/tasks.h"
#include "libclient/src/logic/watches.h"
#include "libclient/wire/admin_messages.h"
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

  bool wants_connection() const { return context_.now() >= connect_at(); }
  void connected();
  void connect_failed(std::string_view reason);
  /// The agent closed the connection, or the driver did because wants_hangup().
  void connection_ended(Time now);
  /// The agent sent nonsense, and every lock has been given up. Closing at any other time would end a live session.
  bool wants_hangup() const { return garbled_ && !locks_.yielding(); }

  void receive(std::string_view bytes, Time now);
  std::string_view output() const { return context_.calls.output(); }
  void wrote(std::size_t size) { context_.calls.wrote(size); }

  // Requests

  /// Sends a request that has passed check(). Locks, watches and listings have calls of their own.
  template <class Request, class Completion>
  void submit(Request request, Time deadline, Completion done) {
    if constexpr (requires { registrations_.write(request, deadline, done); }) {
      registrations_.write(std::move(request), deadline, std::move(done));
    } else {
      const Policy policy{.deadline = deadline, .needs = gate_for(request)};
      context_.calls.send(std::move(request), policy, std::move(done));
    }
  }

  /// A page's cursor is the client's own, and never names another listing, as one from an old connection could.
  void list(wire::List request, Time deadline, Done<wire::Page> done);
  void list(wire::More request, Time deadline, Done<wire::Page> done);

  Locks& locks() { return locks_; }
  Watches& watches() { return watches_; }
  Registrations& registrations() { return registrations_; }
  Jobs& jobs() { return jobs_; }
  Tasks& tasks() { return tasks_; }

  /// Gives up every lock and ends the session. `done` is called when nothing is left to wait for.
  void end(Time deadline, const std::function<void()>& done);
  /// Completes every open request. Nothing is sent afterwards.
  void stop();

  // What it knows

  Time now() const { return context_.now(); }
  State state() const { return state_; }
  base::SessionId id() const { return context_.session; }
  const Lease& lease() const { return context_.lease; }
  std::size_t open_requests() const { return context_.calls.size(); }
  /// Why requests cannot be sent at present.
  const std::string& obstacle() const { return context_.calls.obstacle(); }
  /// The agent's refusal of the last `hello`.
  const std::optional<base::Error>& refusal() const { return refusal_; }

 private:
  template <class Request>
  static Gate gate_for(const Request& request) {
    if constexpr (requires { request.cached; }) return request.cached ? Gate::kLocal : Gate::kOpen;
    return std::same_as<Request, wire::Status> ? Gate::kLocal : Gate::kOpen;
  }

  /// A connection must open with a hello, which has to wait for the holders of lost locks.
  Time connect_at() const { return connected_ || stopped_ || locks_.yielding() ? kNever : connect_at_; }

  void greet();
  void greeted(Time asked_at, bool resuming, const wire::HelloReply& reply);
  void refused(const base::Error& error);
  void ping();
  void schedule_ping(Time last_sent);
  void ponged(Time asked_at, const wire::PingReply& reply);
  void dispatch(const wire::Envelope& message);
  void ended(const wire::Ended& news);
  void garbled(const std::string& problem);

  void report_contact(bool agent_in_touch);
  void disconnect(const std::string& reason);
  void forget_session();
  void enter(State state);
  void hold_requests();
  void back_off();
  Done<wire::Page> paged(Done<wire::Page> done);

  Settings settings_;
  Context context_;
  Locks locks_{context_, [this] { greet(); }};
  Watches watches_{context_};
  Registrations registrations_{context_, watches_, settings_.restore};
  Jobs jobs_{context_};
  Tasks tasks_{context_};

  State state_ = State::kConnecting;
  std::string secret_;
  base::RegistryId registry_{};
  std::optional<base::Error> refusal_;
  bool ending_ = false;
  bool stopped_ = false;

  Time connect_at_;
  Duration backoff_{};

  // These are about the present connection.
  bool connected_ = false;
  bool needs_hello_ = true;
  bool new_connection_ = false;  ///< Whether no hello has been sent on it.
  std::int64_t resumptions_ = 0;
  bool greeting_ = false;  ///< A `hello` awaits its answer.
  bool pinging_ = false;   ///< A `ping` does.
  bool ping_again_ = false;
  bool said_goodbye_ = false;
  bool garbled_ = false;
  Duration eager_ping_{};
  Timers::Id ping_timer_;
  Timers::Id hello_timer_;
  std::string partial_;
  base::Parser parser_{base::kMaxReplyBytes, base::kMaxReplyValues};
  std::map<base::CursorId, base::CursorId> cursors_;
  std::int64_t last_cursor_ = 0;
};

}  // namespace muster::client
