// Handing tasks to the local workers that wait for them.
#pragma once

#include <absl/container/btree_map.h>

#include <map>
#include <memory>

#include "agent/core/jobs/job_table.h"
#include "agent/core/sessions.h"

namespace muster::core {

class Claims final : public Observer, public SessionObserver {
 public:
  Claims(Context& context, Router& router, Pipeline& pipeline, Sessions& sessions, JobTable& table);

  void reloaded() override;
  void resumed(const std::shared_ptr<Session>& session) override;
  void detached(Session& session) override { drop_waiters(session, std::nullopt); }
  void closed(Session& session) override;

 private:
  class ClaimOperation;

  struct Waiter {
    explicit Waiter(Timers& timers) : patience(timers) {}
    ClaimName name() const { return {session->id, asked.handle}; }

    std::shared_ptr<Session> session;
    wire::Claim asked;
    std::optional<Request> request;  ///< Empty once the wait is over.
    std::uint64_t turn = 0;
    Instant give_up = kNever;
    Timer patience;
    Share interest;
  };
  using WaiterPtr = std::shared_ptr<Waiter>;

  /// The waiters for one type that are not in the pipeline, first come first, and how many are.
  struct Line {
    absl::btree_map<std::uint64_t, WaiterPtr> idle;
    std::size_t trying = 0;
  };

  /// Where a job's next claim looks, and how many tasks the latest draft to look has taken.
  struct Cursor {
    std::int64_t next = 0;
    std::uint64_t draft = 0;
    std::size_t taken = 0;
  };

  void claim(Request request, wire::Claim message);
  void unclaim(Request request, wire::Unclaim message);

  void try_for(const WaiterPtr& waiter);
  void tried_in_vain(const WaiterPtr& waiter);
  void offer_soon(const std::string& type);
  void offer(const std::string& type);
  void changed(JobId id);
  /// Goes through the jobs with a ready task that the waiter may take, oldest first, until `suffices` says so of one.
  template <class Suffices>
  bool find_job(const Waiter& waiter, Suffices suffices) const;
  bool is_hopeless(const Waiter& waiter) const;
  void end_wait(const WaiterPtr& waiting, const std::optional<Error>& error);
  void drop_waiters(const Session& session, const std::optional<Error>& error);
  void revoke(const ClaimName& name);
  void give_back(std::shared_ptr<Session> session, base::LockHandle handle, std::function<void()> done = {});

  Context& context_;
  Pipeline& pipeline_;
  Sessions& sessions_;
  const JobTable& table_;

  absl::btree_map<ClaimName, WaiterPtr> waiters_;
  std::map<std::string, Line> lines_;
  std::uint64_t last_turn_ = 0;
  absl::btree_set<std::string> to_offer_;
  Timer offering_{context_.timers};
  absl::btree_map<JobId, Cursor> cursors_;
  /// One for each running task of a local worker, which wants to hear promptly of a cancellation.
  absl::btree_map<ClaimName, Share> running_;
};

}  // namespace muster::core
