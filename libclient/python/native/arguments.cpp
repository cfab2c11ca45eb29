#include "libclient/python/native/arguments.h"

#include <cstring>

namespace muster::python {
namespace {

void check_no_error() {
  if (PyErr_Occurred() != nullptr) throw Raised{};
}

[[noreturn]] void wrong_type(const char* expected, PyObject* object) {
  raise(PyExc_TypeError, "expected %s, not %R", expected, Py_TYPE(object));
}

/// The callback for a result, an event or a job.
template <class Struct>
void post(const Struct* given, void* ticket) {
  Call::post(ticket, [&] { return to_python(*given); });
}

}  // namespace

PyObject* Arguments::next() {
  if (taken_ == given_.size()) raise(PyExc_TypeError, "%zu arguments are too few", taken_);
  return given_[taken_++];
}

Object Arguments::outcome(muster_status status) {
  const std::unique_ptr<muster_result, decltype(&muster_result_free)> result(result_, muster_result_free);
  check_no_error();  // A signal handler may have raised.
  if (status != MUSTER_OK) raise_error(status, muster_last_error());
  if (result) return to_python(*result);
  if (!wrap_made_) return none();
  // Every function that makes a handle takes its client first, except the one that makes a client.
  return wrap_made_(PyCapsule_CheckExact(given_.front()) ? given_.front() : nullptr);
}

void Arguments::fill(muster_event_fn& callback) { callback = post; }

std::size_t Arguments::size_of(PyObject* tuple) {
  if (PyTuple_Check(tuple) == 0) wrong_type("a tuple", tuple);
  return static_cast<std::size_t>(PyTuple_Size(tuple));
}

// ---- Plain values. They take only exact kinds, so that no Python code runs while a handle is being entered. ----

void Arguments::read(PyObject* object, std::int64_t& value) {
  if (PyLong_Check(object) == 0) wrong_type("int", object);
  int overflow = 0;
  value = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (overflow != 0) raise_error(MUSTER_INVALID, "a number does not fit in 64 bits");
}

void Arguments::read(PyObject* object, unsigned& value) {
  std::int64_t wide = 0;
  read(object, wide);
  value = static_cast<unsigned>(wide);
}

void Arguments::read(PyObject* object, bool& value) {
  if (PyBool_Check(object) == 0) wrong_type("bool", object);
  value = object == Py_True;
}

void Arguments::read(PyObject* object, double& value) {
  if (PyFloat_Check(object) == 0) wrong_type("float", object);
  value = PyFloat_AsDouble(object);
}

void Arguments::read(PyObject* object, void*& ticket) {
  ticket = PyLong_AsVoidPtr(object);
  check_no_error();
}

void Arguments::read(PyObject* object, const char*& text) {
  if (PyUnicode_Check(object) == 0) wrong_type("str", object);
  muster_bytes bytes{};
  read(object, bytes);
  if (std::strlen(bytes.data) != bytes.size) raise_error(MUSTER_INVALID, "a key or a name holds a NUL character");
  text = bytes.data;
}

void Arguments::read(PyObject* object, muster_bytes& bytes) {
  Py_ssize_t size = 0;
  if (PyUnicode_Check(object) != 0) {
    bytes.data = PyUnicode_AsUTF8AndSize(object, &size);
  } else if (PyBytes_Check(object) != 0) {
    bytes.data = PyBytes_AsString(object);
    size = PyBytes_Size(object);
  } else {
    wrong_type("bytes or str", object);
  }
  if (bytes.data == nullptr) throw Raised{};
  bytes.size = static_cast<std::size_t>(size);
}

// ---- The items of arrays ----

void Arguments::read(PyObject* tuple, muster_condition& condition) {
  unsigned test = 0;
  unpack(tuple, test, condition.key, condition.value, condition.revision, condition.token);
  condition.test = static_cast<muster_test>(test);
}

void Arguments::read(PyObject* tuple, muster_step& step) {
  unsigned op = 0;
  unpack(tuple, op, step.key, step.value, step.flags, step.ttl_ms, step.amount);
  step.op = static_cast<muster_op>(op);
}

void Arguments::read(PyObject* tuple, muster_row& row) {
  PyObject* value = nullptr;
  unpack(tuple, row.key, value);
  row.erase = value == Py_None;
  if (!row.erase) read(value, row.value);
}

void Arguments::read(PyObject* tuple, muster_bad_row& row) { unpack(tuple, row.file, row.line, row.reason); }

// ---- Options and settings ----

void Arguments::read(PyObject* tuple, const muster_options*& options) {
  PyObject* conditions = nullptr;
  unpack(tuple, options_.user, options_.timeout_ms, options_.flags, conditions, options_.ttl_ms,
         options_.from_revision);
  read_array(conditions, options_.conditions, options_.condition_count);
  blocks_ = options_.user == nullptr;
  if (!blocks_) options_.done = post;
  options = &options_;
}

void Arguments::read(PyObject* tuple, const muster_config*& config) {
  muster_config& made = *allocate<muster_config>(1);
  unpack(tuple, made.user, made.socket_path, made.name, made.session_timeout_ms, made.timeout_ms, made.flags);
  made.flags |= MUSTER_NO_CALLBACK_THREADS;
  made.on_state = [](muster_state state, void* ticket) { post(&state, ticket); };
  made.interrupted = Call::interrupted;
  blocks_ = true;
  config = &made;
}

void Arguments::read(PyObject* tuple, const muster_lock_config*& config) {
  muster_lock_config& made = *allocate<muster_lock_config>(1);
  unpack(tuple, made.user, made.value, made.limit, made.shared);
  made.on_lost = [](muster_lock* /*lock*/, void* ticket) { Call::post(ticket, none); };
  config = &made;
}

void Arguments::read(PyObject* tuple, const muster_job_config*& config) {
  muster_job_config& made = *allocate<muster_job_config>(1);
  unpack(tuple, made.spec, made.prefix, made.replace, made.all, made.max_filter_ratio, made.job_timeout_ms,
         made.max_attempts, made.needs_commit);
  config = &made;
}

void Arguments::read(PyObject* tuple, const muster_job_callbacks*& callbacks) {
  muster_job_callbacks& made = *allocate<muster_job_callbacks>(1);
  unpack(tuple, made.user);
  made.after_visible = post;
  made.after_aborted = post;
  made.on_error = [](muster_status status, const char* message, void* ticket) {
    Call::post(ticket, [&] { return make_error(status, message); });
  };
  callbacks = &made;
}

void Arguments::read(PyObject* tuple, const muster_task_config*& config) {
  muster_task_config& made = *allocate<muster_task_config>(1);
  unpack(tuple, made.job, made.commit, made.abort);
  config = &made;
}

void Arguments::read(PyObject* tuple, const muster_report*& report) {
  muster_report& made = *allocate<muster_report>(1);
  PyObject* bad_rows = nullptr;
  unpack(tuple, made.good, made.bad, bad_rows);
  read_array(bad_rows, made.bad_rows, made.bad_row_count);
  report = &made;
}

}  // namespace muster::python
