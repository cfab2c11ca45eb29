#include "libclient/python/native/call.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <mutex>

namespace muster::python {
namespace {

constexpr const char* kCapsuleName = "muster.handle";

void destroy(PyObject* capsule) {
  Handle* const handle = &Handle::of(capsule);
  Call call;
  call.close(*handle);
  delete handle;
}

}  // namespace

Handle& Handle::of(PyObject* capsule) {
  void* const handle = PyCapsule_GetPointer(capsule, kCapsuleName);
  if (handle == nullptr) throw Raised{};
  return *static_cast<Handle*>(handle);
}

Object Handle::wrap(void* pointer, void (*close)(void*), PyObject* owner) {
  return own(PyCapsule_New(new Handle{pointer, close, Object(Py_XNewRef(owner))}, kCapsuleName, destroy));
}

/// The library closes its descriptors in a child. That also shows a fork which Python was not told of, as in uWSGI.
bool Handle::inherited() {
  auto* const open = static_cast<muster_client*>(client().pointer);
  return open != nullptr && muster_fd(open) < 0;
}

void* Call::enter(PyObject* capsule) {
  Handle& handle = Handle::of(capsule);
  Handle& client = handle.client();
  if (client.pointer == nullptr) raise_error(MUSTER_CLOSED, "the client is closed");
  if (handle.pointer == nullptr) raise_error(MUSTER_CLOSED, "this has been closed");
  if (client.inherited()) raise_error(MUSTER_CLOSED, "this belongs to the parent process; make another in the child");
  entering_client_ = std::shared_lock(client.entering);
  if (&handle != &client) entering_handle_ = std::shared_lock(handle.entering);
  return handle.pointer;
}

void Call::entered() {
  entering_handle_ = {};
  entering_client_ = {};
}

void Call::close(Handle& handle) {
  Handle& client = handle.client();
  void* const pointer = handle.pointer;
  const bool open = pointer != nullptr && client.pointer != nullptr && !client.inherited();
  handle.pointer = nullptr;
  if (!open) return;
  if (&handle != &client) entering_client_ = std::shared_lock(client.entering);
  run(/*blocks=*/true, [&] {
    {
      const std::lock_guard wait_for_calls(handle.entering);
    }
    handle.close(pointer);
  });
}

Object Call::take_news() {
  PyObject* const news = news_;
  news_ = nullptr;
  return own(news != nullptr ? news : PyList_New(0));
}

void Call::add_news(void* ticket, const Object& object) {
  if (news_ == nullptr) news_ = own(PyList_New(0)).release();
  const Object pair = own(Py_BuildValue("(NO)", PyLong_FromVoidPtr(ticket), object.get()));
  if (PyList_Append(news_, pair.get()) != 0) throw Raised{};
}

/// Only a want of memory leads here. The listener must hear of it, or it would go on with a gap.
void Call::add_failure(void* ticket) {
  PyErr_Clear();
  try {
    add_news(ticket, make_error(MUSTER_INTERNAL, "out of memory"));
  } catch (const Raised&) {
    PyErr_WriteUnraisable(nullptr);
  }
}

bool Call::interrupted(void* /*user*/) {
  innermost->entered();
  // Only the main thread runs signal handlers, so the others leave the GIL alone.
  const pid_t process = getpid();
  if (syscall(SYS_gettid) != process) return false;
  bool raised = false;
  innermost->with_gil([&] { raised = PyErr_CheckSignals() != 0; });
  // A handler may have forked, and in the child no answer will come.
  return raised || getpid() != process;
}

}  // namespace muster::python
