// Python objects from C++, through the stable ABI, so that one wheel serves Python 3.10 and every later release.
#pragma once

#define Py_LIMITED_API 0x030A0000  // NOLINT(readability-identifier-naming)
#include <Python.h>

#include <memory>

namespace muster::python {

/// Thrown when Python's error indicator has been set.
struct Raised {};

struct Decref {
  void operator()(PyObject* object) const { Py_DecRef(object); }
};

/// An owned reference. None may be alive while the GIL is being taken back, since Python ends a daemon thread there by
/// unwinding its stack.
using Object = std::unique_ptr<PyObject, Decref>;

/// Takes the new reference that one of Python's functions gave.
inline Object own(PyObject* object) {
  if (object == nullptr) throw Raised{};
  return Object(object);
}

inline Object none() { return Object(Py_NewRef(Py_None)); }

template <class... Arguments>
[[noreturn]] void raise(PyObject* type, const char* format, Arguments... arguments) {
  PyErr_Format(type, format, arguments...);
  throw Raised{};
}

}  // namespace muster::python
