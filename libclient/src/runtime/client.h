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

class Client;

/// Where a blocking caller gets its answer.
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
  Waiter* waiter = nullptr;
  muster_done_fn done = nullptr;
  void* user = nullptr;
};

/// One mutex guards the session, the socket and the callback queues. The I/O thread reads the socket and runs the
/// timers; in a client with no threads, `process` and blocking calls do. Callbacks never run under the mutex.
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
  bool closing() const { return closing_; }

  /// Whether this process is a fork of the one that opened it.
  bool inherited() const { return driver_.transport.fd() < 0; }
  const std::string& socket_path() const { return driver_.socket_path; }
  int fd() const { return threaded_ ? -1 : driver_.transport.fd(); }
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
  void await(Guard& guard, Waiter& waiter);
  bool throttled() const;

  void start_callback_thread(CallbackQueue& queue);
  void run_callbacks(Guard& guard, CallbackQueue& queue);
  void run_callbacks_as_caller(Guard& guard);

  const std::int64_t timeout_ms_;
  const bool threaded_;
  const bool wait_for_agent_;
  const bool reports_state_;

  std::mutex mutex_;
  std::shared_ptr<Client> self_;
  Driver driver_;
  Session& session_ = driver_.session;
  std::thread io_thread_;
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
