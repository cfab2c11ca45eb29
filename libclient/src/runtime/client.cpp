#include "libclient/src/runtime/client.h"

#include <cerrno>

#include "libclient/src/runtime/thread.h"

namespace muster::client {
namespace {

constexpr milliseconds kCloseTime(1000);
/// An agent that is starting may not have set its socket's mode yet, so EACCES is final only after this long.
constexpr milliseconds kDenialTime(200);
constexpr std::size_t kMaxOpenRequests = 100'000;

}  // namespace

void Completion::deliver(std::unique_ptr<OwnedResult> answer) const {
  if (answer->status == MUSTER_CANCELLED && client->closing()) answer->status = MUSTER_CLOSED;
  if (waiter != nullptr) {
    waiter->answer = std::move(answer);
    waiter->wake.notify_one();
  } else {
    client->ordered.push(
        [call = done, data = user, shared = std::shared_ptr(std::move(answer))] { call(shared.get(), data); },
        {.answers = 1});
  }
}

// ---- Opening and closing ----

Client::Client(const muster_config& config)
    : timeout_ms_(config.timeout_ms),
      has_io_thread_((config.flags & MUSTER_NO_THREAD) == 0),
      has_callback_threads_((config.flags & (MUSTER_NO_THREAD | MUSTER_NO_CALLBACK_THREADS)) == 0),
      wait_for_agent_((config.flags & MUSTER_NO_WAIT) == 0),
      reports_state_(config.on_state != nullptr),
      interrupted_(config.interrupted),
      user_(config.user),
      driver_(config, settings(config), /*with_signal=*/has_io_thread_ && !has_callback_threads_) {}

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
    if (has_io_thread_) io_thread_ = start_thread([self = self_] { self->run_io_thread(); });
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
  Time next_check = session_.now() + kInterruptCheckTime;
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
    if (interrupted(guard, next_check)) return fail(MUSTER_CANCELLED, "the wait for the agent was interrupted");
    poll_as_caller(guard);
  }
  return MUSTER_OK;
}

void Client::close() {
  Guard guard(mutex_);
  if (closing_.exchange(true)) return;
  const std::shared_ptr<Client> self = std::move(self_);
  for (const auto& handle : handles_) handle->stop_callbacks();

  run_guarded([&] {
    const auto waiter = std::make_shared<Waiter>();
    session_.advance(boot_time());
    session_.end(session_.now() + kCloseTime - Calls::kGrace,
                 [this, waiter] { Completion{this, waiter}(base::Result(wire::Empty{})); });
    await(guard, *waiter);
    session_.stop();
  });
  phase_ = Phase::kStopped;
  driver_.hang_up();
  driver_.transport.set_alarm(boot_time());
  ordered.wake.notify_one();
  urgent.wake.notify_one();
  if (!has_callback_threads_) run_callbacks_as_caller(guard);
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
    driver_.transport.set_alarm(has_io_thread_ ? kNever : boot_time());
    if (has_io_thread_ && !has_callback_threads_) driver_.transport.set_signal(true);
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
  const std::shared_ptr<Waiter> waiter = blocking ? std::make_shared<Waiter>() : nullptr;
  const bool started = run_guarded([&] {
    session_.advance(boot_time());
    const Time deadline = after(session_.now(), options.timeout_ms == 0 ? timeout_ms_ : options.timeout_ms);
    start(session_, deadline, {this, waiter, options.done, options.user});
  });
  if (!started) return refuse_if_closed();

  if (!blocking) {
    run_guarded([&] {
      if (session_.open_requests() <= 1) return flush();
      // More requests are likely to follow, so this one is left for the next step, which writes them all at once.
      driver_.wake_by(session_.now());
    });
    return MUSTER_OK;
  }
  bool was_interrupted = false;
  run_guarded([&] { was_interrupted = !await(guard, *waiter); });
  if (was_interrupted) return fail(MUSTER_UNKNOWN_OUTCOME, "the wait was interrupted, and the request goes on");
  std::unique_ptr<OwnedResult> answer = std::move(waiter->answer);
  if (!answer) return refuse_if_closed();
  if (answer->status != MUSTER_OK) return fail(answer->status, answer->message);
  if (result != nullptr) *result = answer.release();
  return MUSTER_OK;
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

}  // namespace muster::client
