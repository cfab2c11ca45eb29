#include "libclient/src/runtime/client.h"

#include <cerrno>

#include "libclient/src/runtime/thread.h"

namespace muster::client {
namespace {

/// With no I/O thread, a blocked caller looks up this often, for timers and for an answer that another caller has read.
constexpr milliseconds kCallerPollTime(10);
constexpr milliseconds kCloseTime(1000);
/// An agent that is starting may not have set its socket's mode yet, so EACCES is final only after this long.
constexpr milliseconds kDenialTime(200);
constexpr std::size_t kMaxOpenRequests = 100'000;

// A backlog of events first stops the reading, except to get at an answer. If answers keep it growing, the watches
// pause, and later go on from their cursors. A snapshot has no cursor, so it gets more room.
constexpr std::size_t kThrottleBytes = 2 * base::kMiB;
constexpr std::size_t kPauseBytes = 8 * base::kMiB;
constexpr std::size_t kPauseSnapshotBytes = 64 * base::kMiB;

}  // namespace

void Completion::deliver(std::unique_ptr<OwnedResult> answer) const {
  if (answer->status == MUSTER_CANCELLED && client->closing()) answer->status = MUSTER_CLOSED;
  if (waiter != nullptr) {
    waiter->answer = std::move(answer);
    waiter->wake.notify_one();
  } else {
    client->ordered.push([*this, shared = std::shared_ptr(std::move(answer))] { done(shared.get(), user); },
                         {.answers = 1});
  }
}

// ---- Opening and closing ----

Client::Client(const muster_config& config)
    : timeout_ms_(config.timeout_ms),
      threaded_((config.flags & MUSTER_NO_THREAD) == 0),
      wait_for_agent_((config.flags & MUSTER_NO_WAIT) == 0),
      reports_state_(config.on_state != nullptr),
      driver_(config, settings(config)) {}

Settings Client::settings(const muster_config& config) {
  static_assert(static_cast<int>(State::kDisconnected) == MUSTER_DISCONNECTED);
  const auto on_state = [this, callback = config.on_state, user = config.user](State state) {
    if (callback == nullptr) return;
    urgent.push([=, this] {
      if (!closing_) callback(static_cast<muster_state>(state), user);
    });
  };
  return {.name = config.name,
          .address = base::quote(config.socket_path),
          .session_timeout = milliseconds(config.session_timeout_ms),
          .restore = (config.flags & MUSTER_NO_RESTORE) == 0,
          .on_state = on_state};
}

muster_status Client::open(const std::function<void()>& publish) {
  Guard guard(mutex_);
  step();
  if (const muster_status status = wait_for_agent_ ? await_session(guard) : MUSTER_OK; status != MUSTER_OK) {
    driver_.hang_up();
    return status;
  }
  self_ = shared_from_this();
  try {
    if (threaded_) io_thread_ = start_thread([self = self_] { self->run_io_thread(); });
    if (reports_state_) start_callback_thread(urgent);
  } catch (const std::exception&) {
    guard.unlock();
    close();
    throw;
  }
  publish();
  return MUSTER_OK;
}

muster_status Client::await_session(Guard& guard) {
  const Time deadline = after(session_.now(), timeout_ms_);
  Time denied_at = kNever;
  while (session_.id() == base::SessionId{}) {
    if (session_.refusal() && !is_transient(*session_.refusal())) {
      return fail(status_of(session_.refusal()->code), session_.obstacle());
    }
    const Time now = session_.now();
    if (driver_.connect_error() == EACCES) {
      denied_at = std::min(denied_at, now + kDenialTime);
      if (now >= std::min(denied_at, deadline)) {
        return fail(MUSTER_DENIED, session_.obstacle() + "; this user needs to be in the socket's group");
      }
    }
    if (now >= deadline) {
      return fail(MUSTER_UNAVAILABLE, session_.obstacle() + "; start muster-agent, or set MUSTER_SOCKET to its socket");
    }
    poll_as_caller(guard);
  }
  return MUSTER_OK;
}

void Client::close() {
  Guard guard(mutex_);
  if (closing_.exchange(true)) return;
  const std::shared_ptr<Client> self = std::move(self_);
  for (const auto& handle : handles_) handle->stop_callbacks();

  Waiter waiter;
  run_guarded([&] {
    session_.advance(boot_time());
    session_.end(session_.now() + kCloseTime - Calls::kGrace,
                 [&] { Completion{this, &waiter}(base::Result(wire::Empty{})); });
    await(guard, waiter);
    session_.stop();
  });
  phase_ = Phase::kStopped;
  driver_.hang_up();
  driver_.transport.set_alarm(boot_time());
  ordered.wake.notify_one();
  urgent.wake.notify_one();
  if (!threaded_) run_callbacks_as_caller(guard);
  guard.unlock();
  for (std::thread* thread : {&io_thread_, &ordered.thread, &urgent.thread}) finish_thread(*thread);
}

muster_status Client::refuse_if_closed() const {
  if (closing_) return fail(MUSTER_CLOSED, "the client is closed");
  if (phase_ == Phase::kRunning) return MUSTER_OK;
  return fail(MUSTER_INTERNAL, "the client ran out of memory and has stopped; close it and open another");
}

/// Runs `work`, and returns whether the client is still running. Work on the session throws only for want of memory,
/// and then the session cannot be trusted again. Its socket stays open and silent, so that holders of locks have the
/// rest of their lease in which to stop.
bool Client::run_guarded(const std::function<void()>& work) {
  if (phase_ != Phase::kRunning) return false;
  try {
    work();
  } catch (const std::exception&) {
    phase_ = std::max(phase_, Phase::kOutOfMemory);
    try {
      for (const auto& handle : handles_) handle->abandon(session_);
      session_.stop();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): there is no memory left to say so with.
    }
    driver_.transport.listen(false);
    driver_.transport.set_alarm(threaded_ ? kNever : boot_time());
  }
  return phase_ == Phase::kRunning;
}

