#include "libclient/src/session/tasks.h"

namespace muster::client {
namespace {

base::Error job_cancelled() { return {base::Code::kCancelled, "the task was revoked"}; }

bool is_retryable(const base::Error& error) { return is_transient(error) && error.code != base::Code::kInternal; }

}  // namespace

TaskId Tasks::open(wire::Claim request, std::function<void()> on_revoked) {
  const TaskId id{++last_number_};
  Task& task = tasks_.try_emplace(id, timers_).first->second;
  task.request = std::move(request);
  task.on_revoked = std::move(on_revoked);
  return id;
}

void Tasks::close(TaskId id) {
  auto node = tasks_.extract(id);
  if (!node.empty()) end(node.mapped(), {base::Code::kCancelled, "the task handle was closed"});
}

void Tasks::close_all() {
  while (!tasks_.empty()) close(tasks_.begin()->first);
}

// ---- Claiming ----

void Tasks::claim(TaskId id, Time wait_until, Time deadline, Done<wire::ClaimReply> done) {
  Task& task = tasks_.at(id);
  if (task.state != State::kIdle) {
    return done(base::Error{base::Code::kInvalid,
                            "this handle already has or awaits a task; finish, fail or release it, or open another"});
  }
  task.state = State::kWaiting;
  task.progress = {
      .claimed = std::move(done),
      .claim_policy = {.deadline = std::max(wait_until, deadline), .repeat = Repeat::kNo, .wait_until = wait_until}};
  send_claim(id);
}

void Tasks::send_claim(TaskId id) {
  Task& task = tasks_.at(id);
  unclaim(task);
  task.timer.cancel();
  task.request.handle = base::LockHandle{++last_number_};
  task.progress.call = calls_.send(task.request, task.progress.claim_policy,
                                   [this, id](const auto& reply) { on_claim_reply(id, reply); });
}

void Tasks::on_claim_reply(TaskId id, const base::Result<wire::ClaimReply>& reply) {
  Task& task = tasks_.at(id);
  task.progress.call = 0;
  if (reply) {
    identity_.owns = true;
    task.state = State::kRunning;
    task.progress.of = reply->of;
    return complete(task.progress.claimed, reply);
  }
  // An agent that refuses forgets the claim, but a silent one may yet grant it.
  if (!is_transient(reply.error()) || !calls_.answered_call_was_sent()) task.request.handle = {};
  const Time again_at = timers_.now() + kRetryDelay;
  if (is_retryable(reply.error()) && again_at < task.progress.claim_policy.deadline) {
    return task.timer.set(again_at, [this, id] { send_claim(id); });
  }
  base::Error error = reply.error();
  if (error.code == base::Code::kUnknownOutcome) error.code = base::Code::kUnavailable;
  end(task, error);
}

void Tasks::release(TaskId id) {
  Task& task = tasks_.at(id);
  if (task.state != State::kIdle) end(task, {base::Code::kCancelled, "the task handle was released"});
}

// ---- Working ----

/// Takes `done` as the handle's one open request, or completes it with the reason why not.
bool Tasks::begin_request(Task& task, Done<base::Position>& done, bool despite_problem) {
  const bool running = task.state == State::kRunning;
  if (task.progress.problem && !(running && despite_problem)) {
    done(base::Error(*task.progress.problem));
  } else if (!running) {
    done(base::Error{base::Code::kInvalid, "this handle has no task; claim one first"});
  } else if (task.progress.done) {
    done(base::Error{base::Code::kInvalid, "a request on this task is still open; wait for it to complete"});
  } else {
    task.progress.done = std::move(done);
    return true;
  }
  return false;
}

void Tasks::stage(TaskId id, wire::Stage batch, Done<base::Position> done) {
  Task& task = tasks_.at(id);
  if (!begin_request(task, done, /*despite_problem=*/false)) return;
  Progress& progress = task.progress;
  const auto make_room = [&progress](std::size_t bytes) {
    const std::size_t count = progress.filling.rows.size() + progress.filling.tasks.size();
    if (count == base::kMaxPartRows || progress.filling_bytes + bytes > base::kMaxPartBytes) close_part(progress);
    progress.filling_bytes += bytes;
  };
  for (base::Row& row : batch.rows) {
    make_room(row.key.size() + row.value.size());
    progress.filling.rows.push_back(std::move(row));
  }
  for (wire::TaskText& planned : batch.tasks) {
    make_room(planned.text.size());
    progress.filling.tasks.push_back(std::move(planned));
  }
  send_due(id);
}

void Tasks::close_part(Progress& progress) {
  if (progress.filling.rows.empty() && progress.filling.tasks.empty()) return;
  progress.filling.of = progress.of;
  progress.filling.part = progress.part_count++;
  progress.parts.push_back({std::move(progress.filling)});
  progress.filling = {};
  progress.filling_bytes = 0;
}

void Tasks::finish(TaskId id, wire::FinishTask report, Done<base::Position> done) {
  Task& task = tasks_.at(id);
  if (!begin_request(task, done, /*despite_problem=*/false)) return;
  close_part(task.progress);
  report.of = task.progress.of;
  report.parts = task.progress.part_count;
  task.progress.report = std::move(report);
  send_due(id);
}

void Tasks::fail(TaskId id, wire::FailTask report, Done<base::Position> done) {
  Task& task = tasks_.at(id);
  if (!begin_request(task, done, /*despite_problem=*/true)) return;
  drop_parts(task.progress);
  report.of = task.progress.of;
  task.progress.report = std::move(report);
  send_due(id);
}

/// Sends what is due, and lets a `stage` return if there is room.
void Tasks::send_due(TaskId id) {
  Progress& progress = tasks_.at(id).progress;
  for (std::size_t index = 0; index < std::min(progress.parts.size(), kWindow); ++index) {
    Part& part = progress.parts[index];
    if (part.call != 0) continue;
    part.call = calls_.send(part.request, {}, [this, id, number = part.request.part](const auto& reply) {
      on_stage_reply(id, number, reply);
    });
  }
  if (std::holds_alternative<std::monostate>(progress.report)) {
    if (progress.done && progress.parts.size() <= kWindow) complete(progress.done, base::Position{});
  } else if (progress.parts.empty() && progress.call == 0) {
    const auto then = [this, id](const base::Result<base::Position>& reply) { on_report_reply(id, reply); };
    const auto* finished = std::get_if<wire::FinishTask>(&progress.report);
    progress.call = finished != nullptr ? calls_.send(*finished, {}, then)
                                        : calls_.send(std::get<wire::FailTask>(progress.report), {}, then);
  }
}

void Tasks::on_stage_reply(TaskId id, std::int64_t part, const base::Result<base::Position>& reply) {
  std::deque<Part>& parts = tasks_.at(id).progress.parts;
  const auto found = std::ranges::find(parts, part, [](const Part& sent) { return sent.request.part; });
  found->call = 0;
  if (!reply) return on_refusal(id, reply.error());
  parts.erase(found);
  send_due(id);
}

void Tasks::on_report_reply(TaskId id, const base::Result<base::Position>& reply) {
  Task& task = tasks_.at(id);
  task.progress.call = 0;
  if (!reply) return on_refusal(id, reply.error());
  task.request.handle = {};
  reset(task, {base::Code::kInvalid, "the task is over; claim another first"}).done(reply);
}

void Tasks::on_refusal(TaskId id, const base::Error& error) {
  Progress& progress = tasks_.at(id).progress;
  if (error.code == base::Code::kCancelled || error.code == base::Code::kSessionEnded) return revoke(id, error);
  if (is_retryable(error)) {
    return tasks_.at(id).timer.set(timers_.now() + kRetryDelay, [this, id] { send_due(id); });
  }
  drop_parts(progress);
  progress.report = {};
  progress.problem = error;
  if (progress.done) complete(progress.done, error);
}

// ---- Ending ----

void Tasks::drop_parts(Progress& progress) {
  for (Part& part : progress.parts) calls_.drop(part.call);
  progress.parts.clear();
  progress.filling = {};
}

/// Has the agent forget the handle, if it may know of it.
void Tasks::unclaim(Task& task) {
  const base::LockHandle handle = std::exchange(task.request.handle, {});
  const bool unsent = task.state == State::kWaiting && task.progress.call != 0 && !calls_.was_sent(task.progress.call);
  calls_.drop(task.progress.call);
  if (handle != base::LockHandle{} && !unsent) calls_.send(wire::Unclaim{handle}, {}, kIgnore);
}

/// Makes the handle idle, with `why` as its answer until it claims again. Gives what was open.
Tasks::Progress Tasks::reset(Task& task, const base::Error& why) {
  unclaim(task);
  drop_parts(task.progress);
  task.timer.cancel();
  task.state = State::kIdle;
  return std::exchange(task.progress, {.problem = why});
}

void Tasks::end(Task& task, const base::Error& why) {
  const Progress last = reset(task, why);
  if (last.claimed) {
    task.progress.problem.reset();
    last.claimed(why);
  }
  if (last.done) last.done(why);
}

void Tasks::revoke(TaskId id, const base::Error& why) {
  const auto found = tasks_.find(id);
  if (found == tasks_.end() || found->second.state != State::kRunning) return;
  const std::function<void()> on_revoked = found->second.on_revoked;
  // The handle is forgotten and not unclaimed, because unclaiming would refund an attempt that has been used up.
  found->second.request.handle = {};
  end(found->second, why);
  if (tasks_.contains(id)) on_revoked();
}

// ---- For the session ----

std::vector<base::LockHandle> Tasks::with_handles(std::vector<base::LockHandle> handles) const {
  for (const TaskId id : ids(State::kRunning)) handles.push_back(tasks_.at(id).request.handle);
  return handles;
}

std::vector<base::LockHandle> Tasks::reconcile(std::vector<base::LockHandle> handles) {
  for (const TaskId id : ids(State::kRunning)) {
    const auto found = tasks_.find(id);
    if (found == tasks_.end() || std::erase(handles, found->second.request.handle) != 0) continue;
    // If its report is what ended the claim, the answer to that says so.
    if (found->second.progress.call == 0) revoke(id, job_cancelled());
  }
  const auto is_claim = [](base::LockHandle handle) { return handle > base::LockHandle{kFirstHandle}; };
  for (const base::LockHandle stray : handles) {
    if (is_claim(stray)) calls_.send(wire::Unclaim{stray}, {}, kIgnore);
  }
  std::erase_if(handles, is_claim);
  for (const TaskId id : ids(State::kWaiting)) {
    if (tasks_.at(id).progress.call == 0) send_claim(id);
  }
  return handles;
}

void Tasks::revoked(base::LockHandle handle) {
  const auto found = std::ranges::find(tasks_, handle, [](const auto& pair) { return pair.second.request.handle; });
  // A report that is on its way may itself have ended the job, and gets its own answer.
  if (found != tasks_.end() && found->second.progress.call == 0) revoke(found->first, job_cancelled());
}

void Tasks::lose_all(const base::Error& error) {
  for (const TaskId id : ids(State::kWaiting)) {
    if (calls_.was_sent(tasks_.at(id).progress.call)) send_claim(id);
  }
  for (const TaskId id : ids(State::kRunning)) revoke(id, error);
}

std::vector<TaskId> Tasks::ids(State state) const {
  std::vector<TaskId> ids;
  for (const auto& [id, task] : tasks_) {
    if (task.state == state) ids.push_back(id);
  }
  return ids;
}

}  // namespace muster::client
