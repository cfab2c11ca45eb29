#include "libclient/src/client.h"

#include <pthread.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

namespace muster::client {
namespace {

/// A caller reads the socket itself for this long. After that, a wake-up by the keeper adds nothing worth saving.
constexpr milliseconds kCallerReadTime(10);
/// A request from a callback waits for its batch to end, so that they share one write, but for no longer than this.
constexpr milliseconds kLongestFlushDelay(1);
/// This much output is written at once, so that the agent can work on it while more is made.
constexpr std::size_t kFlushBytes = 4 * base::kKiB;
constexpr milliseconds kCloseTime(1000);
/// An agent that is starting may not have set its socket's mode yet.
constexpr milliseconds kDenialTime(200);
constexpr std::size_t kMaxOpenRequests = 100'000;

// A backlog of events first stops the reading, except to get at an answer. If answers keep it growing, the watches
// pause, and later go on from their cursors. A snapshot has no cursor, so it gets more room.
constexpr std::size_t kThrottleBytes = 2 * base::kMiB;
constexpr std::size_t kPauseBytes = 8 * base::kMiB;
constexpr std::size_t kPauseSnapshotBytes = 64 * base::kMiB;

thread_local std::array<char, 1024> error_text;
/// The lane whose callback this thread is in.
thread_local const Lane* running_lane = nullptr;

/// Starts a thread that takes none of the program's signals.
std::thread start_thread(std::function<void()> work) {
  struct Blocked {
    Blocked() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~Blocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  } const blocked;
  return std::thread(std::move(work));
}

void finish_thread(std::thread& thread) {
  if (thread.joinable()) thread.get_id() == std::this_thread::get_id() ? thread.detach() : thread.join();
}

}  // namespace

muster_status fail(muster_status status, std::string_view message) noexcept {
  error_text[message.copy(error_text.data(), error_text.size() - 1)] = '\0';
  return status;
}

muster_status fail(const base::Error& error) noexcept { return fail(status_of(error.code), error.message); }

const char* last_error() { return error_text.data(); }

Time after(Time now, std::int64_t ms) {
  constexpr milliseconds kAsGoodAsForever = std::chrono::years(100);
  return ms == MUSTER_FOREVER || ms > kAsGoodAsForever.count() ? kNever : now + milliseconds(ms);
}

void Completion::finish(std::unique_ptr<Answer> answer) const {
  if (answer->status == MUSTER_CANCELLED && client->closing()) answer->status = MUSTER_CLOSED;
  if (waiter != nullptr) {
    waiter->answer = std::move(answer);
    waiter->wake.notify_one();
  } else if (done != nullptr) {
    answer->done = done;
    answer->user = user;
    client->deliver_answer(std::move(answer));
  }
}

}  // namespace muster::client

using namespace muster;
using namespace muster::client;

// ---- Opening and closing ----

muster_client::muster_client(const muster_config& config)
    : socket_path_(config.socket_path),
      timeout_ms_(config.timeout_ms),
      threaded_((config.flags & MUSTER_NO_THREAD) == 0),
      wait_for_agent_((config.flags & MUSTER_NO_WAIT) == 0),
      on_socket_(config.on_socket),
      reports_state_(config.on_state != nullptr),
      user_(config.user),
      session_(settings(config), boot_time()) {}

Settings muster_client::settings(const muster_config& config) {
  static_assert(static_cast<int>(State::kDisconnected) == MUSTER_DISCONNECTED);
  const auto on_state = [this, callback = config.on_state](State state) {
    if (callback == nullptr) return;
    deliver_urgently(delivery_of([this, callback, state] {
      if (!closing_) callback(static_cast<muster_state>(state), user_);
    }));
  };
  return {.name = config.name,
          .address = base::quote(socket_path_),
          .session_timeout = milliseconds(config.session_timeout_ms),
          .restore = (config.flags & MUSTER_NO_RESTORE) == 0,
          .on_state = on_state};
}

muster_status muster_client::open(muster_client** handle) {
  Guard guard(mutex_);
  turn();
  if (const muster_status status = wait_for_agent_ ? await_session(guard) : MUSTER_OK; status != MUSTER_OK) {
    hang_up();
    return status;
  }
  self_ = shared_from_this();
  *handle = this;
  try {
    if (threaded_) keeper_ = start_thread([self = self_] { self->keep(); });
    if (reports_state_) start_lane(urgent_);
  } catch (const std::exception&) {
    *handle = nullptr;
    guard.unlock();
    close();
    throw;
  }
  return MUSTER_OK;
}

