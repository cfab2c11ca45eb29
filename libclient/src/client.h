// Drives a Session with a real socket, clock and threads.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_set>
#include <vector>

#include "libclient/include/muster.h"
#include "libclient/src/delivery.h"
#include "libclient/src/logic/session.h"
#include "libclient/src/transport.h"

namespace muster::client {

/// Sets this thread's last error, and gives `status`.
muster_status fail(muster_status status, std::string_view message) noexcept;
muster_status fail(const base::Error& error) noexcept;
const char* last_error();

/// `ms` after `now`. It is not negative, unless it is MUSTER_FOREVER.
Time after(Time now, std::int64_t ms);

/// Where a blocking caller gets its answer.
struct Waiter {
  std::unique_ptr<Answer> answer;
  std::condition_variable wake;
};

/// Takes the outcome of any request to its caller.
struct Completion {
  template <class Reply>
  void operator()(const base::Result<Reply>& outcome) const {
    auto answer = std::make_unique<Answer>();
    outcome ? answer->fill(*outcome) : answer->fill(outcome.error());
    finish(std::move(answer));
  }

  void finish(std::unique_ptr<Answer> answer) const;

  muster_client* client = nullptr;
  Waiter* waiter = nullptr;  ///< Or else `done`, or else nobody cares.
  muster_done_fn done = nullptr;
  void* user = nullptr;
};

}  // namespace muster::client

/// One mutex guards the session and the socket. The keeper thread does the I/O, except while a thread that waits for
/// an answer reads the socket itself, which spares it the wake-up by another thread. Callbacks run in two lanes, and
/// never under the mutex.
struct muster_client : std::enable_shared_from_this<muster_client> {
 public:
  using Session = muster::client::Session;
  using Time = muster::client::Time;
  using Subscriber = muster::client::Subscriber;
  using Delivery = muster::client::Delivery;
  using Guard = std::unique_lock<std::mutex>;
  /// Makes a request of the session, and sees that the completion is called exactly once.
  using Start = std::function<void(Session& session, Time deadline, const muster::client::Completion& completion)>;

  enum class LaneName { kData, kUrgent };

  /// `config` has its defaults filled in.
  explicit muster_client(const muster_config& config);

  muster_status open(muster_client** handle);
  void close();

  /// Runs a request in the form that `options` asks for.
  muster_status request(const muster_options& options, muster_result** result, const Start& start);
  /// Runs `action` on the session, unless the client is closed.
  muster_status use(const std::function<void(Session&)>& action);
  muster_status process();

  /// Keeps a handle until it is dropped or the client is closed, and readies the lane of its callbacks.
  muster_status adopt(std::shared_ptr<Subscriber> subscriber, std::optional<LaneName> lane);
  /// Stops its callbacks, runs `action` on the session, and frees it.
  void drop(Subscriber& subscriber, const std::function<void(Session&)>& action);

  // These are for the session's callbacks, which run under the mutex.
  void deliver_answer(std::unique_ptr<muster::client::Answer> answer);
  void deliver_in_order(std::unique_ptr<Delivery> delivery) { data_.queue.push_back(std::move(delivery)); }
  void deliver_urgently(std::unique_ptr<Delivery> delivery) { urgent_.queue.push_back(std::move(delivery)); }
  void deliver_event(muster::base::WatchId watch, bool in_snapshot, std::size_t bytes, std::unique_ptr<Delivery> event);
  bool closing() const { return closing_; }

  bool inherited() const { return fork_depth_ != muster::client::fork_depth(); }
  const std::string& socket_path() const { return socket_path_; }
  int fd() const { return threaded_ || inherited() ? -1 : transport_.fd(); }
  int timeout_ms();

 private:
  using Lane = muster::client::Lane;

  muster::client::Settings settings(const muster_config& config);
  muster_status await_session(Guard& guard);
  muster_status refuse_if_closed() const;
  template <class Work>
  bool survive(Work work);
  void break_down();

  void keep();
  void turn();
  void read();
  void connect();
  void hang_up();
  void flush();
  void settle();
  void defer_flush();
  void read_as_caller(Guard& guard);
  void await(Guard& guard, muster::client::Waiter& waiter);
  bool throttled() const;

  void start_lane(Lane& lane);
  void serve(Lane& lane);
  void run_batch(Guard& guard, Lane& lane);
  void drain(Guard& guard);

  const std::string socket_path_;
  const std::int64_t timeout_ms_;
  const bool threaded_;
  const bool wait_for_agent_;
  void (*const on_socket_)(int, void*);
  const bool reports_state_;
  void* const user_;
  const std::uint64_t fork_depth_ = muster::client::fork_depth();

  std::mutex mutex_;
  std::shared_ptr<muster_client> self_;  ///< From open to close. Threads and blocked callers hold others.
  muster::client::Transport transport_;
  Session session_;
  std::thread keeper_;
  int connect_error_ = 0;
  bool caller_reads_ = false;
  bool draining_ = false;
  std::atomic<bool> closing_ = false;
  bool broken_ = false;
  bool stopped_ = false;

  Lane data_;
  Lane urgent_;
  std::size_t backlog_bytes_ = 0;    ///< Events that are queued or in the batch that is running.
  std::size_t backlog_answers_ = 0;  ///< Likewise, answers.
  bool callback_made_request_ = false;
  std::vector<muster::base::WatchId> paused_;
  std::unordered_set<std::shared_ptr<Subscriber>> subscribers_;
};
