// libmuster for C++17: load jobs. This is a part of muster.hpp. Each of these keeps its client open.
#pragma once

#ifndef MUSTER_H
#error "include <muster.hpp> instead"
#endif

namespace muster {

/// A job by its id, or the latest with a label.
struct JobName {
  JobName(std::int64_t job) : id(job) {}
  JobName(const char* text) : label(text) {}
  JobName(const std::string& text) : label(detail::key_text(text)) {}

  std::string label{};
  std::int64_t id = 0;
};

/// As muster_job_callbacks.
struct JobCallbacks {
  std::function<void(const muster_job&)> after_committed{};
  std::function<void(const muster_job&)> after_visible{};
  std::function<void(const muster_job&)> after_aborted{};
  std::function<void(muster_status, const char*)> on_error{};
};

/// Callbacks stop when it is destroyed or reset.
using Subscription =
    std::unique_ptr<muster_subscription, detail::Closer<muster_subscription, muster_subscription_close>>;

namespace detail {

/// Lives to the end of a call, as Callback does.
struct JobListener : std::enable_shared_from_this<JobListener> {
  explicit JobListener(JobCallbacks given) : callbacks(std::move(given)) {}

  template <auto which, class... Arguments>
  // NOLINTNEXTLINE(bugprone-exception-escape): as in Callback.
  static void call(void* self, const Arguments&... arguments) noexcept {
    const auto kept = static_cast<JobListener*>(self)->shared_from_this();
    if (kept->callbacks.*which) (kept->callbacks.*which)(arguments...);
  }

  template <auto which>
  static void forward(const muster_job* job, void* self) {
    call<which>(self, *job);
  }

  JobCallbacks callbacks;
};

}  // namespace detail

class Jobs {
 public:
  explicit Jobs(const Client& client) : client_(client.client_) {}

  Result submit(std::string_view label, std::string_view type, const muster_job_config& config = {},
                const Options& options = {}) const {
    return detail::request(options, muster_job_submit, client_.get(), detail::key_text(label).c_str(),
                           detail::key_text(type).c_str(), &config);
  }

  Result show(const JobName& job, const Options& options = {}) const {
    return detail::request(options, muster_job_show, client_.get(), job.label.c_str(), job.id);
  }

  Result cancel(const JobName& job, const Options& options = {}) const {
    return detail::request(options, muster_job_cancel, client_.get(), job.label.c_str(), job.id);
  }

  Result list(const Options& options = {}) const { return detail::request(options, muster_jobs, client_.get()); }

  [[nodiscard]] Subscription subscribe(const JobName& job, JobCallbacks callbacks, const Options& options = {}) const {
    using Listener = detail::JobListener;
    const auto listener = std::make_shared<Listener>(std::move(callbacks));
    muster_job_callbacks native{};
    native.after_committed = Listener::forward<&JobCallbacks::after_committed>;
    native.after_visible = Listener::forward<&JobCallbacks::after_visible>;
    native.after_aborted = Listener::forward<&JobCallbacks::after_aborted>;
    native.on_error = [](muster_status status, const char* message, void* user) {
      Listener::call<&JobCallbacks::on_error>(user, status, message);
    };
    native.user = listener.get();
    muster_subscription* handle = nullptr;
    detail::request(options, [&](const muster_options* given) {
      return muster_job_subscribe(client_.get(), job.label.c_str(), job.id, &native, given, &handle);
    }).or_throw();
    return {handle, {client_, listener}};
  }

 private:
  std::shared_ptr<muster_client> client_;
};

/// As muster_task_config.
struct TaskConfig {
  std::int64_t job = 0;
  std::function<void()> on_revoked{};
  bool commit = false;
  bool abort = false;
};

/// A worker's handle. It gives its task back when it is destroyed.
class Task {
 public:
  Task(const Client& client, std::string_view type, const TaskConfig& config = {}) {
    using OnRevoked = detail::Callback<>;
    const auto on_revoked = std::make_shared<OnRevoked>(config.on_revoked);
    muster_task_config native{};
    native.job = config.job;
    native.commit = config.commit;
    native.abort = config.abort;
    native.user = on_revoked.get();
    if (config.on_revoked) native.on_revoked = [](muster_task* /*task*/, void* user) { OnRevoked::call(user); };
    muster_task* handle = nullptr;
    Result(muster_task_open(client.native(), detail::key_text(type).c_str(), &native, &handle), nullptr).or_throw();
    task_ = {handle, {client.client_, on_revoked}};
  }

  muster_task* native() const { return task_.get(); }
  bool running() const { return muster_task_running(native()); }
  void release() const { muster_task_release(native()); }

  Result claim(std::chrono::milliseconds wait = kForever, const Options& options = {}) const {
    return detail::request(options, muster_task_claim, native(), wait.count());
  }

  Result stage(const std::vector<muster_row>& rows, const Options& options = {}) const {
    return detail::request(options, muster_task_stage, native(), rows.data(), rows.size());
  }

  Result plan(const std::vector<std::string>& tasks, const Options& options = {}) const {
    std::vector<muster_bytes> texts;
    texts.reserve(tasks.size());
    for (const std::string& task : tasks) texts.push_back(bytes(task));
    return detail::request(options, muster_task_plan, native(), texts.data(), texts.size());
  }

  Result finish(const muster_report& report = {}, const Options& options = {}) const {
    return detail::request(options, muster_task_finish, native(), &report);
  }

  Result fail(const std::string& error, bool fatal = false, const Options& options = {}) const {
    return detail::request(options, muster_task_fail, native(), error.c_str(), fatal);
  }

 private:
  std::unique_ptr<muster_task, detail::Closer<muster_task, muster_task_close>> task_;
};

}  // namespace muster
