#include "libclient/src/session/session.h"

#include "libclient/base/path.h"

namespace muster::client {
namespace {

template <class Notification, class Handler>
void on(const wire::Envelope& frame, Handler handler) {
  if (frame.method != Notification::kMethod) return;
  if (const auto notification = wire::read<Notification>(*frame.body)) handler(*notification);
}

}  // namespace

Session::Session(Settings settings, Time now)
    : settings_(std::move(settings)),
      timers_(now),
      pinger_(timers_, calls_, settings_.session_timeout,
              {.on_reply = [this](Time asked_at, const wire::PingReply& reply) { on_ping_reply(asked_at, reply); },
               .on_silence = [this] { update_state(false); },
               .is_urgent = [this] { return !hello_in_flight() && !lease_.is_fresh(timers_.now()); }}) {
  blame_agent("has not been reached");
}

void Session::advance(Time now) {
  timers_.set_now(now);
  if (phase_ == Phase::kStopped) return;
  if (timers_.now() >= lease_.lost_at()) {
    require_hello();
    lose_lease("the session's lease expired");
    send_hello();
  }
  timers_.run_due();
}

Time Session::wake_at() const {
  if (phase_ == Phase::kStopped) return kNever;
  return std::min({lease_.lost_at(), timers_.next(), connect_at()});
}

// ---- The connection ----

/// A connection must open with a hello, so it waits for the holders of lost locks as a hello does.
Time Session::connect_at() const {
  const bool wanted = connection_.state() == Connection::State::kClosed && phase_ != Phase::kStopped;
  return wanted && !locks_.any_stopping() ? connection_.retry_at() : kNever;
}

void Session::connected() {
  connection_.opened();
  hellos_on_connection_ = 0;
  withhold_requests();
  send_hello();
  pinger_.schedule(now());
}

void Session::connect_failed(std::string_view reason) {
  calls_.set_obstacle("cannot reach the agent at " + settings_.address + ": " + std::string(reason));
  connection_.closed(now());
}

void Session::connection_ended(Time now) {
  timers_.set_now(now);
  const bool orderly = connection_.state() == Connection::State::kGoodbye;
  if (connection_.state() == Connection::State::kOpen) blame_agent("closed the connection");
  connection_.closed(timers_.now());
  hello_ = Hello::kDue;
  hello_retry_.cancel();
  pinger_.stop();
  listings_.connection_ended();
  watches_.connection_ended();
  calls_.connection_ended(orderly);
  update_state(false);
  advance(now);
}

void Session::receive(std::string_view bytes, Time now) {
  timers_.set_now(now);
  const auto problem = connection_.receive(bytes, [this](const wire::Envelope& frame) { on_frame(frame); });
  if (problem && phase_ != Phase::kStopped) {
    require_hello();
    calls_.set_gate(Gate::kShut);
    calls_.set_obstacle("what listens at " + settings_.address + " does not speak Muster's protocol: " + *problem);
    lose_lease(obstacle());
  }
  advance(now);
}

void Session::on_frame(const wire::Envelope& frame) {
  if (phase_ == Phase::kStopped) return;
  if (frame.kind == wire::Envelope::Kind::kReply) return calls_.answer(frame);
  if (frame.kind != wire::Envelope::Kind::kNotification) return;
  on<wire::Event>(frame, [&](const auto& event) { watches_.receive(event); });
  on<wire::LeaderChanged>(frame, [&](const auto& change) { watches_.receive(change); });
  on<wire::Revoked>(frame, [&](const auto& revoked) { tasks_.revoked(revoked.handle); });
  on<wire::Ended>(frame, [&](const auto& ended) { on_ended(ended); });
  on<wire::Touch>(frame, [&](const wire::Touch& contact) {
    if (contact.in_touch) return pinger_.ping();
    update_state(false);
  });
  on<wire::Goodbye>(frame, [&](const wire::Goodbye& goodbye) {
    connection_.said_goodbye();
    calls_.set_gate(Gate::kShut);
    blame_agent("closed the connection: " + base::quote(goodbye.reason));
  });
}

/// Lets only `hello` and `ping` go out.
void Session::withhold_requests() {
  if (connection_.state() == Connection::State::kOpen) calls_.set_gate(Gate::kSession);
}

/// Sets what a request that cannot be sent is told at its deadline.
void Session::blame_agent(const std::string& what) {
  calls_.set_obstacle("the agent at " + settings_.address + " " + what);
}

// ---- Opening and resuming ----

/// Sends a hello if one is due and can go.
void Session::send_hello() {
  if (hello_ != Hello::kDue || connection_.state() != Connection::State::kOpen || phase_ == Phase::kStopped) return;
  // A hello gives up the locks that it does not list, so it waits until the holders of lost locks have stopped.
  if (locks_.any_stopping()) return;
  // Even with no session to resume, a new agent must check that it has the revision that the watches go on from.
  const bool new_agent = ++hellos_on_connection_ == 1;
  const bool resuming = id() != base::SessionId{} || (new_agent && calls_.seen().revision > 0);
  wire::Hello hello{.name = settings_.name, .session_timeout_ms = settings_.session_timeout.count()};
  if (resuming) {
    if (!seen_unchecked_) seen_unchecked_ = calls_.seen().revision;
    hello.resume = {
        id(),          identity_.secret,  identity_.owns, tasks_.with_handles(locks_.handles()), identity_.registry,
        calls_.seen(), ++resume_attempts_};
    if (seen_unchecked_ != calls_.seen().revision) hello.resume->first_seen = seen_unchecked_;
  }
  hello_ = Hello::kSent;
  withhold_requests();
  calls_.send(std::move(hello), {.repeat = Repeat::kNo, .needs = Gate::kSession},
              [this, resuming, asked_at = now()](const base::Result<wire::HelloReply>& reply) {
                if (!hello_in_flight() || phase_ == Phase::kStopped) return;
                hello_ = reply && hello_ == Hello::kSent ? Hello::kAccepted : Hello::kDue;
                if (!reply) return on_hello_refused(reply.error());
                on_hello_accepted(asked_at, resuming, *reply);
              });
  calls_.set_gate(resuming ? Gate::kLocal : Gate::kOpen);
  blame_agent(resuming ? "has not resumed the session; it may be cut off from its database" : "does not answer");
}

/// The agent may have resumed the session, replaced it, or found that the database lost writes. Holders are told of any
/// loss first. Then the client takes the agent's session, and brings its locks, tasks, watches and keys into line.
void Session::on_hello_accepted(Time asked_at, bool resuming, const wire::HelloReply& reply) {
  constexpr base::RegistryId kUnknown{};
  // The session was declared over while this hello was on its way, so a new one is still needed.
  if (resuming && reply.resumed && id() == base::SessionId{}) return send_hello();
  const bool rewound = reply.rewound || (identity_.registry != kUnknown && reply.registry != kUnknown &&
                                         reply.registry != identity_.registry);
  const bool replaced = resuming && !reply.resumed;
  if ((identity_.owns && (replaced || rewound)) || !locks_.all_granted_in(reply.locks)) {
    lose_lease(rewound ? "the database lost writes" : "the session has expired or was evicted");
  }
  if (replaced) forget_session();
  seen_unchecked_.reset();
  if (rewound) {
    calls_.forget_seen();
    registrations_.session_lost();
    watches_.rewound(/*restart=*/true);
  }

  identity_.id = reply.session;
  identity_.secret = reply.secret;
  if (reply.registry != kUnknown) identity_.registry = reply.registry;
  calls_.see(reply.at);
  lease_.replace(asked_at, reply.lease_ms, now());
  // A resume can take long, and its lease counts from its start. With no lock at stake, the client waits for a ping's.
  if (!lease_.valid(now()) && !locks_.any_held()) lease_.clear();
  if (hello_ == Hello::kDue) hello_ = Hello::kAccepted;
  refusal_.reset();
  connection_.reset_backoff();
  pinger_.reset_backoff();
  blame_agent("is not taking requests");
  calls_.set_gate(Gate::kOpen);

  locks_.release_strays(tasks_.reconcile(reply.locks));
  watches_.restart_all();
  registrations_.restore();
  if (!lease_.is_fresh(now())) pinger_.ping();
  update_state(reply.in_touch);
}

void Session::on_hello_refused(const base::Error& error) {
  refusal_ = error;
  if (!is_transient(error) && id() != base::SessionId{}) {
    lose_lease(error.message);
    forget_session();
  }
  withhold_requests();
  blame_agent("refused the session: " + error.message);
  hello_retry_.set(now() + kRetryDelay, [this] { send_hello(); });
}

// ---- The lease ----

void Session::on_ping_reply(Time asked_at, const wire::PingReply& reply) {
  if (hello_ != Hello::kAccepted) return;
  if (identity_.registry == base::RegistryId{}) identity_.registry = reply.registry;
  if (!calls_.answer_is_current()) return;
  calls_.see(reply.at);
  lease_.extend(asked_at, reply.lease_ms, now());
  watches_.progress(reply.progress);
  update_state(reply.in_touch);
}

/// Moves between connected and suspended. An agent whose heartbeats have stalled may not know it yet, but the short
/// lease that it gives shows it.
void Session::update_state(bool agent_in_touch) {
  const bool in_touch = agent_in_touch && lease_.is_fresh(now());
  const bool was_in_touch = state_ == State::kConnected || state_ == State::kReconnected;
  if (!in_touch && was_in_touch) enter(State::kSuspended);
  if (in_touch && !was_in_touch) enter(state_ == State::kSuspended ? State::kReconnected : State::kConnected);
  if (lease_.valid(now())) locks_.lease_renewed();
}

void Session::enter(State state) {
  state_ = state;
  if (phase_ == Phase::kRunning) settings_.on_state(state);
}

// ---- Losses ----

void Session::on_ended(const wire::Ended& ended) {
  if (ended.rewound) {
    calls_.forget_seen();
    seen_unchecked_.reset();
    watches_.rewound(/*restart=*/false);
  }
  if (ended.session != id() || phase_ != Phase::kRunning) return;
  require_hello();
  withhold_requests();
  forget_session();
  // The reason may name a client on another host, and may be shown on a terminal.
  lose_lease("the session was ended: " +
             (base::is_printable(ended.reason) ? std::string(ended.reason) : base::quote(ended.reason)));
  send_hello();
}

/// Takes away every lock and task, and tells the caller `disconnected`. The session itself may still be resumed.
void Session::lose_lease(const std::string& reason) {
  const bool was_connected = state_ != State::kConnecting && state_ != State::kDisconnected;
  if (hello_ == Hello::kDue) withhold_requests();
  locks_.lose_all({base::Code::kSessionEnded, reason}, /*unsent_too=*/was_connected);
  tasks_.lose_all({base::Code::kSessionEnded, reason});
  lease_.clear();
  if (was_connected) enter(State::kDisconnected);
}

void Session::forget_session() {
  identity_.id = {};
  identity_.owns = false;
  calls_.begin_session();
  registrations_.session_lost();
}

// ---- Closing ----

void Session::close_handles() {
  registrations_.close_all();
  locks_.close_all();
  tasks_.close_all();
  jobs_.close_all();
}

void Session::end(Time deadline, const std::function<void()>& done) {
  phase_ = std::max(phase_, Phase::kEnding);
  close_handles();
  // A session that owns nothing needs no `end`, unless a caller's open request may yet give it something.
  const std::size_t own_requests = (pinger_.in_flight() ? 1 : 0) + (hello_in_flight() ? 1 : 0);
  const bool idle = connection_.state() == Connection::State::kClosed || open_requests() == own_requests;
  if (!identity_.owns && idle) return done();
  calls_.send(wire::End{}, {.deadline = deadline}, [done](const auto& /*outcome*/) { done(); });
}

void Session::stop() {
  phase_ = Phase::kStopped;
  pinger_.stop();
  close_handles();
  watches_.close_all();
  calls_.abort();
}

}  // namespace muster::client
