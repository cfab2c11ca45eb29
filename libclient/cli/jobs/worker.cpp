#include "libclient/cli/jobs/worker.h"

namespace muster::cli {

Worker::Worker(Client& client, const std::string& type, const muster_task_config& config, Start start)
    : start_(std::move(start)), one_job_(config.job != 0) {
  muster_task* opened = nullptr;
  check(muster_task_open(client.get(), type.c_str(), &config, &opened));
  task_.reset(opened);
}

void Worker::advance() {
  while (!has_no_more_tasks_) {
    if (request_) {
      const std::optional<Request::Answer> answer = request_->answer();
      if (!answer) return;
      request_.reset();
      on_answer(*answer);
    } else if (!work_) {
      request_.emplace([&](auto* options) { return muster_task_claim(task_.get(), MUSTER_FOREVER, options, nullptr); });
    } else if (!muster_task_running(task_.get())) {
      if (!work_->stop()) return;
      work_.reset();
    } else if (const Work::Step step = work_->next(); !std::holds_alternative<Work::Waiting>(step)) {
      perform(step);
    } else {
      return;
    }
  }
}

void Worker::on_answer(const Request::Answer& answer) {
  if (!work_) {
    has_no_more_tasks_ = one_job_ && answer.status == MUSTER_CANCELLED;
    if (has_no_more_tasks_) return;
    check(answer.status, answer.message.c_str());
    failing_ = false;
    runs_commit_task_ = answer.assignment.number == MUSTER_COMMIT_TASK;
    work_ = start_(answer.assignment);
  } else if (answer.status != MUSTER_OK && muster_task_running(task_.get())) {
    if (failing_) check(answer.status, answer.message.c_str());
    // The agent would refuse the same rows again, so only an internal error is worth another attempt. But a commit
    // task may have succeeded, so nothing but its own word may cancel the job.
    fail(answer.message, /*fatal=*/answer.status != MUSTER_INTERNAL && !runs_commit_task_);
  }
}

void Worker::perform(const Work::Step& step) {
  muster_task* const task = task_.get();
  if (const auto* rows = std::get_if<std::vector<base::Row>>(&step)) {
    std::vector<muster_row> native;
    native.reserve(rows->size());
    for (const base::Row& row : *rows) native.push_back({row.key.c_str(), bytes_of(row.value), row.erase, row.ttl_ms});
    request_.emplace([&](auto* options) { return muster_task_stage(task, native.data(), native.size(), options); });
  } else if (const auto* texts = std::get_if<std::vector<std::string>>(&step)) {
    std::vector<muster_bytes> native(texts->size());
    std::ranges::transform(*texts, native.begin(), bytes_of);
    request_.emplace([&](auto* options) { return muster_task_plan(task, native.data(), native.size(), options); });
  } else if (const auto* counts = std::get_if<RowCounts>(&step)) {
    const std::vector<muster_bad_row> bad_rows = counts->native_bad_rows();
    const muster_report report{counts->good, counts->bad, bad_rows.data(), bad_rows.size()};
    request_.emplace([&](auto* options) { return muster_task_finish(task, &report, options); });
  } else {
    const auto& [error, fatal] = std::get<Work::Failed>(step);
    fail(error, fatal);
  }
}

void Worker::fail(const std::string& error, bool fatal) {
  failing_ = true;
  request_.emplace([&](auto* options) { return muster_task_fail(task_.get(), error.c_str(), fatal, options); });
}

}  // namespace muster::cli
