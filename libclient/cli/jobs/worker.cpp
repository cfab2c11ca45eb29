#include "libclient/cli/jobs/worker.h"

namespace muster::cli {

Worker::Worker(Client& client, const std::string& type, std::int64_t job, Start start)
    : start_(std::move(start)), one_job_(job != 0) {
  const muster_task_config config{.job = job};
  muster_task* opened = nullptr;
  check(muster_task_open(client.get(), type.c_str(), &config, &opened));
  task_.reset(opened);
}

void Worker::advance() {
  while (!retired_) {
    if (asked_ != Asked::kNothing) {
      if (!*mailbox_) return;
      answered(std::exchange(asked_, Asked::kNothing), *std::exchange(*mailbox_, std::nullopt));
    } else if (!work_) {
      ask(Asked::kClaim, [&](const muster_options* options) {
        return muster_task_claim(task_.get(), MUSTER_FOREVER, options, nullptr);
      });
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

void Worker::ask(Asked what, const std::function<muster_status(const muster_options*)>& call) {
  const muster_done_fn deliver = [](const muster_result* result, void* user) {
    const std::unique_ptr<Mailbox> mailbox(static_cast<Mailbox*>(user));
    Answer& answer = (*mailbox)->emplace(Answer{result->status, result->message});
    if (const muster_task_info* task = result->task) {
      answer.assignment = {task->number, task->attempt, task->label, task->prefix, std::string(view_of(task->text))};
    }
  };
  asked_ = what;
  const muster_options options{.done = deliver, .user = new Mailbox(mailbox_)};
  if (const muster_status status = call(&options); status != MUSTER_OK) {
    const muster_result refusal{.status = status, .message = muster_last_error()};
    deliver(&refusal, options.user);
  }
}

void Worker::answered(Asked what, const Answer& answer) {
  if (what == Asked::kClaim) {
    retired_ = one_job_ && answer.status == MUSTER_CANCELLED;
    if (retired_) return;
    check(answer.status, answer.message.c_str());
    failing_ = false;
    work_ = start_(answer.assignment);
  } else if (answer.status != MUSTER_OK && muster_task_running(task_.get())) {
    if (failing_) check(answer.status, answer.message.c_str());
    // What the agent refused once, it would refuse again.
    fail(answer.message, /*fatal=*/answer.status != MUSTER_INTERNAL);
  }
}

void Worker::perform(const Work::Step& step) {
  muster_task* const task = task_.get();
  if (const auto* rows = std::get_if<std::vector<base::Row>>(&step)) {
    std::vector<muster_row> native;
    native.reserve(rows->size());
    for (const base::Row& row : *rows) native.push_back({row.key.c_str(), bytes_of(row.value), row.erase});
    ask(Asked::kStage, [&](auto* options) { return muster_task_stage(task, native.data(), native.size(), options); });
  } else if (const auto* texts = std::get_if<std::vector<std::string>>(&step)) {
    std::vector<muster_bytes> native(texts->size());
    std::ranges::transform(*texts, native.begin(), bytes_of);
    ask(Asked::kStage, [&](auto* options) { return muster_task_plan(task, native.data(), native.size(), options); });
  } else if (const auto* tally = std::get_if<Tally>(&step)) {
    const std::vector<muster_bad_row> bad_rows = tally->native_bad_rows();
    const muster_report report{tally->good, tally->bad, bad_rows.data(), bad_rows.size()};
    ask(Asked::kReport, [&](auto* options) { return muster_task_finish(task, &report, options); });
  } else {
    fail(std::get<Work::Failed>(step).error, /*fatal=*/false);
  }
}

void Worker::fail(const std::string& error, bool fatal) {
  failing_ = true;
  ask(Asked::kReport, [&](auto* options) { return muster_task_fail(task_.get(), error.c_str(), fatal, options); });
}

}  // namespace muster::cli
