// What a store's coroutines wait for: its socket, its worker thread and its deadline.
#pragma once

#include <chrono>
#include <coroutine>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <thread>

#include "agent/io/loop.h"
#include "agent/store/common/task.h"

namespace muster::store {

/// Serves one chain of coroutines.
class Reactor {
 public:
  /// `stepped` runs each time that the chain has been resumed, and `idle_input` when the socket is readable with no
  /// chain waiting.
  Reactor(uv_loop_t& loop, std::function<void()> stepped, std::function<void()> idle_input);
  ~Reactor();

  /// From now, waits throw StoreError once this long has passed with no byte arriving or leaving.
  void allow(std::chrono::milliseconds time);
  /// Runs `stepped` on the loop's next turn.
  void step_soon();

  void watch(int socket);
  void unwatch();  ///< Must come before the socket is closed.

  /// Waits until the socket is readable or, if asked, writable. Gives which, as UV_READABLE and UV_WRITABLE.
  auto socket(bool or_writable = false) { return Wait{*this, or_writable ? UV_READABLE | UV_WRITABLE : UV_READABLE}; }

  /// Runs what may block on the worker thread. The job owns all that it uses, since it may outlast its deadline and
  /// the store. The next one then waits for it.
  template <class T>
  Task<T> offload(std::function<T()> job) {
    auto packaged = std::make_shared<std::packaged_task<T()>>(std::move(job));
    std::future<T> result = packaged->get_future();
    submit([owned = std::move(packaged)] { (*owned)(); });
    while (result.wait_for(std::chrono::seconds(0)) != std::future_status::ready) co_await Wait{*this, 0};
    co_return result.get();
  }

 private:
  struct Wait : std::suspend_always {
    Wait(Reactor& owner, int wanted) : reactor(owner), events(wanted) {}
    void await_suspend(std::coroutine_handle<> waiter) const { reactor.suspend(waiter, events); }
    int await_resume() const { return reactor.outcome(); }

    Reactor& reactor;
    int events;  ///< With none, it waits for the worker.
  };
  struct Mailbox;

  void submit(std::function<void()> job);
  void suspend(std::coroutine_handle<> waiter, int events);
  void set_alarm();
  bool is_draining();
  int outcome() const;
  void resume(int ready);
  void on_socket(int events);
  void on_alarm();

  uv_loop_t& loop_;
  std::function<void()> stepped_;
  std::function<void()> idle_input_;
  Alarm alarm_;
  Handle<uv_async_t> job_done_;
  std::optional<Poll> poll_;
  int socket_ = -1;

  std::chrono::milliseconds allowed_{0};
  std::chrono::steady_clock::time_point deadline_;
  std::coroutine_handle<> waiter_;
  int wanted_ = 0;
  int ready_ = 0;
  int unsent_ = 0;  ///< What the kernel had yet to deliver at the last alarm of this wait.

  std::shared_ptr<Mailbox> mailbox_;
  std::thread worker_;
};

}  // namespace muster::store
