// libmuster for C++17: handles that close themselves, and callbacks that are any callable.
//
// muster.h has the rules, and says what each call does. A request's failure is a value; only constructors, and what
// has no Result to return, throw muster::Error. Callbacks must not throw. A Watch or Lock keeps its client open.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "muster.h"

namespace muster {

inline constexpr std::chrono::milliseconds kForever{MUSTER_FOREVER};

inline std::string_view view(muster_bytes bytes) { return {bytes.data, bytes.size}; }
inline muster_bytes bytes(std::string_view text) { return {text.data(), text.size()}; }

class Error : public std::runtime_error {
 public:
  Error(muster_status status, const char* message) : std::runtime_error(message), status_(status) {}
  muster_status status() const { return status_; }

 private:
  muster_status status_;
};

/// The outcome of a request. `->` reaches the fields of muster_result, which are zero after a failure.
class Result {
 public:
  /// Takes over what a call of muster.h has just given this thread.
  Result(muster_status status, muster_result* result)
      : status_(status), message_(status == MUSTER_OK ? "" : muster_last_error()), result_(result) {}

  explicit operator bool() const { return status_ == MUSTER_OK; }
  muster_status status() const { return status_; }
  const std::string& message() const { return message_; }

  const muster_result* operator->() const {
    static constexpr muster_result kEmpty{};
    return result_ ? result_.get() : &kEmpty;
  }

  /// The value that a get found, or that the leader publishes.
  std::string_view value() const {
    const muster_entry* entry = (*this)->leader != nullptr ? &(*this)->leader->entry : (*this)->entry;
    return entry != nullptr ? view(entry->value) : std::string_view();
  }

  Result or_throw() && {
    if (!*this) throw Error(status_, message_.c_str());
    return std::move(*this);
  }

 private:
  struct Free {
    void operator()(muster_result* result) const { muster_result_free(result); }
  };

  muster_status status_;
  std::string message_;
  std::unique_ptr<muster_result, Free> result_;
};

/// As muster_options.
struct Options {
  unsigned flags = 0;
  std::chrono::milliseconds timeout{};
  std::vector<muster_condition> conditions{};
  std::int64_t from_revision = 0;
  std::function<void(const muster_result&)> done{};
  std::chrono::milliseconds ttl{};
};

/// As muster_config.
struct Config {
  std::string socket_path{};
  std::string name{};
  std::chrono::milliseconds session_timeout{};
  std::chrono::milliseconds timeout{};
  unsigned flags = 0;
  std::function<void(muster_state)> on_state{};
};

/// As muster_lock_config.
struct LockConfig {
  std::string value{};
  std::int64_t limit = 1;
  std::function<void()> on_lost{};
  bool shared = false;
};

using OnEvent = std::function<void(const muster_event&)>;

namespace detail {

/// Lives to the end of a call, even one that closes the handle which owns it.
template <class... Arguments>
struct Callback : std::enable_shared_from_this<Callback<Arguments...>> {
  explicit Callback(std::function<void(Arguments...)> target) : function(std::move(target)) {}

  // NOLINTNEXTLINE(bugprone-exception-escape): to terminate is better than to unwind through C.
  static void call(void* self, Arguments... arguments) noexcept {
    const auto kept = static_cast<Callback*>(self)->shared_from_this();
    if (kept->function) kept->function(arguments...);
  }