muster_status muster_client::await_session(Guard& guard) {
  const Time deadline = after(session_.now(), timeout_ms_);
  Time denied_at = kNever;
  while (session_.id() == base::SessionId{}) {
    if (session_.refusal() && !is_passing(*session_.refusal())) {
      return fail(status_of(session_.refusal()->code), session_.obstacle());
    }
    const Time now = session_.now();
    if (connect_error_ == EACCES) {
      denied_at = std::min(denied_at, now + kDenialTime);
      if (now >= std::min(denied_at, deadline)) {
        return fail(MUSTER_DENIED, session_.obstacle() + "; this user needs to be in the socket's group");
      }
    }
    if (now >= deadline) {
      return fail(MUSTER_UNAVAILABLE, session_.obstacle() + "; start muster-agent, or set MUSTER_SOCKET to its socket");
    }
    read_as_caller(guard);
  }
  return MUSTER_OK;
}

void muster_client::close() {
  Guard guard(mutex_);
  if (closing_.exchange(true)) return;
  const std::shared_ptr<muster_client> self = std::move(self_);
  for (const auto& subscriber : subscribers_) subscriber->close();

  Waiter waiter;
  survive([&] {
    session_.advance(boot_time());
    session_.end(session_.now() + kCloseTime - Calls::kGrace,
                 [&] { Completion{this, &waiter}(base::Result(wire::Empty{})); });
    await(guard, waiter);
    session_.stop();
  });
  stopped_ = true;
  hang_up();
  transport_.set_alarm(boot_time());
  data_.wake.notify_one();
  urgent_.wake.notify_one();
  if (!threaded_) drain(guard);
  guard.unlock();
  for (std::thread* thread : {&keeper_, &data_.thread, &urgent_.thread}) finish_thread(*thread);
}

muster_status muster_client::refuse_if_closed() const {
  if (closing_) return fail(MUSTER_CLOSED, "the client is closed");
  if (broken_) return fail(MUSTER_INTERNAL, "the client ran out of memory and has stopped; close it and open another");
  return MUSTER_OK;
}

/// Runs work on the session. That fails only for want of memory, and then the session cannot be trusted again.
template <class Work>
bool muster_client::survive(Work work) {
  if (broken_ || stopped_) return false;
  try {
    work();
  } catch (const std::exception&) {
    break_down();
  }
  return !broken_;
}

/// The socket stays open and silent, so that holders have the rest of their lease in which to stop.
void muster_client::break_down() {
  if (std::exchange(broken_, true)) return;
  try {
    for (const auto& subscriber : subscribers_) subscriber->abandon(session_);
    session_.stop();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): there is no memory left to say so with.
  }
  transport_.listen(false);
  transport_.set_alarm(threaded_ ? kNever : boot_time());
  data_.wake.notify_one();
  urgent_.wake.notify_one();
}

// ---- Requests ----

muster_status muster_client::request(const muster_options& options, muster_result** result, const Start& start) {
  const bool blocking = options.done == nullptr;
  const std::shared_ptr<muster_client> self = blocking ? shared_from_this() : nullptr;
  Guard guard(mutex_);
  if (const muster_status status = refuse_if_closed(); status != MUSTER_OK) return status;
  if (session_.open_requests() + backlog_answers_ >= kMaxOpenRequests) {
    return fail(MUSTER_LIMIT, "the client has reached its limit of 100,000 open requests; wait for some to complete");
  }
  const auto begin = [&](const Completion& completion) {
    session_.advance(boot_time());
    start(session_, after(session_.now(), options.timeout_ms == 0 ? timeout_ms_ : options.timeout_ms), completion);
  };

  if (!blocking) {
    start_lane(data_);
    if (!survive([&] { begin({this, nullptr, options.done, options.user}); })) return refuse_if_closed();
    survive([&] { defer_flush(); });
    return MUSTER_OK;
  }
  Waiter waiter;
  survive([&] {
    begin({this, &waiter});
    await(guard, waiter);
  });
  if (!waiter.answer) return refuse_if_closed();
  if (waiter.answer->status != MUSTER_OK) return fail(waiter.answer->status, waiter.answer->message);
  if (result != nullptr) *result = waiter.answer.release();
  return MUSTER_OK;
}

