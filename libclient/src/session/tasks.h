// A client's task handles: its side of being a worker.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "libclient/src/session/calls.h"
#include "libclient/src/session/identity.h"
#include "libclient/wire/job_messages.h"

namespace muster::client {

enum class TaskId : std::int64_t {};

/// Promises that a claim which its caller never saw is given back, that a task is finished only when all its parts are
/// stored, and that what it sends is sent again for as long as the attempt lives.
class Tasks {
 public:
  /// How many parts of one task may be on their way before `stage` waits.
  static constexpr std::size_t kWindow = 4;

  Tasks(Timers& timers, Calls& calls, Identity& identity) : timers_(timers), calls_(calls), identity_(identity) {}

  /// `request` has the type, and perhaps the job.
  TaskId open(wire::Claim request, std::function<void()> on_revoked);
  void close(TaskId id);

  /// Waits for a task until `wait_until`. The agent has until the later of that and `deadline` to answer.
  void claim(TaskId id, Time wait_until, Time deadline, Done<wire::ClaimReply> done);
  void release(TaskId id);
  bool running(TaskId id) const { return tasks_.at(id).state == State::kRunning; }

  /// `batch` has any number of rows or tasks, each within the limits.
  void stage(TaskId id, wire::Stage batch, Done<base::Position> done);
  // The attempt and the number of parts are filled in here.
  void finish(TaskId id, wire::FinishTask report, Done<base::Position> done);
  void fail(TaskId id, wire::FailTask report, Done<base::Position> done);

  // For the session:

  /// Adds the claims that must be kept in a resume.
  std::vector<base::LockHandle> with_handles(std::vector<base::LockHandle> handles) const;
  /// Takes the handles that the agent lists after a hello, and gives those that are not claims.
  std::vector<base::LockHandle> reconcile(std::vector<base::LockHandle> handles);
  void revoked(base::LockHandle handle);
  /// The lease or the session is over. Running tasks end with `error`, and waiting claims start again.
  void lose_all(const base::Error& error);
  void close_all();

 private:
  enum class State { kIdle, kWaiting, kRunning };

  struct Part {
    wire::Stage request;
    CallId call = 0;  ///< 0 until it is sent.
  };

  /// What a handle knows of its present wait or attempt.
  struct Progress {
    base::Attempt of;
    wire::Stage filling;
    std::size_t filling_bytes = 0;
    std::deque<Part> parts;  ///< Full, and not yet stored.
    std::int64_t part_count = 0;
    std::variant<std::monostate, wire::FinishTask, wire::FailTask> report;
    std::optional<base::Error> problem;  ///< Why it cannot be finished.
    Done<wire::ClaimReply> claimed;
    Done<base::Position> done;
    CallId call = 0;  ///< The claim or the report.
    Policy claim_policy;
  };

  struct Task {
    explicit Task(Timers& timers) : timer(timers) {}

    wire::Claim request;  ///< Its handle is set while the agent may know of it.
    std::function<void()> on_revoked;
    State state = State::kIdle;
    Progress progress;
    Timer timer;
  };

  void send_claim(TaskId id);
  void on_claim_reply(TaskId id, const base::Result<wire::ClaimReply>& reply);
  bool begin_request(Task& task, Done<base::Position>& done, bool despite_problem);
  static void close_part(Progress& progress);
  void send_due(TaskId id);
  void on_stage_reply(TaskId id, std::int64_t part, const base::Result<base::Position>& reply);
  void on_report_reply(TaskId id, const base::Result<base::Position>& reply);
  void on_refusal(TaskId id, const base::Error& error);
  void drop_parts(Progress& progress);
  void unclaim(Task& task);
  Progress reset(Task& task, const base::Error& why);
  void end(Task& task, const base::Error& why);
  void revoke(TaskId id, const base::Error& why);
  std::vector<TaskId> ids(State state) const;

  /// Claims and locks share one space of handles, and locks count from 1.
  static constexpr std::int64_t kFirstHandle = std::int64_t{1} << 48;

  Timers& timers_;
  Calls& calls_;
  Identity& identity_;
  std::map<TaskId, Task> tasks_;
  std::int64_t last_number_ = kFirstHandle;
};

}  // namespace muster::client
