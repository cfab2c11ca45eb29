// muster_jobs.h: workers.
#include <span>

#include "libclient/src/api.h"

using namespace muster;
using namespace muster::client;

struct muster_task final : Subscriber {
  muster_task(muster_client& owner, const muster_task_config& config)
      : Subscriber(owner), on_revoked(config.on_revoked), user(config.user) {}

  void report_revocation() {
    if (on_revoked == nullptr) return;
    client.deliver_urgently(
        delivery_of([this, kept = shared_from_this()] { unless_closed([this] { on_revoked(this, user); }); }));
  }

  void abandon(Session& session) override {
    if (session.tasks().running(id)) report_revocation();
  }

  void (*on_revoked)(muster_task*, void*);
  void* user;
  TaskId id{};
};

namespace {

muster_client* owner_of(muster_task* task) { return task != nullptr ? &task->client : nullptr; }

/// The start of a worker's own words, cut between characters.
std::string excerpt(const char* text) {
  constexpr std::size_t kLongest = base::kKiB;
  const std::string_view whole = text != nullptr ? text : "";
  std::size_t size = std::min(whole.size(), kLongest);
  while (size > 0 && size < whole.size() && (whole[size] & 0xc0) == 0x80) --size;
  return std::string(whole.substr(0, size));
}

/// Makes a request on a running task. `fill` writes its message from the caller's structs, or refuses them.
template <class Message, class Fill>
muster_status on_task(muster_task* task, const muster_options* options,
                      void (Tasks::*step)(TaskId, Message, Done<base::Position>), Fill fill) {
  return entry_point(owner_of(task), options, {}, nullptr, [&](const muster_options& given) {
    Message message;
    if (const muster_status status = fill(message); status != MUSTER_OK) return status;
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
    const muster_task_config given = config != nullptr ? *config : muster_task_config{};
    wire::Claim request{.type = text_of(type), .job = base::JobId{given.job}};
    if (const Refusal refusal = check_job_name("type", request.type)) return fail(*refusal);

    const auto made = std::make_shared<muster_task>(*client, given);
    muster_status status = client->use([&](Session& session) {
      made->id = session.tasks().open(std::move(request), [made] { made->report_revocation(); });
    });
    if (status != MUSTER_OK) return status;
    status = client->adopt(
        made, given.on_revoked != nullptr ? std::optional(muster_client::LaneName::kUrgent) : std::nullopt);
    if (status == MUSTER_OK) *task = made.get();
    return status;
  });
}

muster_status muster_task_claim(muster_task* task, int64_t wait_ms, const muster_options* options,
                                muster_result** result) {
  return entry_point(owner_of(task), options, {}, result, [&](const muster_options& given) {
    if (wait_ms < MUSTER_FOREVER) {
      return fail(MUSTER_INVALID, "a wait must not be negative, unless it is MUSTER_FOREVER");
    }
    return task->client.request(given, result, [&](Session& session, Time deadline, const Completion& completion) {
      session.tasks().claim(task->id, after(session.now(), wait_ms), deadline, completion);
    });
  });
}

bool muster_task_running(muster_task* task) {
  bool running = false;
  with_session(owner_of(task), [&](Session& session) { running = session.tasks().running(task->id); });
  return running;
}

muster_status muster_task_stage(muster_task* task, const muster_row* rows, size_t count,
                                const muster_options* options) {
  return on_task(task, options, &Tasks::stage, [&](wire::Stage& batch) {
    if (rows == nullptr && count != 0) return fail(MUSTER_INVALID, "there is a count of rows, but they are NULL");
    batch.rows.reserve(count);
    for (const muster_row& row : std::span(rows, count)) {
      if (!is_valid(row.value)) return fail(MUSTER_INVALID, kNullValue);
      wire::Put put{.key = text_of(row.key), .value = row.erase ? "" : text_of(row.value)};
      if (const Refusal refusal = check(put)) return fail(*refusal);
      batch.rows.push_back({std::move(put.key), std::move(put.value), row.erase});
    }
    return MUSTER_OK;
  });
}

muster_status muster_task_plan(muster_task* task, const muster_bytes* texts, size_t count,
                               const muster_options* options) {
  return on_task(task, options, &Tasks::stage, [&](wire::Stage& batch) {
    if (texts == nullptr && count != 0) return fail(MUSTER_INVALID, "there is a count of tasks, but they are NULL");
    for (const muster_bytes text : std::span(texts, count)) {
      if (!is_valid(text)) return fail(MUSTER_INVALID, kNullValue);
      if (text.size > base::kMaxTaskBytes) return fail(MUSTER_LIMIT, "a task's text is over the limit of 64 KiB");
      batch.tasks.push_back({text_of(text)});
    }
    return MUSTER_OK;
  });
}

muster_status muster_task_finish(muster_task* task, const muster_report* report, const muster_options* options) {
  return on_task(task, options, &Tasks::finish, [&](wire::FinishTask& request) {
    if (report == nullptr) return MUSTER_OK;
    if (report->bad_rows == nullptr && report->bad_row_count != 0) {
      return fail(MUSTER_INVALID, "there is a count of bad rows, but they are NULL");
    }
    if (report->good < 0 || report->bad < 0) return fail(MUSTER_INVALID, "a count of rows must not be negative");
    request.good = report->good;
    request.bad = report->bad;
    for (const muster_bad_row& row : std::span(report->bad_rows, std::min(report->bad_row_count, base::kMaxBadRows))) {
      request.bad_rows.push_back({excerpt(row.file), row.line, excerpt(row.reason)});
    }
    return MUSTER_OK;
  });
}

muster_status muster_task_fail(muster_task* task, const char* error, bool fatal, const muster_options* options) {
  return on_task(task, options, &Tasks::fail, [&](wire::FailTask& request) {
    request = {.error = excerpt(error), .fatal = fatal};
    return MUSTER_OK;
  });
}

void muster_task_release(muster_task* task) {
  with_session(owner_of(task), [&](Session& session) { session.tasks().release(task->id); });
}

void muster_task_close(muster_task* task) {
  if (task == nullptr || task->client.inherited()) return;
  guarded([&] {
    task->client.drop(*task, [&](Session& session) { session.tasks().close(task->id); });
    return MUSTER_OK;
  });
}
