// Callbacks that wait their turn, to be run outside the client's lock.
#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "libclient/include/muster.h"
#include "libclient/src/logic/session.h"
#include "libclient/src/results.h"

namespace muster::client {

struct Delivery {
  virtual ~Delivery() = default;
  virtual void run() = 0;
};

/// Deliveries that run one at a time and in order. The client's lock guards it.
struct Lane {
  std::vector<std::unique_ptr<Delivery>> queue;
  std::size_t event_bytes = 0;  ///< In the queue.
  std::size_t answers = 0;      ///< In the queue.
  std::condition_variable wake;
  std::thread thread;
};

/// A handle of the caller's that gets callbacks until it is closed.
class Subscriber : public std::enable_shared_from_this<Subscriber> {
 public:
  explicit Subscriber(muster_client& owner) : client(owner) {}
  virtual ~Subscriber() = default;

  template <class Callback>
  void unless_closed(Callback callback) {
    const std::lock_guard guard(running_);
    if (!closed_) callback();
  }

  void close() { closed_ = true; }
  void wait_for_callback() { const std::lock_guard guard(running_); }

  /// Tells the caller that the client has broken down. It is called under the client's lock.
  virtual void abandon(Session& session) = 0;

  muster_client& client;

 private:
  std::recursive_mutex running_;  ///< A callback may close its own handle.
  std::atomic<bool> closed_ = false;
};

/// A request's result. A blocking caller takes it as it is, and an asynchronous one has it delivered.
struct Answer final : OwnedResult, Delivery {
  void run() override { done(this, user); }

  muster_done_fn done = nullptr;
  void* user = nullptr;
};

template <class Action>
std::unique_ptr<Delivery> delivery_of(Action action) {
  struct Wrapper final : Delivery {
    explicit Wrapper(Action wrapped) : action(std::move(wrapped)) {}
    void run() override { action(); }
    Action action;
  };
  return std::make_unique<Wrapper>(std::move(action));
}

}  // namespace muster::client
