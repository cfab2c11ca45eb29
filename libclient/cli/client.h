// libmuster as the commands use it: on one thread, with failures thrown as Failure.
#pragma once

#include <muster.h>
#include <poll.h>

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "libclient/cli/arguments.h"
#include "libclient/cli/clock.h"
#include "libclient/cli/wait_notice.h"

namespace muster::cli {

template <auto Release>
struct ReleaseWith {
  void operator()(auto* handle) const { Release(handle); }
};
template <class T, auto Release>
using Owned = std::unique_ptr<T, ReleaseWith<Release>>;
using Reply = Owned<muster_result, muster_result_free>;

inline muster_bytes bytes_of(std::string_view text) { return {text.data(), text.size()}; }
inline std::string_view view_of(muster_bytes bytes) { return {bytes.data, bytes.size}; }
inline unsigned flag_if(bool wanted, muster_flag flag) { return wanted ? unsigned{flag} : 0; }

/// Throws the Failure that `status` calls for, unless it is MUSTER_OK.
void check(muster_status status, const char* message = muster_last_error());

/// A session, set up from the common options. It lives only while the program is in `wait` or in a blocking call.
/// Having no other thread is what makes it safe to fork.
class Client {
 public:
  explicit Client(const Arguments& arguments);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  /// Where the common options say that the agent is.
  static std::string socket_path(const Arguments& arguments);

  muster_client* get() const { return handle_.get(); }
  Millis session_timeout() const { return session_timeout_; }

  /// Makes a blocking call: `ask(muster_get, key, &options)`.
  template <class Call, class... Parameters>
  Reply ask(Call call, Parameters... parameters) {
    const WaitNotice notice(waiting_text());
    muster_result* result = nullptr;
    check(call(get(), parameters..., &result));
    return Reply(result);
  }

  /// The same, but null after the failure `expected`.
  template <class Call, class... Parameters>
  Reply ask_unless(muster_status expected, Call call, Parameters... parameters) {
    const WaitNotice notice(waiting_text());
    muster_result* result = nullptr;
    if (const muster_status status = call(get(), parameters..., &result); status != expected) check(status);
    return Reply(result);
  }

  /// The same, but null if what it asks for does not exist.
  template <class Call, class... Parameters>
  Reply find(Call call, Parameters... parameters) {
    return ask_unless(MUSTER_NOT_FOUND, call, parameters...);
  }

  /// The same for what only a message needs: null after any failure.
  template <class Call, class... Parameters>
  Reply try_ask(Call call, Parameters... parameters) {
    muster_result* result = nullptr;
    call(get(), parameters..., &result);
    return Reply(result);
  }

  /// Now, on the database's clock, which is the one that stamps keys and locks.
  std::int64_t database_time_ms() { return ask(muster_get_status, nullptr)->agent->time_ms; }

  /// Calls `on_page` with each page of a listing.
  void list(const std::string& path, unsigned flags, const std::function<void(const muster_result&)>& on_page);

  /// Whether the agent and its database are answering.
  bool in_touch() const;

  /// Whether the agent has had its database and lost it, so that it can answer only from memory.
  bool database_is_away();
  /// Says that `what` comes from the agent's memory, how old that is, and why.
  void report_cached(std::string_view what);

  /// Waits up to --timeout to be in touch with the database. It is for calls that would wait through an outage.
  void require_database();

  /// Sleeps until the library has done some work, one of `others` is ready, or `until`. Callbacks run here.
  /// It also reports an outage that lasts, and its end.
  void wait(const std::vector<int>& others = {}, Time until = kNever);

  /// Makes `wait` end the program when the reader of standard output goes.
  void end_with_output() { ends_with_output_ = true; }

  /// Keeps `wait` from writing to standard error, for a command that fills the screen.
  void keep_quiet() { reports_outages_ = false; }

  /// Tells `listener` of the socket now, then of each new one, and with -1 of each that closes. Null ends that.
  void share_socket(std::function<void(int)> listener);

 private:
  friend class Watch;

  std::string waiting_text() const;
  Time report_outage();

  Millis timeout_;
  Millis session_timeout_;
  bool ends_with_output_ = false;
  bool reports_outages_ = true;
  Time outage_start_ = kNever;
  bool outage_reported_ = false;
  int socket_ = -1;
  std::function<void(int)> socket_listener_;
  std::exception_ptr callback_failure_;
  /// It is destroyed first, since closing runs callbacks that use the rest.
  Owned<muster_client, muster_close> handle_;
};

/// Calls a handler with each event, for as long as it lives. What the handler throws, and a watch's own failure, come
/// out of Client::wait.
class Watch {
 public:
  using Handler = std::function<void(const muster_event&)>;

  /// `open` is muster_watch_open or muster_follow.
  Watch(Client& client, const std::string& path, const muster_options& options, Handler handler,
        decltype(&muster_watch_open) open = muster_watch_open);
  /// A watch that does nothing until `start`, which may be asynchronous, and may be called again if it fails.
  Watch(Client& client, Handler handler);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  muster_status start(const std::string& path, const muster_options* options);

 private:
  static void deliver(const muster_event* event, void* self);

  Client& client_;
  Handler handler_;
  Owned<muster_watch, muster_watch_close> handle_;
};

/// A task that a worker has claimed.
struct Assignment {
  std::int64_t job = 0;
  std::int64_t number = 0;  ///< As in muster_task_info.
  std::int64_t attempt = 0;
  std::string label;
  std::string prefix;
  std::string text;
  std::vector<std::int64_t> winners;
};

/// An asynchronous request. It may be dropped before its answer comes.
class Request {
 public:
  struct Answer {
    muster_status status = MUSTER_OK;
    std::string message;
    std::int64_t revision = 0;
    std::int64_t token = 0;
    Assignment assignment;
    Millis grants_resume_in{};  ///< From a status.

    /// Whether the same request may succeed later.
    bool is_transient() const {
      return status == MUSTER_UNAVAILABLE || status == MUSTER_UNKNOWN_OUTCOME || status == MUSTER_SESSION_ENDED;
    }
  };

  /// `start` makes the library call with the options that it is given.
  explicit Request(const std::function<muster_status(const muster_options*)>& start, muster_options options = {});

  /// Nothing until Client::wait has brought it.
  const std::optional<Answer>& answer() const { return *answer_; }

 private:
  using Slot = std::shared_ptr<std::optional<Answer>>;
  Slot answer_ = std::make_shared<std::optional<Answer>>();
};

}  // namespace muster::cli
