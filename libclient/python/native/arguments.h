// The parameters of the library's functions, from Python's arguments.
//
// A struct comes as a tuple, and an array as a tuple of those. Nothing is copied: tuples, bytes and strings cannot
// change, and the caller keeps them alive. Where C takes a callback and its `user`, Python gives a number, the ticket,
// under which the callback's news is posted.
#pragma once

#include <functional>
#include <span>
#include <type_traits>
#include <vector>

#include "libclient/python/native/call.h"

namespace muster::python {

class Arguments {
 public:
  Arguments(Call& call, std::span<PyObject* const> given) : call_(call), given_(given) {}

  /// The value for the function's next parameter. Counts, callbacks and places for results take no argument.
  template <class Parameter>
  Parameter take() {
    Parameter value{};
    fill(value);
    return value;
  }

  /// Whether the function will wait for the agent.
  bool blocks() const { return blocks_; }
  /// What the function made, if it succeeded: a result, a handle or None. Otherwise it raises.
  Object outcome(muster_status status);

 private:
  template <class Type>
  static constexpr bool kIsHandle =
      std::same_as<Type, muster_client> || std::same_as<Type, muster_lock> || std::same_as<Type, muster_watch> ||
      std::same_as<Type, muster_task> || std::same_as<Type, muster_subscription>;

  PyObject* next();

  template <class Parameter>
  void fill(Parameter& value) {
    if constexpr (kIsHandle<std::remove_cv_t<std::remove_pointer_t<Parameter>>>) {
      value = static_cast<Parameter>(call_.enter(next()));
    } else {
      read(next(), value);
    }
  }

  // NOLINTNEXTLINE(readability-make-member-function-const): the template would then be the better match.
  void fill(std::size_t& count) { count = last_count_; }
  static void fill(muster_event_fn& callback);
  void fill(muster_result**& place) { place = &result_; }
  void fill(muster_client**& place) { place = place_for<muster_client, muster_close>(); }
  void fill(muster_lock**& place) { place = place_for<muster_lock, muster_lock_close>(); }
  void fill(muster_watch**& place) { place = place_for<muster_watch, muster_watch_close>(); }
  void fill(muster_task**& place) { place = place_for<muster_task, muster_task_close>(); }
  void fill(muster_subscription**& place) { place = place_for<muster_subscription, muster_subscription_close>(); }

  template <class Type, void (*Close)(Type*)>
  Type** place_for() {
    Type** const place = allocate<Type*>(1);
    wrap_made_ = [place](PyObject* client) {
      return Handle::wrap(*place, [](void* pointer) { Close(static_cast<Type*>(pointer)); }, client);
    };
    return place;
  }

  /// Zeroed objects that last as long as the call.
  template <class Type>
  Type* allocate(std::size_t count) {
    const auto objects = std::make_shared<Type[]>(count);
    storage_.push_back(objects);
    return objects.get();
  }

  template <class... Fields>
  void unpack(PyObject* tuple, Fields&... fields) {
    if (size_of(tuple) != sizeof...(fields)) {
      raise(PyExc_TypeError, "expected a tuple of %zu, not this %R", sizeof...(fields), Py_TYPE(tuple));
    }
    Py_ssize_t index = 0;
    (read(PyTuple_GetItem(tuple, index++), fields), ...);
  }

  template <class Item>
  void read_array(PyObject* tuple, const Item*& items, std::size_t& count) {
    count = size_of(tuple);
    if (count == 0) return;
    const std::span<Item> filled(allocate<Item>(count), count);
    Py_ssize_t index = 0;
    for (Item& each : filled) read(PyTuple_GetItem(tuple, index++), each);
    items = filled.data();
  }

  static std::size_t size_of(PyObject* tuple);

  static void read(PyObject* object, PyObject*& value) { value = object; }
  static void read(PyObject* object, std::int64_t& value);
  static void read(PyObject* object, unsigned& value);
  static void read(PyObject* object, bool& value);
  static void read(PyObject* object, double& value);
  static void read(PyObject* object, void*& ticket);
  static void read(PyObject* object, const char*& text);
  static void read(PyObject* object, muster_bytes& bytes);

  void read(PyObject* tuple, muster_condition& condition);
  void read(PyObject* tuple, muster_step& step);
  void read(PyObject* tuple, muster_row& row);
  void read(PyObject* tuple, muster_bad_row& row);

  void read(PyObject* tuple, const muster_step*& steps) { read_array(tuple, steps, last_count_); }
  void read(PyObject* tuple, const muster_row*& rows) { read_array(tuple, rows, last_count_); }
  void read(PyObject* tuple, const muster_bytes*& texts) { read_array(tuple, texts, last_count_); }

  void read(PyObject* tuple, const muster_options*& options);
  void read(PyObject* tuple, const muster_config*& config);
  void read(PyObject* tuple, const muster_lock_config*& config);
  void read(PyObject* tuple, const muster_job_config*& config);
  void read(PyObject* tuple, const muster_job_callbacks*& callbacks);
  void read(PyObject* tuple, const muster_task_config*& config);
  void read(PyObject* tuple, const muster_report*& report);

  Call& call_;
  std::span<PyObject* const> given_;
  std::size_t taken_ = 0;
  std::size_t last_count_ = 0;
  std::vector<std::shared_ptr<void>> storage_;
  muster_options options_{};
  bool blocks_ = false;

  muster_result* result_ = nullptr;
  std::function<Object(PyObject* client)> wrap_made_;  ///< For the handle that the function makes, if it makes one.
};

}  // namespace muster::python
