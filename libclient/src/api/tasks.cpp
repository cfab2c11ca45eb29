// muster_jobs.h: workers.
#include "libclient/src/api/handles.h"

using namespace muster;
using namespace muster::client;

struct muster_task final : Holding<muster_task> {
  using Holding::Holding;

  void close(Session& session) override { session.tasks().close(id); }
  void abandon(Session& session) override {
    if (session.tasks().running(id)) report_loss();
  }

  TaskId id{};
};

namespace {

/// The first KiB of a worker's message, cut between UTF-8 characters.
std::string excerpt(const char* text) { return std::string(base::clip(text != nullptr ? text : "", base::kKiB)); }

/// Makes a request on a running task. `fill` writes its message from the caller's structs, or refuses them.
template <class Message, class Fill>
muster_status on_task(muster_task* task, const muster_options* options,
                      void (Tasks::*step)(TaskId, Message, Done<base::Position>), Fill fill) {
  return entry_point(client_of(task), options, {}, nullptr, [&](const muster_options& given) {
    Message message;
    fill(message);
    return task->client.request(given, nullptr, [&](Session& session, Time /*deadline*/, const Completion& completion) {
      (session.tasks().*step)(task->id, std::move(message), completion);
    });
  });
}

}  // namespace

muster_status muster_task_open(muster_client* client, const char* type, const muster_task_config* config,
                               muster_task** task) {
  if (task == nullptr) return fail(MUSTER_INVALID, "muster_task_open needs a place to put the handle");
  *task = nullptr;
  return entry_point(client, nullptr, {}, nullptr, [&](const muster_options& /*defaults*/) {
    const muster_task_config given = struct_of(config);
    wire::Claim request{
        .type = text_of(type), .job = base::JobId{given.job}, .commit = given.commit, .abort = given.abort};
    check_job_name("type", request.type);
    return std::make_shared<muster_task>(*client, given.on_revoked, given.user)
        ->add_to_client(task, [&](Session& session, const auto& on_revoked) {
          return session.tasks().open(std::move(request), on_revoked);
        });
  });
}

muster_status muster_task_claim(muster_task* task, int64_t wait_ms, const muster_options* options,
                                muster_result** result) {
  return wait_for_grant(task, wait_ms, options, result,
                        [&](Session& session, const auto&... rest) { session.tasks().claim(task->id, rest...); });
}

bool muster_task_running(muster_task* task) {
  bool running = false;
  with_session(client_of(task), [&](Session& session) { running = session.tasks().running(task->id); });
  return running;
}

muster_status muster_task_stage(muster_task* task, const muster_row* rows, size_t count,
                                const muster_options* options) {
  return on_task(task, options, &Tasks::stage, [&](wire::Stage& batch) {
    for (const muster_row& row : span_of(rows, count, "rows")) {
      wire::Put put{.key = text_of(row.key), .value = row.erase ? "" : text_of(row.value)};
      check(put);
      batch.rows.push_back({std::move(put.key), std::move(put.value), row.erase, row.ttl_ms});
    }
  });
}

muster_status muster_task_plan(muster_task* task, const muster_bytes* texts, size_t count,
                               const muster_options* options) {
  return on_task(task, options, &Tasks::stage, [&](wire::Stage& batch) {
    for (const muster_bytes text : span_of(texts, count, "tasks")) {
      require(text.size <= base::kMaxTaskBytes, "a task's text is over the limit of 64 KiB", base::Code::kLimit);
      batch.tasks.push_back({text_of(text)});
    }
  });
}

muster_status muster_task_finish(muster_task* task, const muster_report* report, const muster_options* options) {
  return on_task(task, options, &Tasks::finish, [&](wire::FinishTask& request) {
    if (report == nullptr) return;
    check_reserved(*report);
    const auto bad_rows = span_of(report->bad_rows, std::min(report->bad_row_count, base::kMaxBadRows), "bad rows");
    require(report->good >= 0 && report->bad >= 0, "a count of rows must not be negative");
    request.good = report->good;
    request.bad = report->bad;
    for (const muster_bad_row& row : bad_rows) {
      request.bad_rows.push_back({excerpt(row.file), row.line, excerpt(row.reason)});
    }
  });
}

muster_status muster_task_fail(muster_task* task, const char* error, bool fatal, const muster_options* options) {
  return on_task(task, options, &Tasks::fail,
                 [&](wire::FailTask& request) { request = {.error = excerpt(error), .fatal = fatal}; });
}

void muster_task_release(muster_task* task) {
  with_session(client_of(task), [&](Session& session) { session.tasks().release(task->id); });
}

void muster_task_close(muster_task* task) { close_handle(task); }
