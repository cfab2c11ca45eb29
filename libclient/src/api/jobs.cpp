// muster_jobs.h: submitting and following jobs.
#include "libclient/src/api/handles.h"

using namespace muster;
using namespace muster::client;

struct muster_subscription final : Handle {
  muster_subscription(muster_client& owner, const muster_job_callbacks& given) : Handle(owner), callbacks(given) {}

  void report(Milestone milestone, const base::JobSummary& job) {
    auto answer = std::make_shared<OwnedResult>();
    answer->fill(job);
    const auto callback = milestone == Milestone::kCommitted ? callbacks.after_committed
                          : milestone == Milestone::kVisible ? callbacks.after_visible
                                                             : callbacks.after_aborted;
    deliver(milestone != Milestone::kCommitted, [this, callback, answer] {
      if (callback != nullptr) callback(answer->job, callbacks.user);
    });
  }

  void report(const base::Error& error) {
    deliver(/*last=*/true, [this, error] {
      if (callbacks.on_error != nullptr)
        callbacks.on_error(status_of(error.code), error.message.c_str(), callbacks.user);
    });
  }

  void close(Session& session) override { session.jobs().unsubscribe(id); }
  void abandon(Session& /*session*/) override { report({base::Code::kInternal, "out of memory"}); }

  template <class Callback>
  void deliver(bool last, Callback callback) {
    if (over) return;
    over = last;
    client.ordered.push([this, last, kept = shared_from_this(), callback = std::move(callback)] {
      unless_closed(callback);
      if (last && frees_itself) close_handle(this);
    });
  }

  muster_job_callbacks callbacks;
  SubscriptionId id{};
  bool over = false;
};

namespace {

/// Runs `body` with a request that names a job.
template <class Request, class Body>
muster_status about_job(muster_client* client, const char* label, int64_t id, const muster_options* options,
                        muster_result** result, Body body) {
  return entry_point(client, options, {}, result, [&](const muster_options& given) {
    Request request{.label = id == 0 ? text_of(label) : "", .job = base::JobId{id}};
    if (id == 0) check_job_name("label", request.label);
    return body(request, given);
  });
}

}  // namespace

const char* muster_job_state_name(muster_job_state state) {
  if (static_cast<unsigned>(state) > MUSTER_JOB_CANCELLED) return "unknown";
  return base::name_of(static_cast<base::JobState>(state)).begin();
}

muster_status muster_job_submit(muster_client* client, const char* label, const char* type,
                                const muster_job_config* config, const muster_options* options,
                                muster_result** result) {
  return entry_point(client, options, {}, result, [&](const muster_options& given) {
    const muster_job_config job = struct_of(config);
    if (job.spec.size > base::kMaxValueBytes) return fail(MUSTER_LIMIT, "a job's spec is over the limit of 1 MiB");
    wire::SubmitJob request{.label = text_of(label),
                            .type = text_of(type),
                            .spec = text_of(job.spec),
                            .replace = job.replace,
                            .all = job.all,
                            .max_filter_ratio = job.max_filter_ratio,
                            .needs_commit = job.needs_commit};
    if (job.prefix != nullptr) request.prefix = job.prefix;
    if (job.job_timeout_ms != 0) request.job_timeout_ms = job.job_timeout_ms;
    if (job.max_attempts != 0) request.max_attempts = job.max_attempts;
    check_job_name("label", request.label);
    check_job_name("type", request.type);
    check_key(request.prefix);
    return client->request(given, result, [&](Session& session, Time deadline, const Completion& completion) {
      session.jobs().submit(request, deadline, completion);
    });
  });
}

muster_status muster_job_show(muster_client* client, const char* label, int64_t id, const muster_options* options,
                              muster_result** result) {
  return about_job<wire::ShowJob>(client, label, id, options, result, [&](auto& request, const muster_options& given) {
    return send(*client, std::move(request), given, result);
  });
}

muster_status muster_job_cancel(muster_client* client, const char* label, int64_t id, const muster_options* options,
                                muster_result** result) {
  return about_job<wire::CancelJob>(client, label, id, options, result, [&](const auto& request, const auto& given) {
    return client->request(given, result, [&](Session& session, Time deadline, const Completion& completion) {
      session.jobs().cancel(request, deadline, completion);
    });
  });
}

muster_status muster_jobs(muster_client* client, const muster_options* options, muster_result** result) {
  return send_plain(client, options, result, [&] { return wire::ListJobs{}; });
}

muster_status muster_job_subscribe(muster_client* client, const char* label, int64_t id,
                                   const muster_job_callbacks* callbacks, const muster_options* options,
                                   muster_subscription** subscription) {
  if (subscription != nullptr) *subscription = nullptr;
  return about_job<wire::ShowJob>(client, label, id, options, nullptr, [&](auto& request, const muster_options& given) {
    if (callbacks == nullptr) return fail(MUSTER_INVALID, "a subscription needs callbacks");
    const auto made = std::make_shared<muster_subscription>(*client, struct_of(callbacks));
    return open_stream(made, given, subscription, [&](Session& session, Time deadline, const Completion& completion) {
      const auto report = [made](const auto&... news) { made->report(news...); };
      made->id = session.jobs().subscribe(std::move(request), deadline, {report, report}, completion);
    });
  });
}

void muster_subscription_close(muster_subscription* subscription) { close_handle(subscription); }