  std::function<void(Arguments...)> function;
};

/// A C string ends at a NUL, which would make the key another one. No key may hold this stand-in either.
inline std::string key_text(std::string_view key) {
  std::string text(key);
  for (char& byte : text) byte = byte == '\0' ? '\x7f' : byte;
  return text;
}

/// Calls `function` with `arguments`, then the C options, and then the place for a result if it takes one.
template <class Function, class... Arguments>
Result request(const Options& options, Function function, Arguments... arguments) {
  using Done = std::function<void(const muster_result&)>;
  std::unique_ptr<Done> done = options.done ? std::make_unique<Done>(options.done) : nullptr;
  const muster_done_fn complete = [](const muster_result* result, void* user) noexcept {
    (*std::unique_ptr<Done>(static_cast<Done*>(user)))(*result);
  };
  muster_options native{};
  native.flags = options.flags;
  native.timeout_ms = options.timeout.count();
  native.conditions = options.conditions.data();
  native.condition_count = options.conditions.size();
  native.from_revision = options.from_revision;
  native.done = done ? complete : nullptr;
  native.user = done.get();
  native.ttl_ms = options.ttl.count();
  muster_result* result = nullptr;
  muster_status status = MUSTER_OK;
  if constexpr (std::is_invocable_v<Function, Arguments..., const muster_options*>) {
    status = function(arguments..., &native);
  } else {
    status = function(arguments..., &native, &result);
  }
  if (status == MUSTER_OK) {
    [[maybe_unused]] const Done* const freed_by_complete = done.release();
  }
  return {status, result};
}

/// Closes a handle while what its callbacks need is still there.
template <class Handle, void (*close)(Handle*)>
struct Closer {
  void operator()(Handle* handle) {
    close(handle);
    callback.reset();
    client.reset();
  }

  std::shared_ptr<muster_client> client;
  std::shared_ptr<void> callback;
};

}  // namespace detail

/// Events stop when it is destroyed or reset.
using Watch = std::unique_ptr<muster_watch, detail::Closer<muster_watch, muster_watch_close>>;

class Client {
 public:
  explicit Client(const Config& config = {}) {
    using OnState = detail::Callback<muster_state>;
    const auto on_state = std::make_shared<OnState>(config.on_state);
    muster_config native{};
    native.socket_path = config.socket_path.c_str();
    native.name = config.name.c_str();
    native.session_timeout_ms = config.session_timeout.count();
    native.timeout_ms = config.timeout.count();
    native.flags = config.flags;
    if (config.on_state) native.on_state = [](muster_state state, void* user) { OnState::call(user, state); };
    native.user = on_state.get();
    muster_client* client = nullptr;
    Result(muster_open(&native, &client), nullptr).or_throw();
    client_.reset(client, detail::Closer<muster_client, muster_close>{nullptr, on_state});
  }

  /// For the rest of muster.h.
  muster_client* native() const { return client_.get(); }

  void announce_close() const { muster_announce_close(native()); }
  std::int64_t session_id() const { return muster_session_id(native()); }
  muster_state state() const { return muster_client_state(native()); }

  Result get(std::string_view key, const Options& options = {}) const { return call(muster_get, key, options); }
  Result erase(std::string_view key, const Options& options = {}) const { return call(muster_delete, key, options); }
  Result leader(std::string_view key, const Options& options = {}) const { return call(muster_leader, key, options); }
  Result locks(std::string_view path, const Options& options = {}) const { return call(muster_locks, path, options); }

  Result last_run(std::string_view key, const Options& options = {}) const {
    return call(muster_last_run, key, options);
  }

  Result put(std::string_view key, std::string_view value, const Options& options = {}) const {
    return call(muster_put, key, options, bytes(value));
  }

  Result add(std::string_view key, std::int64_t amount = 1, const Options& options = {}) const {
    return call(muster_add, key, options, amount);
  }

  Result register_key(std::string_view key, std::string_view value, const Options& options = {}) const {
    return call(muster_register, key, options, bytes(value));
  }

  Result deregister(std::string_view key, const Options& options = {}) const {
    return call(muster_deregister, key, options);
  }

  Result txn(const std::vector<muster_step>& then_steps, const std::vector<muster_step>& else_steps = {},
             const Options& options = {}) const {
    return call(muster_txn, options, then_steps.data(), then_steps.size(), else_steps.data(), else_steps.size());
  }

  /// Calls `each` with every key at or below `path`, a page at a time. It blocks, and gives the last page.
  Result list(std::string_view path, const std::function<void(const muster_entry&)>& each, Options options = {}) const {
    options.flags &= ~unsigned{MUSTER_CHILDREN};
    return pages(path, std::move(options), &muster_result::entries, each);
  }

  /// The same, with each name one level down.
  Result children(std::string_view path, const std::function<void(const char*)>& each, Options options = {}) const {
    options.flags |= MUSTER_CHILDREN;
    return pages(path, std::move(options), &muster_result::children, each);
  }

