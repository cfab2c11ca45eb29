// What a lock, a watch, a task and a subscription have in common.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "libclient/include/muster.h"
#include "libclient/src/session/session.h"

namespace muster::client {

/// An object of the caller's that gets callbacks until it is closed. The client and each queued callback share it.
class Handle : public std::enable_shared_from_this<Handle> {
 public:
  explicit Handle(muster_client& owner) : client(owner) {}
  virtual ~Handle() = default;

  template <class Callback>
  void unless_closed(const Callback& callback) {
    const std::lock_guard guard(running_);
    if (!closed_) callback();
  }

  void stop_callbacks() { closed_ = true; }
  void wait_for_callback() { const std::lock_guard guard(running_); }

  // These two are called under the client's mutex.
  /// Closes its counterpart in the session.
  virtual void close(Session& session) = 0;
  /// Tells the caller that the client has run out of memory and stopped.
  virtual void abandon(Session& session) = 0;

  muster_client& client;
  bool frees_itself = false;  ///< The caller took no pointer to it, so it is closed after its last callback.

 private:
  std::recursive_mutex running_;  ///< It is recursive because a callback may close its own handle.
  std::atomic<bool> closed_ = false;
};

}  // namespace muster::client