// ---- Requests and handles ----

muster_status Client::request(const muster_options& options, muster_result** result, const Start& start) {
  const std::shared_ptr<Client> self = shared_from_this();
  Guard guard(mutex_);
  if (const muster_status status = refuse_if_closed(); status != MUSTER_OK) return status;
  if (session_.open_requests() + ordered.backlog().answers >= kMaxOpenRequests) {
    return fail(MUSTER_LIMIT, "the client has reached its limit of 100,000 open requests; wait for some to complete");
  }
  const bool blocking = options.done == nullptr;
  if (!blocking) start_callback_thread(ordered);
  Waiter waiter;
  const bool started = run_guarded([&] {
    session_.advance(boot_time());
    const Time deadline = after(session_.now(), options.timeout_ms == 0 ? timeout_ms_ : options.timeout_ms);
    start(session_, deadline, {this, blocking ? &waiter : nullptr, options.done, options.user});
  });
  if (!started) return refuse_if_closed();

  run_guarded([&] {
    if (blocking) return await(guard, waiter);
    if (session_.open_requests() <= 1) return flush();
    // More requests are likely to follow, so this one is left for the next step, which writes them all at once.
    driver_.wake_by(session_.now());
  });
  if (!blocking) return MUSTER_OK;
  if (!waiter.answer) return refuse_if_closed();
  if (waiter.answer->status != MUSTER_OK) return fail(waiter.answer->status, waiter.answer->message);
  if (result != nullptr) *result = waiter.answer.release();
  return MUSTER_OK;
}

void Client::await(Guard& guard, Waiter& waiter) {
  flush();
  while (!waiter.answer && phase_ == Phase::kRunning) {
    if (io_thread_.joinable()) {
      waiter.wake.wait(guard);
    } else {
      poll_as_caller(guard);
    }
  }
}

muster_status Client::with_session(const std::function<void(Session&)>& action) {
  const Guard guard(mutex_);
  const bool done = !closing_ && run_guarded([&] {
    session_.advance(boot_time());
    action(session_);
    flush();
  });
  return done ? MUSTER_OK : refuse_if_closed();
}

muster_status Client::add_handle(std::shared_ptr<Handle> handle, CallbackQueue* queue) {
  const Guard guard(mutex_);
  if (const muster_status status = refuse_if_closed(); status != MUSTER_OK) return status;
  if (queue != nullptr) start_callback_thread(*queue);
  handles_.insert(std::move(handle));
  return MUSTER_OK;
}

void Client::close_handle(Handle& handle) {
  const std::shared_ptr<Handle> kept = handle.shared_from_this();
  const std::shared_ptr<Client> self = shared_from_this();
  handle.stop_callbacks();
  handle.wait_for_callback();
  const Guard guard(mutex_);
  handles_.erase(kept);
  if (closing_) return;
  run_guarded([&] {
    session_.advance(boot_time());
    handle.close(session_);
    flush();
  });
}

