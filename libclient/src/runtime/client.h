// The object behind a muster_client pointer: a Driver made safe for threads.
#pragma once

#include <unordered_set>

#include "libclient/src/runtime/callback_queue.h"
#include "libclient/src/runtime/driver.h"
#include "libclient/src/runtime/handle.h"
#include "libclient/src/runtime/last_error.h"
#include "libclient/src/runtime/results.h"

namespace muster::client {

/// The time `ms` from now. `ms` is not negative, unless it is MUSTER_FOREVER.
inline Time after(Time now, std::int64_t ms) {
  constexpr milliseconds kAsGoodAsForever = std::chrono::years(100);
  return ms == MUSTER_FOREVER || ms > kAsGoodAsForever.count() ? kNever : now + milliseconds(ms);
}

/// The longest that a thread other than the I/O thread waits on the socket. Only input wakes it there, so it is this
/// late at most to notice an answer that came another way, such as a timeout.
inline constexpr milliseconds kCallerPollTime(10);
/// How often a blocked caller asks whether it is interrupted.
inline constexpr milliseconds kInterruptCheckTime(100);

class Client;

/// Where a blocking caller gets its answer. Its request shares it, because a caller that is interrupted leaves first.
struct Waiter {
  std::unique_ptr<OwnedResult> answer;
  std::condition_variable wake;
};

/// Takes the outcome of any request to its caller: to `waiter` if the call blocks, and otherwise to `done`.
struct Completion {
  template <class Reply>
  void operator()(const base::Result<Reply>& outcome) const {
    auto answer = std::make_unique<OwnedResult>();
    answer->fill(outcome);
    deliver(std::move(answer));
  }

  void deliver(std::unique_ptr<OwnedResult> answer) const;

  Client* client = nullptr;
  std::shared_ptr<Waiter> waiter;
  muster_done_fn done = nullptr;
  void* user = nullptr;
};

/// One mutex guards the session, the socket and the callback queues. The I/O thread reads the socket and runs the
/// timers; in a client with no threads, `process` and blocking calls do. Callbacks never run under the mutex.
///
/// A wake-up costs more than all the rest of a request. So a thread that expects an answer reads the socket itself for
/// the first few milliseconds, and the I/O thread sleeps on.
///
/// The client owns itself from `open` to `close`. Its threads and blocked callers share it, so that a callback or
/// another thread may close it under them.
class Client : public std::enable_shared_from_this<Client> {
 public:
  /// Makes a request of the session, and sees that the completion is called exactly once.
  using Start = std::function<void(Session& session, Time deadline, const Completion& completion)>;

  /// `config` has its defaults filled in.
  explicit Client(const muster_config& config);

  /// `publish` is called on success, before any callback can run.
  muster_status open(const std::function<void()>& publish);
  void close();

  /// Runs a request, blocking or not as `options` asks.
  muster_status request(const muster_options& options, muster_result** result, const Start& start);
  /// Runs `action` on the session, unless the client is closed.
  muster_status with_session(const std::function<void(Session&)>& action);
  muster_status process();

  /// Keeps a handle until it or the client is closed, and starts the thread of `queue` if that is not null.
  muster_status add_handle(std::shared_ptr<Handle> handle, CallbackQueue* queue);
  void close_handle(Handle& handle);

  /// Queues a watch's event, and pauses the watch if the backlog is too large. The mutex must be held.
  void push_event(base::WatchId watch, const OwnedEvent& event, std::function<void()> callback);
  /// Stops or resumes a watch at its owner's wish.
  void pause_watch(base::WatchId watch, bool paused);
  bool closing() const { return closing_; }

  /// Whether this process is a fork of the one that opened it.
  bool inherited() const { return driver_.transport.fd() < 0; }
  const std::string& socket_path() const { return driver_.socket_path; }
  int fd() const { return has_io_thread_ ? driver_.transport.signal_fd() : driver_.transport.fd(); }
  int timeout_ms();

  // The session's callbacks, which run under the mutex, push to these.
  CallbackQueue ordered;  ///< Answers and events.
  CallbackQueue urgent;   ///< Changes of state and losses, which a slow event must not delay.

 private:
  enum class Phase { kRunning, kOutOfMemory, kStopped };

  Settings settings(const muster_config& config);
  muster_status await_session(Guard& guard);
  muster_status refuse_if_closed() const;
  bool run_guarded(const std::function<void()>& work);

  void run_io_thread();
  void step();
  void flush();
  void poll_as_caller(Guard& guard);
  void read_in_place_of_io_thread(Guard& guard, const std::function<bool()>& done);
  bool await(Guard& guard, Waiter& waiter);
  bool interrupted(Guard& guard, Time& next_check);
  bool caller_reads() const { return session_.now() < reader_until_; }
  bool throttled() const;

  void start_callback_thread(CallbackQueue& queue);
  void await_callbacks(Guard& guard);
  void run_callbacks(Guard& guard, CallbackQueue& queue);
  void run_callbacks_as_caller(Guard& guard);

  const std::int64_t timeout_ms_;
  const bool has_io_thread_;
  const bool has_callback_threads_;
  const bool wait_for_agent_;
  const bool reports_state_;
  bool (*const interrupted_)(void*);
  void* const user_;

  std::mutex mutex_;
  std::shared_ptr<Client> self_;
  Driver driver_;
  Session& session_ = driver_.session;
  std::thread io_thread_;
  Time reader_until_{};  ///< Until then, a thread that waits for an answer reads the socket, and no other does.
  Phase phase_ = Phase::kRunning;
  std::atomic<bool> closing_ = false;  ///< Set when `close` begins. The session runs on until it has ended.
  bool caller_runs_callbacks_ = false;
  std::vector<base::WatchId> paused_watches_;
  std::unordered_set<std::shared_ptr<Handle>> handles_;
};

}  // namespace muster::client

struct muster_client final : muster::client::Client {
  using Client::Client;
};
