#include "libclient/src/logic/tasks.h"

namespace muster::client {
namespace {

base::Error job_cancelled() { return {base::Code::kCancelled, "the task was revoked"}; }

bool worth_repeating(const base::Error& error) { return is_passing(error) && error.code != base::Code::kInternal; }

}  // namespace

TaskId Tasks::open(wire::Claim request, std::function<void()> on_revoked) {
  const TaskId id{++last_number_};
  tasks_.emplace(id, Task{.request = std::move(request), .on_revoked = std::move(on_revoked)});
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
  task.now = {
      .claimed = std::move(done),
      .claim_policy = {.deadline = std::max(wait_until, deadline), .repeat = Repeat::kNo, .wait_until = wait_until}};
  ask(id);
}

void Tasks::ask(TaskId id) {
  Task& task = tasks_.at(id);
  unclaim(task);
  context_.timers.cancel(task.now.timer);
  task.request.handle = base::LockHandle{++last_number_};
  task.now.call =
      context_.calls.send(task.request, task.now.claim_policy, [this, id](const auto& reply) { answered(id, reply); });
}

void Tasks::answered(TaskId id, const base::Result<wire::ClaimReply>& reply) {
  Task& task = tasks_.at(id);
  task.now.call = 0;
  if (reply) {
    context_.owns = true;
    task.state = State::kRunning;
    task.now.of = reply->of;
    return std::exchange(task.now.claimed, {})(reply);
  }
  // An agent that refuses forgets the claim, but a silent one may yet grant it.
  if (!is_passing(reply.error()) || !context_.calls.answered_call_was_sent()) task.request.handle = {};
  const Time again_at = context_.now() + kRetryDelay;
  if (worth_repeating(reply.error()) && again_at < task.now.claim_policy.deadline) {
    return context_.timers.set(task.now.timer, again_at, [this, id] { ask(id); });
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
bool Tasks::admit(Task& task, Done<base::Position>& done, bool despite_problem) {
  const bool running = task.state == State::kRunning;
  if (task.now.problem && !(running && despite_problem)) {
    done(base::Error(*task.now.problem));
  } else if (!running) {
    done(base::Error{base::Code::kInvalid, "this handle has no task; claim one first"});
  } else if (task.now.done) {
    done(base::Error{base::Code::kInvalid, "a request on this task is still open; wait for it to complete"});
  } else {
    task.now.done = std::move(done);
    return true;
  }
  return false;
}

void Tasks::stage(TaskId id, wire::Stage batch, Done<base::Position> done) {
  Task& task = tasks_.at(id);
  if (!admit(task, done, /*despite_problem=*/false)) return;
  Progress& now = task.now;
  const auto make_room = [&now](std::size_t bytes) {
    const std::size_t count = now.filling.rows.size() + now.filling.tasks.size();
    if (count == base::kMaxPartRows || now.filling_bytes + bytes > base::kMaxPartBytes) seal(now);
    now.filling_bytes += bytes;
  };
  for (base::Row& row : batch.rows) {
    make_room(row.key.size() + row.value.size());
    now.filling.rows.push_back(std::move(row));
  }
  for (wire::TaskText& planned : batch.tasks) {
    make_room(planned.text.size());
    now.filling.tasks.push_back(std::move(planned));
  }
  pump(id);
}

void Tasks::seal(Progress& now) {
  if (now.filling.rows.empty() && now.filling.tasks.empty()) return;
  now.filling.of = now.of;
  now.filling.part = now.part_count++;
  now.parts.push_back({std::exchange(now.filling, {})});
  now.filling_bytes = 0;
}

void Tasks::finish(TaskId id, wire::FinishTask report, Done<base::Position> done) {
  Task& task = tasks_.at(id);
  if (!admit(task, done, /*despite_problem=*/false)) return;
  seal(task.now);
  report.of = task.now.of;
  report.parts = task.now.part_count;
  task.now.report = std::move(report);
  pump(id);
}

void Tasks::fail(TaskId id, wire::FailTask report, Done<base::Position> done) {
  Task& task = tasks_.at(id);
  if (!admit(task, done, /*despite_problem=*/true)) return;
  drop_parts(task.now);
  report.of = task.now.of;
  task.now.report = std::move(report);
  pump(id);
}

/// Sends what is due, and lets a `stage` return if there is room.
void Tasks::pump(TaskId id) {
  Progress& now = tasks_.at(id).now;
  for (std::size_t index = 0; index < std::min(now.parts.size(), kWindow); ++index) {
    Part& part = now.parts[index];
    if (part.call != 0) continue;
    part.call = context_.calls.send(
        part.request, {}, [this, id, number = part.request.part](const auto& reply) { stored(id, number, reply); });
  }
  if (std::holds_alternative<std::monostate>(now.report)) {
    if (now.done && now.parts.size() <= kWindow) std::exchange(now.done, {})(base::Position{});
  } else if (now.parts.empty() && now.call == 0) {
    const auto then = [this, id](const base::Result<base::Position>& reply) { reported(id, reply); };
    const auto* finished = std::get_if<wire::FinishTask>(&now.report);
    now.call = finished != nullptr ? context_.calls.send(*finished, {}, then)
                                   : context_.calls.send(std::get<wire::FailTask>(now.report), {}, then);
  }
}

void Tasks::stored(TaskId id, std::int64_t part, const base::Result<base::Position>& reply) {
  std::deque<Part>& parts = tasks_.at(id).now.parts;
  const auto found = std::ranges::find(parts, part, [](const Part& sent) { return sent.request.part; });
  found->call = 0;
  if (!reply) return refused(id, reply.error());
  parts.erase(found);
  pump(id);
}

void Tasks::reported(TaskId id, const base::Result<base::Position>& reply) {
  Task& task = tasks_.at(id);
  task.now.call = 0;
  if (!reply) return refused(id, reply.error());
  task.request.handle = {};
  reset(task, {base::Code::kInvalid, "the task is over; claim another first"}).done(reply);
}

void Tasks::refused(TaskId id, const base::Error& error) {
  Progress& now = tasks_.at(id).now;
  if (error.code == base::Code::kCancelled || error.code == base::Code::kSessionEnded) return revoke(id, error);
  if (worth_repeating(error)) {
    return context_.timers.set(now.timer, context_.now() + kRetryDelay, [this, id] { pump(id); });
  }
  drop_parts(now);
  now.report = {};
  now.problem = error;
  if (now.done) std::exchange(now.done, {})(error);
}

// ---- Ending ----

void Tasks::drop_parts(Progress& now) {
  for (const Part& part : now.parts) context_.calls.drop(part.call);
  now.parts.clear();
  now.filling = {};
}

/// Has the agent forget the handle, if it may know of it.
void Tasks::unclaim(Task& task) {
  const base::LockHandle handle = std::exchange(task.request.handle, {});
  const bool unsent = task.state == State::kWaiting && task.now.call != 0 && !context_.calls.was_sent(task.now.call);
  context_.calls.drop(std::exchange(task.now.call, 0));
  if (handle != base::LockHandle{} && !unsent) context_.calls.send(wire::Unclaim{handle}, {}, kIgnore);
}

/// Makes the handle idle, with `why` as its answer until it claims again. Gives what was open.
Tasks::Progress Tasks::reset(Task& task, const base::Error& why) {
  unclaim(task);
  drop_parts(task.now);
  context_.timers.cancel(task.now.timer);
  task.state = State::kIdle;
  return std::exchange(task.now, {.problem = why});
}

void Tasks::end(Task& task, const base::Error& why) {
  const Progress last = reset(task, why);
  if (last.claimed) {
    task.now.problem.reset();
    last.claimed(why);
  }
  if (last.done) last.done(why);
}

void Tasks::revoke(TaskId id, const base::Error& why) {
  const auto found = tasks_.find(id);
  if (found == tasks_.end() || found->second.state != State::kRunning) return;
  const std::function<void()> on_revoked = found->second.on_revoked;
  // Giving it back would return the attempt that a lost lease has used up.
  found->second.request.handle = {};
  end(found->second, why);
  if (tasks_.contains(id)) on_revoked();
}

// ---- For the session ----

std::vector<base::LockHandle> Tasks::with_handles(std::vector<base::LockHandle> handles) const {
  for (const TaskId id : ids(State::kRunning)) handles.push_back(tasks_.at(id).request.handle);
  return handles;
}

std::vector<base::LockHandle> Tasks::greeted(std::vector<base::LockHandle> places) {
  for (const TaskId id : ids(State::kRunning)) {
    const auto found = tasks_.find(id);
    if (found == tasks_.end() || std::erase(places, found->second.request.handle) != 0) continue;
    // If its report is what ended the claim, the answer to that says so.
    if (found->second.now.call == 0) revoke(id, job_cancelled());
  }
  const auto is_claim = [](base::LockHandle handle) { return handle > base::LockHandle{kFirstHandle}; };
  for (const base::LockHandle stray : places) {
    if (is_claim(stray)) context_.calls.send(wire::Unclaim{stray}, {}, kIgnore);
  }
  std::erase_if(places, is_claim);
  for (const TaskId id : ids(State::kWaiting)) {
    if (tasks_.at(id).now.call == 0) ask(id);
  }
  return places;
}

void Tasks::revoked(base::LockHandle handle) {
  const auto found = std::ranges::find(tasks_, handle, [](const auto& pair) { return pair.second.request.handle; });
  // A report that is on its way may itself have ended the job, and gets its own answer.
  if (found != tasks_.end() && found->second.now.call == 0) revoke(found->first, job_cancelled());
}

void Tasks::lose_all(const base::Error& error) {
  for (const TaskId id : ids(State::kWaiting)) {
    if (context_.calls.was_sent(tasks_.at(id).now.call)) ask(id);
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