// ---- I/O ----

void Client::run_io_thread() {
  Guard guard(mutex_);
  while (run_guarded([&] { step(); })) {
    guard.unlock();
    driver_.transport.wait();
    guard.lock();
  }
}

muster_status Client::process() {
  if (threaded_) return fail(MUSTER_INVALID, "muster_process is for a client opened with MUSTER_NO_THREAD");
  const std::shared_ptr<Client> self = shared_from_this();
  Guard guard(mutex_);
  const bool alive = !closing_ && run_guarded([&] { step(); });
  run_callbacks_as_caller(guard);
  // The alarm may have been set for the callbacks that have now run.
  run_guarded([&] {
    driver_.advance();
    flush();
  });
  if (phase_ == Phase::kOutOfMemory) driver_.transport.set_alarm(kNever);
  return alive ? MUSTER_OK : refuse_if_closed();
}

int Client::timeout_ms() {
  const Guard guard(mutex_);
  const Time now = boot_time();
  const Time until = std::clamp<Time>(driver_.transport.alarm(), now, now + base::kMaxSessionTimeout);
  return static_cast<int>(std::chrono::ceil<milliseconds>(until - now).count());
}

/// Does all the I/O that is ready. It reads first, so that an answer which came in time is not reported as late.
void Client::step() {
  if (!throttled()) driver_.read();
  driver_.advance();
  flush();
}

/// Writes what the session has to send, and sees that the descriptor becomes readable when there is more to do.
void Client::flush() {
  driver_.flush();
  driver_.transport.listen(!throttled());
  const bool callbacks_due = !ordered.empty() || !urgent.empty();
  if (callbacks_due && !threaded_ && !caller_runs_callbacks_) driver_.wake_by(session_.now());
}

/// It waits on the socket alone, since the client's descriptor stays readable while callbacks are due.
void Client::poll_as_caller(Guard& guard) {
  const int socket = throttled() ? -1 : driver_.transport.socket();
  const bool full = driver_.transport.full();
  guard.unlock();
  Transport::wait_on(socket, full, kCallerPollTime);
  guard.lock();
  if (phase_ == Phase::kRunning) step();
}

bool Client::throttled() const {
  return ordered.backlog().event_bytes > kThrottleBytes && session_.open_requests() == 0;
}

// ---- Callbacks ----

void Client::push_event(base::WatchId watch, const OwnedEvent& event, std::function<void()> callback) {
  ordered.push(std::move(callback), {.event_bytes = event.arena.size_bytes()});
  const bool in_snapshot = event.type == MUSTER_EVENT_SNAPSHOT || event.type == MUSTER_EVENT_RESET;
  if (ordered.backlog().event_bytes <= (in_snapshot ? kPauseSnapshotBytes : kPauseBytes)) return;
  session_.watches().pause(watch);
  paused_watches_.push_back(watch);
}

void Client::start_callback_thread(CallbackQueue& queue) {
  if (!threaded_ || queue.thread.joinable()) return;
  queue.thread = start_thread([this, self = shared_from_this(), &queue] {
    Guard guard(mutex_);
    for (;;) {
      queue.wake.wait(guard, [&] { return !queue.empty() || phase_ == Phase::kStopped; });
      if (queue.empty()) return;
      run_callbacks(guard, queue);
    }
  });
}

/// Runs one batch of each queue, so that callbacks which lead to more cannot hold up the caller's loop. Once the client
/// is closed there is no later chance, so it runs them all.
void Client::run_callbacks_as_caller(Guard& guard) {
  if (caller_runs_callbacks_) return;
  caller_runs_callbacks_ = true;
  do {
    for (CallbackQueue* queue : {&urgent, &ordered}) {
      if (!queue->empty()) run_callbacks(guard, *queue);
    }
  } while (phase_ == Phase::kStopped && !ordered.empty());
  caller_runs_callbacks_ = false;
}

/// Runs one batch, and then takes up the reading and the watches that its backlog had stopped.
void Client::run_callbacks(Guard& guard, CallbackQueue& queue) {
  queue.run_batch(guard);
  run_guarded([&] {
    session_.advance(boot_time());
    if (ordered.backlog().event_bytes <= kThrottleBytes) {
      for (const base::WatchId watch : paused_watches_) session_.watches().unpause(watch);
      paused_watches_.clear();
    }
    flush();
  });
}

}  // namespace muster::client
