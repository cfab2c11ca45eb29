// muster._native: the functions of muster.h under the same names, less the prefix. _native.pyi has their signatures.
#include <tuple>
#include <utility>

#include "libclient/python/native/arguments.h"

namespace muster::python {
namespace {

using Given = std::span<PyObject* const>;

template <class Returned, class... Parameters>
Object call_library(Returned (*function)(Parameters...), Given given) {
  Call call;
  Arguments arguments(call, given);
  const std::tuple<Parameters...> values{arguments.take<Parameters>()...};  // Braces fix the order.
  if constexpr (std::is_void_v<Returned>) {
    call.run(arguments.blocks(), [&] { std::apply(function, values); });
    return none();
  } else {
    Returned returned{};
    call.run(arguments.blocks(), [&] { returned = std::apply(function, values); });
    if constexpr (std::same_as<Returned, muster_status>) {
      return arguments.outcome(returned);
    } else {
      return to_python(returned);
    }
  }
}

PyObject* only(Given given) {
  if (given.size() != 1) raise(PyExc_TypeError, "expected one argument, not %zu", given.size());
  return given.front();
}

Object process(Given given) {
  Call call;
  auto* const client = static_cast<muster_client*>(call.enter(only(given)));
  muster_status status = MUSTER_OK;
  call.run(/*blocks=*/false, [&] { status = muster_process(client); });
  Object news = call.take_news();
  // A failure lasts, so the next call can report it.
  if (status != MUSTER_OK && PyList_Size(news.get()) == 0) raise_error(status, muster_last_error());
  return news;
}

Object close(Given given) {
  Call call;
  call.close(Handle::of(only(given)));
  return call.take_news();
}

Object inherited(Given given) { return to_python(Handle::of(only(given)).inherited()); }

/// Runs `body`, and gives its outcome in the way that Python expects.
template <class Body>
PyObject* for_python(Body body) {
  try {
    return body().release();
  } catch (const Raised&) {
    return nullptr;
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  }
}

/// `Function` is the library's, or one of the three above.
template <auto Function>
PyMethodDef method(const char* name) {
  const auto entry = +[](PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count) {
    return for_python([given = Given(arguments, static_cast<std::size_t>(count))] {
      if constexpr (std::invocable<decltype(Function), Given>) {
        return Function(given);
      } else {
        return call_library(Function, given);
      }
    });
  };
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(entry)), METH_FASTCALL, nullptr};
}

#define MUSTER_METHOD(name) method<muster_##name>(#name)
#define MUSTER_CONSTANT(name) {#name, MUSTER_##name}

// clang-format off
PyMethodDef methods[] = {
    method<process>("process"), method<close>("close"), method<inherited>("inherited"),
    MUSTER_METHOD(version), MUSTER_METHOD(now_ms), MUSTER_METHOD(open), MUSTER_METHOD(announce_close),
    MUSTER_METHOD(session_id), MUSTER_METHOD(client_state), MUSTER_METHOD(fd),

    MUSTER_METHOD(get), MUSTER_METHOD(put), MUSTER_METHOD(add), MUSTER_METHOD(delete), MUSTER_METHOD(txn),
    MUSTER_METHOD(register), MUSTER_METHOD(deregister),
    MUSTER_METHOD(list), MUSTER_METHOD(list_more), MUSTER_METHOD(list_close),
    MUSTER_METHOD(watch_open), MUSTER_METHOD(follow), MUSTER_METHOD(watch_pause),

    MUSTER_METHOD(lock_open), MUSTER_METHOD(lock_acquire), MUSTER_METHOD(lock_release), MUSTER_METHOD(lock_token),
    MUSTER_METHOD(lock_deadline_ms), MUSTER_METHOD(leader),
    MUSTER_METHOD(once_begin), MUSTER_METHOD(once_end), MUSTER_METHOD(last_run),

    MUSTER_METHOD(get_status), MUSTER_METHOD(sessions), MUSTER_METHOD(agents), MUSTER_METHOD(locks),
    MUSTER_METHOD(evict),

    MUSTER_METHOD(job_submit), MUSTER_METHOD(job_show), MUSTER_METHOD(job_cancel), MUSTER_METHOD(job_subscribe),
    MUSTER_METHOD(jobs), MUSTER_METHOD(task_open), MUSTER_METHOD(task_claim), MUSTER_METHOD(task_running),
    MUSTER_METHOD(task_stage), MUSTER_METHOD(task_plan), MUSTER_METHOD(task_finish), MUSTER_METHOD(task_fail),
    MUSTER_METHOD(task_release),
    {}};
// clang-format on

constexpr std::pair<const char*, long> kConstants[] = {
    MUSTER_CONSTANT(FOREVER),   MUSTER_CONSTANT(NO_RESTORE),  MUSTER_CONSTANT(NO_WAIT),   MUSTER_CONSTANT(CACHED),
    MUSTER_CONSTANT(KEYS_ONLY), MUSTER_CONSTANT(CHILDREN),    MUSTER_CONSTANT(EPHEMERAL), MUSTER_CONSTANT(RECURSIVE),
    MUSTER_CONSTANT(ALL),       MUSTER_CONSTANT(EXACT),       MUSTER_CONSTANT(SNAPSHOT),  MUSTER_CONSTANT(HISTORY),
    MUSTER_CONSTANT(LOCKS),     MUSTER_CONSTANT(DRY_RUN),     MUSTER_CONSTANT(IF_EXISTS), MUSTER_CONSTANT(IF_ABSENT),
    MUSTER_CONSTANT(IF_VALUE),  MUSTER_CONSTANT(IF_REVISION), MUSTER_CONSTANT(IF_LOCK),   MUSTER_CONSTANT(OP_GET),
    MUSTER_CONSTANT(OP_PUT),    MUSTER_CONSTANT(OP_DELETE),   MUSTER_CONSTANT(OP_ADD),    MUSTER_CONSTANT(RENEW)};

Object make_module() {
  static PyModuleDef definition{PyModuleDef_HEAD_INIT, "muster._native", nullptr, -1, methods};
  import_classes();
  Object module = own(PyModule_Create(&definition));
  for (const auto& [name, value] : kConstants) {
    if (PyModule_AddIntConstant(module.get(), name, value) != 0) throw Raised{};
  }
  return module;
}

}  // namespace
}  // namespace muster::python

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): Python looks for this name.
PyMODINIT_FUNC PyInit__native() { return muster::python::for_python(muster::python::make_module); }
