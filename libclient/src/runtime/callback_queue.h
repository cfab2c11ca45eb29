// Callbacks that wait to be run outside the client's mutex.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace muster::client {

using Guard = std::unique_lock<std::mutex>;

/// Its callbacks run one at a time and in order. The client's mutex guards it.
class CallbackQueue {
 public:
  /// What callbacks hold on to until they have run. The client bounds both.
  struct Backlog {
    std::size_t event_bytes;
    std::size_t answers;
  };

  void push(std::function<void()> callback, Backlog cost = {}) {
    queue_.push_back(std::move(callback));
    backlog_.event_bytes += cost.event_bytes;
    backlog_.answers += cost.answers;
    wake.notify_one();
  }

  bool empty() const { return queue_.empty(); }
  const Backlog& backlog() const { return backlog_; }

  /// Runs and destroys the callbacks that are queued now, with `guard` unlocked. Only one batch may run at a time.
  void run_batch(Guard& guard) {
    std::vector<std::function<void()>> batch = std::exchange(queue_, {});
    const Backlog cost = backlog_;
    guard.unlock();
    for (std::function<void()>& callback : batch) {
      callback();
      callback = nullptr;
    }
    guard.lock();
    backlog_.event_bytes -= cost.event_bytes;
    backlog_.answers -= cost.answers;
  }

  std::thread thread;  ///< It runs the batches, unless the client has no threads.
  std::condition_variable wake;

 private:
  std::vector<std::function<void()>> queue_;
  Backlog backlog_{};
};

}  // namespace muster::client
