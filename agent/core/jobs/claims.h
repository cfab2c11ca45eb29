// Hands tasks to the local workers that wait for them.
#pragma once

#include <absl/container/btree_map.h>

#include <map>
#include <memory>

#include "agent/core/jobs/job_table.h"
#include "agent/core/sessions/sessions.h"
#include "agent/core/sync/poller.h"

namespace muster::core {

struct ClaimRequest {
  LockHandle handle{};
  std::string type;
  JobId job{};  ///< With none, any job of the type will do.
  std::optional<std::int64_t> wait_ms;
  /// Whether the worker runs commit tasks, and abort tasks. A job gets each once such a worker has claimed from it.
  bool commit = false;
  bool abort = false;
};

struct ClaimedTask {
  Attempt of;
  std::string label;
  std::string prefix;
  std::string_view text;
  Record source;  ///< What `text` views.
  Position at;
  std::optional<std::vector<std::int64_t>> winners;  ///< Only the commit task has them.
};

class Claims : private Common {
 public:
  Claims(const Common& common, const JobTable& table, const LogFollower& follower, Poller& poller,
         const Sessions& sessions);

  void claim(Request<ClaimedTask> request, ClaimRequest wanted);
  /// Ends the wait, or gives the task back without using up an attempt.
  void unclaim(Request<Position> request, LockHandle handle);

 private:
  class ClaimOperation;

  struct Waiter {
    explicit Waiter(Timers& timers) : wait_timer(timers) {}
    ClaimName name() const { return {session->id, wanted.handle}; }

    SessionPtr session;
    ClaimRequest wanted;
    std::optional<Request<ClaimedTask>> request;  ///< It is empty once the wait is over.
    std::uint64_t arrival = 0;
    Instant give_up_at = kNever;
    Timer wait_timer;
    Poller::Interest interest;
  };
  using WaiterPtr = std::shared_ptr<Waiter>;

  /// The waiters for one type of job.
  struct Queue {
    absl::btree_map<std::uint64_t, WaiterPtr> idle;  ///< In order of arrival.
    std::size_t trying = 0;                          ///< How many more are in the pipeline.
  };

  void try_claim(const WaiterPtr& waiter);
  void found_nothing(const WaiterPtr& waiter);
  void offer_soon(const std::string& type);
  void offer(const std::string& type);
  bool find_job(const Waiter& waiter, const std::function<bool(const Job&)>& suffices) const;
  bool has_no_more_tasks(const Waiter& waiter) const;
  void end_wait(WaiterPtr waiter, const std::optional<Error>& error);
  void drop_waiters(const Session& session, const std::optional<Error>& error);
  void give_back(SessionPtr session, LockHandle handle, std::function<void()> done = {});

  void start_running(const ClaimName& name, JobId job);
  void revoke_running();
  void give_back_strays();
  void job_changed(JobId id);
  void claim_ended(ClaimName name, bool revoked);
  void plan_move(Draft& draft, const SessionMove& move) const;
  void resumed(const SessionPtr& session, std::vector<LockHandle>& handles);
  void closed(const Session& session);

  const JobTable& table_;
  Poller& poller_;
  const Sessions& sessions_;

  absl::btree_map<ClaimName, WaiterPtr> waiters_;
  std::map<std::string, Queue> queues_;
  std::uint64_t last_arrival_ = 0;
  absl::btree_set<std::string> to_offer_;
  Timer offer_timer_{timers_};
  /// Where this agent's next claim in each job looks first.
  absl::btree_map<JobId, std::int64_t> next_task_;
  /// The local workers' running tasks. Each has an interest in its job, to hear promptly of a cancellation.
  absl::btree_map<ClaimName, Poller::Interest> running_;
  Subscriptions subscriptions_;
};

}  // namespace muster::core
