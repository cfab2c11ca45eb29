#include "libclient/src/logic/session.h"

namespace muster::client {
namespace {

constexpr Duration kFirstBackoff = milliseconds(2);
constexpr Duration kLongestBackoff = std::chrono::seconds(1);
/// Listings that were left unfinished are forgotten, oldest first.
constexpr std::size_t kMaxCursors = 1024;

template <class Notification, class Handler>
void on(const wire::Envelope& message, Handler handler) {
  if (message.method != Notification::kMethod) return;
  if (const auto notification = wire::read<Notification>(*message.body)) handler(*notification);
}

}  // namespace

Session::Session(Settings settings, Time now)
    : settings_(std::move(settings)), context_(settings_.session_timeout), connect_at_(now) {
  context_.timers.set_now(now);
  context_.calls.set_obstacle("the agent at " + settings_.address + " has not been reached");
}

void Session::advance(Time now) {
  context_.timers.set_now(now);
  if (stopped_) return;
  if (context_.now() >= context_.lease.lost_at()) {
    needs_hello_ = true;
    disconnect("the session's lease ran out");
    greet();
  }
  context_.timers.run_due();
  context_.calls.expire();
}

Time Session::wake_at() const {
  if (stopped_) return kNever;
  return std::min({context_.lease.lost_at(), context_.timers.next(), context_.calls.next_expiry(), connect_at()});
}

// ---- The connection ----

void Session::connected() {
  connected_ = true;
  new_connection_ = true;
  hold_requests();
  greet();
  schedule_ping(context_.now());
}

void Session::connect_failed(std::string_view reason) {
  context_.calls.set_obstacle("cannot reach the agent at " + settings_.address + ": " + std::string(reason));
  back_off();
}

void Session::back_off() {
  // An outage of T/2 must lose nothing. The ages of the last heartbeat and ping, and a holder's time to stop, leave
  // T/12 for getting back.
  const Duration longest = std::min(kLongestBackoff, Duration(settings_.session_timeout) / 24);
  backoff_ = std::clamp(backoff_ * 2, kFirstBackoff, longest);
  connect_at_ = context_.now() + backoff_;
}

void Session::connection_ended(Time now) {
  context_.timers.set_now(now);
  const bool orderly = said_goodbye_ && !garbled_;
  if (!said_goodbye_ && !garbled_) {
    context_.calls.set_obstacle("the agent at " + settings_.address + " closed the connection");
  }
  connected_ = greeting_ = pinging_ = ping_again_ = said_goodbye_ = garbled_ = false;
  needs_hello_ = true;
  partial_.clear();
  cursors_.clear();
  context_.timers.cancel(ping_timer_);
  context_.timers.cancel(hello_timer_);
  back_off();
  watches_.connection_ended();
  context_.calls.connection_ended(orderly);
  report_contact(false);
  advance(now);
}

void Session::receive(std::string_view bytes, Time now) {
  context_.timers.set_now(now);
  const bool buffered = !partial_.empty();
  if (buffered) bytes = partial_.append(bytes);
  while (!garbled_ && !stopped_) {
    const base::Parser::Parsed parsed = parser_.parse(bytes);
    if (parsed.state == base::Parser::State::kIncomplete) break;
    const auto message = parsed.value != nullptr ? wire::open_envelope(*parsed.value) : std::nullopt;
    if (message) {
      dispatch(*message);
    } else {
      garbled(parsed.problem.empty() ? "the message is not MessagePack-RPC" : parsed.problem);
    }
    bytes.remove_prefix(parsed.size);
  }
  if (garbled_ || stopped_) bytes = {};
  if (!buffered || bytes.size() != partial_.size()) std::string(bytes).swap(partial_);
  advance(now);
}

void Session::dispatch(const wire::Envelope& message) {
  if (message.kind == wire::Envelope::Kind::kReply) return context_.calls.answer(message);
  if (message.kind != wire::Envelope::Kind::kNotification) return;
  on<wire::Event>(message, [&](const auto& event) { watches_.receive(event); });
  on<wire::LeaderChanged>(message, [&](const auto& change) { watches_.receive(change); });
  on<wire::Revoked>(message, [&](const auto& news) { tasks_.revoked(news.handle); });
  on<wire::Ended>(message, [&](const auto& news) { ended(news); });
  on<wire::Touch>(message, [&](const wire::Touch& touch) { touch.in_touch ? ping() : report_contact(false); });
  on<wire::Goodbye>(message, [&](const wire::Goodbye& goodbye) {
    said_goodbye_ = true;
    context_.calls.set_gate(Gate::kShut);
    context_.calls.set_obstacle("the agent at " + settings_.address +
                                " closed the connection: " + base::quote(goodbye.reason));
  });
}

void Session::garbled(const std::string& problem) {
  garbled_ = needs_hello_ = true;
  context_.calls.set_gate(Gate::kShut);
  context_.calls.set_obstacle("what listens at " + settings_.address + " does not speak Muster's protocol: " + problem);
  disconnect(obstacle());
}

void Session::hold_requests() {
  if (connected_ && !said_goodbye_ && !garbled_) context_.calls.set_gate(Gate::kSession);
}

// ---- Opening and resuming ----

void Session::greet() {
  // A hello gives up the locks that it does not list, so it waits until their holders have stopped.
  if (!needs_hello_ || !connected_ || greeting_ || said_goodbye_ || garbled_ || locks_.yielding() || stopped_) return;
  // With no session to resume, another agent must still check what the watches go on from.
  const bool new_agent = std::exchange(new_connection_, false);
  const bool resuming = context_.session != base::SessionId{} || (new_agent && context_.calls.seen().revision > 0);
  wire::Hello hello{.name = settings_.name, .session_timeout_ms = settings_.session_timeout.count()};
  if (resuming) {
    hello.resume = {
        context_.session,      secret_,       context_.owns, tasks_.with_handles(locks_.handles()), registry_,
        context_.calls.seen(), ++resumptions_};
  }
  needs_hello_ = false;
  greeting_ = true;
  hold_requests();
  context_.calls.send(std::move(hello), {.repeat = Repeat::kNo, .needs = Gate::kSession},
                      [this, resuming, asked_at = context_.now()](const base::Result<wire::HelloReply>& reply) {
                        if (!connected_ || stopped_) return;
                        greeting_ = false;
                        reply ? greeted(asked_at, resuming, *reply) : refused(reply.error());
                      });
  context_.calls.set_gate(resuming ? Gate::kLocal : Gate::kOpen);
  context_.calls.set_obstacle(
      "the agent at " + settings_.address +
      (resuming ? " has not resumed the session; it may be cut off from its database" : " does not answer"));
}

void Session::greeted(Time asked_at, bool resuming, const wire::HelloReply& reply) {
  constexpr base::RegistryId kUnknown{};
  // The session was declared over while this hello was on its way, so a new one is still needed.
  if (resuming && reply.resumed && context_.session == base::SessionId{}) return greet();
  const bool rewound =
      reply.rewound || (registry_ != kUnknown && reply.registry != kUnknown && reply.registry != registry_);
  const bool replaced = resuming && !reply.resumed;
  if ((context_.owns && (replaced || rewound)) || !locks_.all_granted_in(reply.locks)) {
    disconnect(rewound ? "the database lost writes" : "the session has expired or was evicted");
  }
  if (replaced) forget_session();
  if (rewound) {
    context_.calls.forget_seen();
    registrations_.session_lost();
    watches_.rewound(/*restart=*/true);
  }

  context_.session = reply.session;
  secret_ = reply.secret;
  if (reply.registry != kUnknown) registry_ = reply.registry;
  context_.calls.see(reply.at);
  context_.lease.replace(asked_at, reply.lease_ms, context_.now());
  // A resume can take long, and its lease counts from its start. With no lock at stake, wait for a ping's.
  if (!context_.lease.valid(context_.now()) && !locks_.any_held()) context_.lease.clear();
  needs_hello_ = false;
  refusal_.reset();
  backoff_ = eager_ping_ = {};
  context_.calls.set_obstacle("the agent at " + settings_.address + " is not taking requests");
  context_.calls.set_gate(Gate::kOpen);

  locks_.release_strays(tasks_.greeted(reply.locks));
  watches_.greeted();
  registrations_.restore();
  if (!context_.lease.ample(context_.now())) ping();
  report_contact(reply.in_touch);
}

void Session::refused(const base::Error& error) {
  refusal_ = error;
  needs_hello_ = true;
  if (!is_passing(error) && context_.session != base::SessionId{}) {
    disconnect(error.message);
    forget_session();
  }
  hold_requests();
  context_.calls.set_obstacle("the agent at " + settings_.address + " refused the session: " + error.message);
  context_.timers.set(hello_timer_, context_.now() + kRetryDelay, [this] { greet(); });
}

// ---- The lease ----

void Session::ping() {
  ping_again_ = pinging_;
  if (pinging_) return;
  pinging_ = true;
  const Time now = context_.now();
  context_.timers.set(ping_timer_, now + settings_.session_timeout / 4, [this] { report_contact(false); });
  context_.calls.send(wire::Ping{}, {.repeat = Repeat::kNo, .needs = Gate::kSession},
                      [this, now](const base::Result<wire::PingReply>& reply) {
                        if (!connected_ || stopped_) return;
                        pinging_ = false;
                        if (reply) ponged(now, *reply);
                        ping_again_ ? ping() : schedule_ping(now);
                      });
}

void Session::schedule_ping(Time last_sent) {
  if (pinging_) return;
  Duration interval = Duration(settings_.session_timeout) / 12;
  if (greeting_ || context_.lease.ample(context_.now())) {
    eager_ping_ = {};
  } else {
    // The agent's next heartbeat may be moments away, and a grant or the lease itself may depend on hearing of it.
    interval = eager_ping_ = std::clamp(eager_ping_ * 2, kFirstBackoff, interval / 4);
  }
  context_.timers.set(ping_timer_, last_sent + interval, [this] { ping(); });
}

void Session::ponged(Time asked_at, const wire::PingReply& reply) {
  if (greeting_ || needs_hello_) return;
  if (registry_ == base::RegistryId{}) registry_ = reply.registry;
  if (!context_.calls.answer_is_current()) return;
  context_.calls.see(reply.at);
  context_.lease.extend(asked_at, reply.lease_ms, context_.now());
  watches_.progress(reply.progress);
  report_contact(reply.in_touch);
}

/// An agent whose heartbeats have stalled may not know it yet, but the lease that it gives shows it.
void Session::report_contact(bool agent_in_touch) {
  const bool in_touch = agent_in_touch && context_.lease.ample(context_.now());
  const bool was_in_touch = state_ == State::kConnected || state_ == State::kReconnected;
  if (!in_touch && was_in_touch) enter(State::kSuspended);
  if (in_touch && !was_in_touch) enter(state_ == State::kSuspended ? State::kReconnected : State::kConnected);
  if (context_.lease.valid(context_.now())) locks_.lease_renewed();
}

// ---- Losses ----

void Session::ended(const wire::Ended& news) {
  if (news.rewound) {
    context_.calls.forget_seen();
    watches_.rewound(/*restart=*/false);
  }
  if (news.session != context_.session || ending_) return;
  needs_hello_ = true;
  hold_requests();
  forget_session();
  disconnect("the session was ended: " + base::quote(news.reason));
  greet();
}

void Session::disconnect(const std::string& reason) {
  const bool news = state_ != State::kConnecting && state_ != State::kDisconnected;
  if (needs_hello_ && !greeting_) hold_requests();
  locks_.lose_all({base::Code::kSessionEnded, reason}, /*unsent_too=*/news);
  tasks_.lose_all({base::Code::kSessionEnded, reason});
  context_.lease.clear();
  if (news) enter(State::kDisconnected);
}

void Session::forget_session() {
  context_.session = {};
  context_.owns = false;
  context_.calls.begin_session();
  registrations_.session_lost();
}

void Session::enter(State state) {
  state_ = state;
  if (!ending_) settings_.on_state(state);
}

// ---- Listings ----

Done<wire::Page> Session::paged(Done<wire::Page> done) {
  return [this, done = std::move(done)](const base::Result<wire::Page>& reply) {
    if (!reply || reply->cursor == base::CursorId{}) return done(reply);
    wire::Page page = *reply;
    page.cursor = base::CursorId{++last_cursor_};
    cursors_[page.cursor] = reply->cursor;
    if (cursors_.size() > kMaxCursors) cursors_.erase(cursors_.begin());
    done(std::move(page));
  };
}

void Session::list(wire::List request, Time deadline, Done<wire::Page> done) {
  submit(std::move(request), deadline, paged(std::move(done)));
}

void Session::list(wire::More request, Time deadline, Done<wire::Page> done) {
  const auto cursor = cursors_.extract(request.cursor);
  if (cursor.empty())
    return done(base::Error{base::Code::kHistoryGone, "the listing is no longer open; start it again"});
  request.cursor = cursor.mapped();
  context_.calls.send(request, {.deadline = deadline, .repeat = Repeat::kNo, .needs = Gate::kLocal},
                      paged(std::move(done)));
}

// ---- Closing ----

void Session::end(Time deadline, const std::function<void()>& done) {
  ending_ = true;
  registrations_.close_all();
  locks_.close_all();
  tasks_.close_all();
  jobs_.close_all();
  if (!context_.owns && (!connected_ || open_requests() == (pinging_ ? 1U : 0U) + (greeting_ ? 1U : 0U))) return done();
  context_.calls.send(wire::End{}, {.deadline = deadline}, [done](const auto& /*outcome*/) { done(); });
}

void Session::stop() {
  stopped_ = ending_ = true;
  registrations_.close_all();
  locks_.close_all();
  tasks_.close_all();
  jobs_.close_all();
  watches_.close_all();
  context_.calls.abort();
}

}  // namespace muster::client
