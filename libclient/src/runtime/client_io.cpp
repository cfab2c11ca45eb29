// The parts of Client that read, write and wait, and that run callbacks.
#include "libclient/src/runtime/client.h"
#include "libclient/src/runtime/thread.h"

namespace muster::client {
namespace {

// A backlog of events first stops the reading, except to get at an answer. If answers keep it growing, the watches
// pause, and later go on from their cursors. A snapshot has no cursor, so it gets more room.
constexpr std::size_t kThrottleBytes = 2 * base::kMiB;
constexpr std::size_t kPauseBytes = 8 * base::kMiB;
constexpr std::size_t kPauseSnapshotBytes = 64 * base::kMiB;

}  // namespace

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
  if (has_callback_threads_) {
    return fail(MUSTER_INVALID, "muster_process is for a client with MUSTER_NO_THREAD or MUSTER_NO_CALLBACK_THREADS");
  }
  const std::shared_ptr<Client> self = shared_from_this();
  Guard guard(mutex_);
  const bool alive = !closing_ && run_guarded([&] {
    if (!has_io_thread_) step();
  });
  run_callbacks_as_caller(guard);
  // The alarm or the signal may have been set for the callbacks that have now run.
  run_guarded([&] {
    driver_.advance();
    flush();
  });
  if (phase_ == Phase::kOutOfMemory) {
    driver_.transport.set_alarm(kNever);
    driver_.transport.set_signal(false);
  }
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
  if (!throttled() && !caller_reads()) driver_.read();
  driver_.advance();
  flush();
}

/// Writes what the session has to send, and sees that the descriptor becomes readable when there is more to do.
void Client::flush() {
  driver_.flush();
  driver_.transport.listen(!throttled() && !caller_reads());
  if (has_callback_threads_) return;
  const bool callbacks_due = !caller_runs_callbacks_ && (!ordered.empty() || !urgent.empty());
  if (has_io_thread_) return driver_.transport.set_signal(callbacks_due);
  if (callbacks_due) driver_.wake_by(session_.now());
}

// ---- Waiting for an answer ----

/// Waits for the answer, or until the client stops. Gives false if the caller was interrupted first.
bool Client::await(Guard& guard, Waiter& waiter) {
  const auto over = [&] { return waiter.answer || phase_ != Phase::kRunning; };
  Time next_check = closing_ ? kNever : session_.now() + kInterruptCheckTime;
  if (io_thread_.joinable()) {
    read_in_place_of_io_thread(guard, over);
  } else {
    flush();
  }
  while (!over()) {
    if (!io_thread_.joinable()) {
      poll_as_caller(guard);
    } else if (interrupted_ != nullptr) {
      waiter.wake.wait_for(guard, kInterruptCheckTime);
    } else {
      waiter.wake.wait(guard);
    }
    if (!over() && interrupted(guard, next_check)) return false;
  }
  return true;
}

/// Asks the program, if it is time to. The mutex is free meanwhile, so the program may use the client.
bool Client::interrupted(Guard& guard, Time& next_check) {
  if (interrupted_ == nullptr || boot_time() < next_check) return false;
  next_check = boot_time() + kInterruptCheckTime;
  guard.unlock();
  const bool stop = interrupted_(user_);
  guard.lock();
  return stop;
}

/// Writes, and then reads until `done`, for a short time at most, unless another thread is doing so. If this thread is
/// held up, the I/O thread takes the socket back at its next timer.
void Client::read_in_place_of_io_thread(Guard& guard, const std::function<bool()>& done) {
  if (done() || caller_reads()) return flush();
  reader_until_ = session_.now() + kCallerPollTime;
  // The I/O thread stops listening before anything is written, or a quick answer would still wake it.
  driver_.transport.listen(false);
  flush();
  while (!done() && caller_reads()) poll_as_caller(guard);
  reader_until_ = {};
  if (phase_ == Phase::kRunning) flush();
}

/// It waits on the socket alone, since the client's descriptor stays readable while callbacks are due.
void Client::poll_as_caller(Guard& guard) {
  const int socket = throttled() ? -1 : driver_.transport.socket();
  const bool full = driver_.transport.full();
  guard.unlock();
  Transport::wait_on(socket, full, kCallerPollTime);
  guard.lock();
  if (phase_ != Phase::kRunning) return;
  if (!throttled()) driver_.read();
  driver_.advance();
  flush();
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

void Client::pause_watch(base::WatchId watch, bool paused) {
  std::erase(paused_watches_, watch);
  if (paused) return session_.watches().pause(watch);
  session_.watches().unpause(watch);
}

void Client::start_callback_thread(CallbackQueue& queue) {
  if (!has_callback_threads_ || queue.thread.joinable()) return;
  queue.thread = start_thread([this, self = shared_from_this(), &queue] {
    Guard guard(mutex_);
    for (;;) {
      queue.wake.wait(guard, [&] { return !queue.empty() || phase_ == Phase::kStopped; });
      if (queue.empty()) return;
      run_callbacks(guard, queue);
      if (&queue == &ordered && session_.open_requests() == 1) await_callbacks(guard);
    }
  });
}

/// A callback has likely made the next request. With more in flight, the I/O thread does better, since it reads while
/// callbacks run, and one wake-up serves many answers.
void Client::await_callbacks(Guard& guard) {
  run_guarded(
      [&] { read_in_place_of_io_thread(guard, [&] { return !ordered.empty() || phase_ != Phase::kRunning; }); });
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
