// What the library gives, as the named tuples of records.py and the exceptions of errors.py. No Python code runs to
// make them, so no signal handler can raise in the middle and lose an event.
#pragma once

#include <concepts>

#include "libclient/include/muster.h"
#include "libclient/python/native/objects.h"

namespace muster::python {

/// Finds the classes. It must be called before anything else here.
void import_classes();

inline Object to_python(bool flag) { return own(PyBool_FromLong(flag ? 1 : 0)); }
inline Object to_python(std::integral auto number) { return own(PyLong_FromLongLong(number)); }
inline Object to_python(double number) { return own(PyFloat_FromDouble(number)); }
Object to_python(const char* text);
Object to_python(muster_state state);
Object to_python(const muster_job& job);

// These two give an exception object for a failure. An event about a leader gives the leader, or None.
Object to_python(const muster_result& result);
Object to_python(const muster_event& event);

Object make_error(muster_status status, const char* message);
[[noreturn]] void raise_error(muster_status status, const char* message);

}  // namespace muster::python
