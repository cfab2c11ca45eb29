// Starting and joining the library's threads.
#pragma once

#include <csignal>
#include <functional>
#include <thread>

namespace muster::client {

/// Starts a thread that takes none of the program's signals.
inline std::thread start_thread(std::function<void()> work) {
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

/// A callback may close the client, and then its own thread is left to end by itself.
inline void finish_thread(std::thread& thread) {
  if (thread.get_id() == std::this_thread::get_id()) thread.detach();
  if (thread.joinable()) thread.join();
}

}  // namespace muster::client
