// One call from Python into the library: the GIL, signals, callbacks, and handles that another thread may close.
#pragma once

#include <shared_mutex>

#include "libclient/python/native/records.h"

namespace muster::python {

/// A client, or one of its locks, watches, tasks and subscriptions. Python holds it in a capsule, and dropping the
/// capsule closes it.
struct Handle {
  static Handle& of(PyObject* capsule);
  /// `owner` is the client's capsule, or null for a client.
  static Object wrap(void* pointer, void (*close)(void*), PyObject* owner);

  Handle& client() { return owner ? of(owner.get()) : *this; }
  /// Whether the client is open in a process that this one was forked from.
  bool inherited();

  void* pointer;  ///< Null once it is closed. The GIL guards it.
  void (*close)(void*);
  Object owner;
  /// The library allows a close during a call, but no call may start afterwards. So a call shares this from when it
  /// reads `pointer` until it is known to be inside the library, and a close waits for that.
  std::shared_mutex entering;
};

/// The library runs callbacks only inside muster_process and muster_close, and so only on Python's own threads. They
/// run no Python code either. Each adds its ticket and what it was given to the news, which that call returns.
class Call {
 public:
  Call() : outer_(innermost) { innermost = this; }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { innermost = outer_; }

  /// Gives the pointer in a capsule, or raises Closed.
  void* enter(PyObject* capsule);
  /// Closing twice, or in a forked child, harms nothing.
  void close(Handle& handle);

  /// Runs `function` in the library. If it `blocks`, other Python threads run meanwhile.
  template <class Function>
  void run(bool blocks, Function function) {
    if (blocks) released_ = PyEval_SaveThread();
    function();
    entered();
    // Python may end a daemon thread here, which a destructor could not allow.
    if (blocks) PyEval_RestoreThread(released_);
    released_ = nullptr;
  }

  /// The list of (ticket, object) pairs that callbacks have posted.
  Object take_news();

  /// For the library's callbacks. `make` gives the object.
  template <class Make>
  static void post(void* ticket, Make make) {
    innermost->with_gil([&] {
      try {
        innermost->add_news(ticket, make());
      } catch (const Raised&) {
        innermost->add_failure(ticket);
      }
    });
  }

  /// For muster_config. It runs Python's signal handlers, and gives whether one has raised.
  static bool interrupted(void* user);

 private:
  template <class Function>
  void with_gil(Function function) {
    entered();
    if (released_ != nullptr) PyEval_RestoreThread(released_);
    function();
    if (released_ != nullptr) PyEval_SaveThread();
  }

  void entered();
  void add_news(void* ticket, const Object& object);
  void add_failure(void* ticket);

  /// A signal handler or a finalizer can make a call inside another.
  static inline thread_local Call* innermost = nullptr;

  Call* outer_;
  PyThreadState* released_ = nullptr;
  std::shared_lock<std::shared_mutex> entering_client_;
  std::shared_lock<std::shared_mutex> entering_handle_;
  PyObject* news_ = nullptr;
};

}  // namespace muster::python