muster_status muster_client::use(const std::function<void(Session&)>& action) {
  const Guard guard(mutex_);
  if (closing_) return refuse_if_closed();
  const bool done = survive([&] {
    session_.advance(boot_time());
    action(session_);
    settle();
  });
  return done ? MUSTER_OK : refuse_if_closed();
}

muster_status muster_client::adopt(std::shared_ptr<Subscriber> subscriber, std::optional<LaneName> lane) {
  const Guard guard(mutex_);
  if (const muster_status status = refuse_if_closed(); status != MUSTER_OK) return status;
  if (lane) start_lane(*lane == LaneName::kData ? data_ : urgent_);
  subscribers_.insert(std::move(subscriber));
  return MUSTER_OK;
}

void muster_client::drop(Subscriber& subscriber, const std::function<void(Session&)>& action) {
  const std::shared_ptr<Subscriber> kept = subscriber.shared_from_this();
  const std::shared_ptr<muster_client> self = shared_from_this();
  subscriber.close();
  subscriber.wait_for_callback();
  const Guard guard(mutex_);
  subscribers_.erase(kept);
  if (closing_) return;
  survive([&] {
    session_.advance(boot_time());
    action(session_);
    settle();
  });
}

void muster_client::await(Guard& guard, Waiter& waiter) {
  const Time read_until = threaded_ ? session_.now() + kCallerReadTime : kNever;
  if (waiter.answer || caller_reads_) settle();
  while (!waiter.answer && !broken_ && !stopped_) {
    if (!caller_reads_ && session_.now() < read_until) {
      read_as_caller(guard);
    } else if (threaded_) {
      waiter.wake.wait(guard);
    } else {
      waiter.wake.wait_for(guard, kCallerReadTime);
    }
  }
}

// ---- I/O ----

void muster_client::keep() {
  Guard guard(mutex_);
  while (survive([&] { turn(); })) {
    guard.unlock();
    transport_.wait();
    guard.lock();
  }
}

muster_status muster_client::process() {
  if (threaded_) return fail(MUSTER_INVALID, "muster_process is for a client opened with MUSTER_NO_THREAD");
  const std::shared_ptr<muster_client> self = shared_from_this();
  Guard guard(mutex_);
  const bool alive = !closing_ && survive([&] { turn(); });
  drain(guard);
  // The alarm may have been set for callbacks that have now run.
  survive([&] {
    if (transport_.alarm() <= session_.now()) transport_.set_alarm(session_.wake_at());
    settle();
  });
  if (broken_) transport_.set_alarm(kNever);
  return alive ? MUSTER_OK : refuse_if_closed();
}

int muster_client::timeout_ms() {
  const Guard guard(mutex_);
  const Time now = boot_time();
  const Time until = std::clamp(transport_.alarm(), now, now + base::kMaxSessionTimeout);
  return static_cast<int>(std::chrono::ceil<milliseconds>(until - now).count());
}

/// Reads first, so that an answer which came in time is not reported late.
void muster_client::turn() {
  if (!caller_reads_ && !throttled()) read();
  session_.advance(boot_time());
  if (transport_.alarm() <= session_.now()) transport_.set_alarm(session_.wake_at());
  settle();
}

void muster_client::read_as_caller(Guard& guard) {
  caller_reads_ = true;
  settle();
  const int socket = transport_.socket();
  const bool full = transport_.full();
  guard.unlock();
  Transport::wait_on(socket, full, kCallerReadTime);
  guard.lock();
  caller_reads_ = false;
  if (!stopped_ && !broken_) turn();
}

bool muster_client::throttled() const { return backlog_bytes_ > kThrottleBytes && session_.open_requests() == 0; }

void muster_client::read() {
  if (transport_.socket() < 0) return;
  if (const auto bytes = transport_.read()) return session_.receive(*bytes, boot_time());
  hang_up();
  session_.connection_ended(boot_time());
}

void muster_client::connect() {
  connect_error_ = transport_.connect(socket_path_);
  if (connect_error_ != 0) return session_.connect_failed(std::generic_category().message(connect_error_));
  if (on_socket_ != nullptr) on_socket_(transport_.socket(), user_);
  session_.connected();
}

void muster_client::hang_up() {
  if (transport_.socket() < 0) return;
  transport_.close();
  if (on_socket_ != nullptr) on_socket_(-1, user_);
}