  [[nodiscard]] Watch watch(std::string_view path, OnEvent on_event, const Options& options = {}) const {
    return subscribe(muster_watch_open, path, std::move(on_event), options);
  }

  [[nodiscard]] Watch follow(std::string_view key, OnEvent on_event, const Options& options = {}) const {
    return subscribe(muster_follow, key, std::move(on_event), options);
  }

  Result status(const Options& options = {}) const { return call(muster_get_status, options); }
  Result sessions(const Options& options = {}) const { return call(muster_sessions, options); }
  Result agents(const Options& options = {}) const { return call(muster_agents, options); }
  Result evict(std::int64_t session, const Options& options = {}) const { return call(muster_evict, options, session); }

 private:
  friend class Jobs;
  friend class Lock;
  friend class Task;

  template <class Function, class... Arguments>
  Result call(Function function, const Options& options, Arguments... arguments) const {
    return detail::request(options, function, native(), arguments...);
  }

  template <class Function, class... Arguments>
  Result call(Function function, std::string_view key, const Options& options, Arguments... arguments) const {
    return call(function, options, detail::key_text(key).c_str(), arguments...);
  }

  template <class Field, class Each>
  Result pages(std::string_view path, Options options, Field field, const Each& each) const {
    options.done = nullptr;
    for (Result page = call(muster_list, path, options);; page = call(muster_list_more, options, page->cursor)) {
      for (std::size_t index = 0; index < page->count; ++index) each((page.operator->()->*field)[index]);
      if (page->cursor == 0) return page;
    }
  }

  template <class Open>
  Watch subscribe(Open open, std::string_view path, OnEvent on_event, const Options& options) const {
    using Callback = detail::Callback<const muster_event&>;
    const auto callback = std::make_shared<Callback>(std::move(on_event));
    const muster_event_fn forward = [](const muster_event* event, void* user) { Callback::call(user, *event); };
    muster_watch* handle = nullptr;
    detail::request(options, [&](const muster_options* given) {
      return open(native(), detail::key_text(path).c_str(), forward, callback.get(), given, &handle);
    }).or_throw();
    return {handle, {client_, callback}};
  }

  std::shared_ptr<muster_client> client_;
};

/// A lock handle. It works with std::lock_guard, and releases what it holds when it is destroyed.
class Lock {
 public:
  Lock(const Client& client, std::string_view key, const LockConfig& config = {}) {
    using OnLost = detail::Callback<>;
    const auto on_lost = std::make_shared<OnLost>(config.on_lost);
    muster_lock_config native{};
    native.value = bytes(config.value);
    native.limit = config.limit;
    native.shared = config.shared;
    native.user = on_lost.get();
    if (config.on_lost) native.on_lost = [](muster_lock* /*lock*/, void* user) { OnLost::call(user); };
    muster_lock* handle = nullptr;
    Result(muster_lock_open(client.native(), detail::key_text(key).c_str(), &native, &handle), nullptr).or_throw();
    lock_ = {handle, {client.client_, on_lost}};
  }

  muster_lock* native() const { return lock_.get(); }

  Result acquire(std::chrono::milliseconds wait = kForever, const Options& options = {}) const {
    return detail::request(options, muster_lock_acquire, native(), wait.count());
  }

  Result release(const Options& options = {}) const { return detail::request(options, muster_lock_release, native()); }

  Result once_begin(std::chrono::milliseconds period, std::int64_t at_ms = 0, const Options& options = {}) const {
    return detail::request(options, muster_once_begin, native(), period.count(), at_ms);
  }

  Result once_end(bool started, std::int64_t exit_status, const Options& options = {}) const {
    return detail::request(options, muster_once_end, native(), started, exit_status);
  }

  void cancel() const { muster_lock_cancel(native()); }
  std::int64_t token() const { return muster_lock_token(native()); }
  std::int64_t deadline_ms() const { return muster_lock_deadline_ms(native()); }

  void lock() const { acquire().or_throw(); }
  bool try_lock() const { return static_cast<bool>(acquire(std::chrono::milliseconds(0))); }
  void unlock() const { release(); }

 private:
  std::unique_ptr<muster_lock, detail::Closer<muster_lock, muster_lock_close>> lock_;
};

}  // namespace muster

#include "muster_jobs.hpp"