void muster_client::flush() {
  while (!session_.output().empty()) {
    const std::size_t size = transport_.write(session_.output());
    session_.wrote(size);
    if (size == 0 || transport_.full()) return;
  }
}

/// Does what the session's last steps call for, and sees that somebody wakes for its next ones.
void muster_client::settle() {
  if (session_.wants_hangup()) {
    hang_up();
    session_.connection_ended(session_.now());
  }
  if (session_.wants_connection()) connect();
  // Before the write, or a quick answer would wake the keeper as well as the caller.
  if (caller_reads_) transport_.listen(false);
  flush();
  transport_.listen(!caller_reads_ && !throttled());

  const bool callbacks_due = !data_.queue.empty() || !urgent_.queue.empty();
  const Time wake_at = callbacks_due && !threaded_ && !draining_ ? session_.now() : session_.wake_at();
  if (wake_at < transport_.alarm()) transport_.set_alarm(wake_at);
  if (!data_.queue.empty()) data_.wake.notify_one();
  if (!urgent_.queue.empty()) urgent_.wake.notify_one();
}

/// Lets an asynchronous request share its write with those that are likely to follow.
void muster_client::defer_flush() {
  const bool in_callback = running_lane == &data_;
  callback_made_request_ = callback_made_request_ || in_callback;
  const bool alone = !in_callback && session_.open_requests() <= 1;
  if (alone || (session_.output().size() >= kFlushBytes && !transport_.full())) return settle();
  const Time flush_at = session_.now() + (in_callback ? kLongestFlushDelay : milliseconds(0));
  if (flush_at < transport_.alarm()) transport_.set_alarm(flush_at);
}

// ---- Callbacks ----

void muster_client::deliver_answer(std::unique_ptr<Answer> answer) {
  data_.queue.push_back(std::move(answer));
  ++data_.answers;
  ++backlog_answers_;
}

void muster_client::deliver_event(base::WatchId watch, bool in_snapshot, std::size_t bytes,
                                  std::unique_ptr<Delivery> event) {
  data_.queue.push_back(std::move(event));
  data_.event_bytes += bytes;
  backlog_bytes_ += bytes;
  if (backlog_bytes_ <= (in_snapshot ? kPauseSnapshotBytes : kPauseBytes)) return;
  session_.watches().pause(watch);
  paused_.push_back(watch);
}

void muster_client::start_lane(Lane& lane) {
  if (!threaded_ || lane.thread.joinable()) return;
  lane.thread = start_thread([self = shared_from_this(), &lane] { self->serve(lane); });
}

void muster_client::serve(Lane& lane) {
  Guard guard(mutex_);
  while (!lane.queue.empty() || !stopped_) {
    if (!lane.queue.empty()) {
      run_batch(guard, lane);
    } else if (&lane == &data_ && std::exchange(callback_made_request_, false) && !caller_reads_) {
      survive([&] { read_as_caller(guard); });
    } else {
      lane.wake.wait(guard);
    }
  }
}

void muster_client::drain(Guard& guard) {
  if (std::exchange(draining_, true)) return;
  // One round, so that callbacks which lead to more cannot hold up the caller's loop. After closing there is no later.
  do {
    for (Lane* lane : {&urgent_, &data_}) {
      if (!lane->queue.empty()) run_batch(guard, *lane);
    }
  } while (stopped_ && !data_.queue.empty());
  draining_ = false;
}

void muster_client::run_batch(Guard& guard, Lane& lane) {
  std::vector<std::unique_ptr<Delivery>> batch = std::exchange(lane.queue, {});
  const std::size_t event_bytes = std::exchange(lane.event_bytes, 0);
  const std::size_t answers = std::exchange(lane.answers, 0);
  guard.unlock();
  const Lane* const outer = std::exchange(running_lane, &lane);
  for (std::unique_ptr<Delivery>& delivery : batch) std::exchange(delivery, nullptr)->run();
  running_lane = outer;
  guard.lock();

  backlog_bytes_ -= event_bytes;
  backlog_answers_ -= answers;
  survive([&] {
    session_.advance(boot_time());
    if (backlog_bytes_ <= kThrottleBytes) {
      for (const base::WatchId watch : std::exchange(paused_, {})) session_.watches().unpause(watch);
    }
    // If this thread is about to read the answers, it writes the requests then.
    if (!threaded_ || &lane != &data_ || !callback_made_request_ || caller_reads_ || !lane.queue.empty()) settle();
  });
}
